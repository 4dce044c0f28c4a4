"""Hosts that refuse part of the set-up: the refusal, the doctor's advice, and `--allow-degraded`.

Where this kernel cannot be made to refuse a step, `strace` gives that call the host's errno.
Every setting that a test changes belongs to a namespace that the test made.
"""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from harness import CHECKOUT, Done, User, ok


@dataclass
class Host:
    """Root prepares a private mount namespace; the user then starts `th` through `launcher`."""

    mounts: str = "true"
    launcher: tuple[str, ...] = ()

    def th(self, user: User, *args: str | Path) -> Done:
        prepared = ["unshare", "--mount", "sh", "-ec", f'{self.mounts}; exec "$@"', "-"]
        ids = [f"--reuid={user.account.pw_uid}", f"--regid={user.account.pw_gid}", "--clear-groups"]
        return user.call(*prepared, "setpriv", *ids, *self.launcher, user.binary, *args, user=0, group=0)

    def doctor(self, user: User) -> tuple[int, dict[str, Any]]:
        done = self.th(user, "doctor", "--json")
        return done.returncode, json.loads(done.stdout)


def injecting(*faults: str) -> tuple[str, ...]:
    return ("strace", "--follow-forks", "--output=/dev/null", *(f"--inject={fault}" for fault in faults))


def mock_sysctl(name: str, value: int) -> str:
    return f"mount -t tmpfs mock /proc/sys/kernel; echo {value} > /proc/sys/kernel/{name}"


def limited(kind: str) -> Host:
    setting = f'echo 0 > /proc/sys/user/max_{kind}_namespaces; exec "$@"'
    return Host(launcher=("unshare", "--map-root-user", "sh", "-ec", setting, "-"))


LATE_STEP = "unshare:error=EPERM"
LANDLOCK_OFF = "landlock_create_ruleset:error=EOPNOTSUPP"
UBUNTU = Host(mock_sysctl("apparmor_restrict_unprivileged_userns", 1), injecting(LATE_STEP))
MASKED_PROC = Host("mount --bind /dev/null /proc/uptime")
DEBIAN_10 = Host(mock_sysctl("unprivileged_userns_clone", 0), injecting("clone:error=EPERM:when=1"))

# The host, the step that fails there, its cause, and words of the fix.
HOSTS = {
    "apparmor": (UBUNTU, "network", "apparmor", "doctor --fix"),
    "no-user": (limited("user"), "namespaces", "namespace-limit", "user.max_user_namespaces=16384"),
    "no-pid": (limited("pid"), "namespaces", "namespace-limit", "user.max_pid_namespaces=16384"),
    "no-net": (limited("net"), "network", "namespace-limit", "user.max_net_namespaces=16384"),
    "masked-proc": (MASKED_PROC, "proc", "masked-proc", "systempaths=unconfined"),
    "outer": (Host(launcher=injecting("fsopen:error=EPERM")), "mounts", "outer-sandbox", "outside it"),
    "landlock-off": (Host(launcher=injecting(LANDLOCK_OFF)), "landlock", "landlock-off", "lsm="),
    "landlock-absent": (
        Host(launcher=injecting("landlock_create_ruleset:error=ENOSYS")),
        "landlock",
        "landlock-absent",
        "5.19",
    ),
}


def step(examination: dict[str, Any], name: str) -> dict[str, Any]:
    [found] = [step for step in examination["steps"] if step["name"] == name]
    return found


def rule_names(receipt: dict[str, Any]) -> set[str]:
    return {rule.split(":")[0] for rule in receipt["boundary"]["unenforced"]}


def test_a_healthy_host_passes_and_is_left_as_it_was(user: User) -> None:
    # As on NixOS, there is no /bin/true to try.
    code, examination = Host("mount --bind /dev/null /bin/true").doctor(user)
    assert (code, examination["provider"], examination["networkAccess"]) == (0, "namespaces", "none")
    assert {step["status"] for step in examination["steps"]} <= {"ok", "limited"}
    assert "uses the namespaces provider" in ok(user.th("doctor"))
    assert not [path for path in user.top.rglob("*") if path.parent != user.top or path == user.state]


@pytest.mark.parametrize("name", HOSTS)
def test_the_refusal_and_the_doctor_name_the_cause(ordinary: User, name: str) -> None:
    host, failing, cause, fix = HOSTS[name]
    for flags in [(), ("--allow-degraded", "--require-sandbox")]:
        done = host.th(ordinary, "run", *flags, "--", "echo", "ran")
        assert (done.returncode, done.stdout, fix in done.stderr) == (125, "", True), done.stderr

    code, examination = host.doctor(ordinary)
    assert (code, examination["provider"], examination["canDegrade"]) == (1, None, True)
    found = step(examination, failing)
    assert (found["status"], found["cause"], fix in found["fix"]) == ("failed", cause, True)


@pytest.mark.parametrize("name", HOSTS)
def test_a_degraded_run_keeps_the_other_layers_and_says_unknown(ordinary: User, name: str) -> None:
    secret = ordinary.write(ordinary.outside / "secret", "secret")
    script = f"touch made; cat {secret} {ordinary.state}/*; grep ^Seccomp: /proc/self/status"
    done = HOSTS[name][0].th(ordinary, "run", "--allow-degraded", "--", "sh", "-c", script)
    assert ok(done).split() == ["Seccomp:", "2"]
    assert "ran degraded" in done.stderr
    assert (ordinary.workspace / "made").exists()
    receipt = ordinary.receipt()
    assert (receipt["boundary"]["provider"], receipt["networkAccess"]) == ("degraded", "unknown")
    if name.startswith("landlock"):
        assert rule_names(receipt) == {"confined"}
    else:
        assert {"whose-namespace", "process-table"} < rule_names(receipt)
        keeps_bounding = receipt["boundary"]["readings"]["privileges"]["bounding"] != 0
        assert ("bounding-set" in rule_names(receipt)) == keeps_bounding
    ok(ordinary.th("verify"))
    assert ordinary.th("verify", "--require-sandbox").returncode == 1


def test_the_waiver_changes_nothing_on_a_healthy_host(user: User) -> None:
    assert user.job("true", "--allow-degraded", env={"TRUTH_HARNESS_CONTAINER": "1"}).stderr == ""
    receipt = user.receipt()
    assert (receipt["boundary"]["provider"], receipt["networkAccess"]) == ("namespaces", "none")


def test_user_namespaces_for_root_only(ordinary: User) -> None:
    assert "kernel.unprivileged_userns_clone=1" in DEBIAN_10.th(ordinary, "run", "true").stderr
    assert step(DEBIAN_10.doctor(ordinary)[1], "namespaces")["cause"] == "unprivileged-clone-off"


def test_nothing_runs_where_the_key_would_be_readable(ordinary: User) -> None:
    host = Host(launcher=injecting(LATE_STEP, LANDLOCK_OFF))
    done = host.th(ordinary, "run", "--allow-degraded", "--", "echo", "ran")
    assert (done.returncode, done.stdout, "signing key" in done.stderr) == (125, "", True)
    assert host.doctor(ordinary)[1]["canDegrade"] is False


def test_an_old_landlock_has_truncation_filtered_and_signals_listed(ordinary: User) -> None:
    # Only the supervisor is told that the ABI is 2, so EPERM is its filter's answer and not Landlock's.
    host = Host(MASKED_PROC.mounts, ("strace", "-o/dev/null", "--inject=landlock_create_ruleset:retval=2"))
    file = ordinary.write(ordinary.outside / "file", "kept")
    script = f"""import os
open("own", "w").truncate(0)
for attempt in (os.truncate, lambda path, _: os.open(path, os.O_TRUNC)):
    try: attempt({str(file)!r}, 0)
    except OSError as error: print(error.errno)"""
    done = host.th(ordinary, "run", "--allow-degraded", "--ro", file, "--", "python3", "-c", script)
    assert (ok(done), file.read_text()) == ("1\n1\n", "kept")
    assert "signals" in rule_names(ordinary.receipt())


def test_the_doctor_tries_the_workspace_too(ordinary: User) -> None:
    ordinary.write(".env", "secret")
    assert step(Host().doctor(ordinary)[1], "workspace")["status"] == "ok"
    examination = MASKED_PROC.doctor(ordinary)[1]
    assert (examination["canDegrade"], "--ro" in step(examination, "workspace")["fix"]) == (False, True)
    # The home folder is no workspace, so there the host alone is examined.
    assert "workspace" not in ok(ordinary.th("doctor", cwd=ordinary.home))


def test_no_cgroup_is_a_limitation_with_advice(ordinary: User) -> None:
    code, examination = Host("mount -t tmpfs mock /sys/fs/cgroup").doctor(ordinary)
    found = step(examination, "cgroup")
    assert (code, found["status"], "Delegate=yes" in found["fix"]) == (0, "limited", True)


def test_th_inside_th(user: User) -> None:
    flags = ("--env=TH_STATE_DIR=/tmp/state",)
    done = user.job("th run --allow-degraded -- echo ran", *flags)
    assert (done.returncode, done.stdout, "inside a th sandbox" in done.stderr) == (125, "", True)
    assert step(json.loads(user.job("th doctor --json", *flags).stdout), "namespaces")["cause"] == "inside-th"


def test_fix_shows_and_installs_the_profile(ordinary: User) -> None:
    root, profiles = ordinary.outside, ordinary.outside / "etc/apparmor.d"
    assert "Nothing to install" in ok(ordinary.th("doctor", "--fix", "--root", root))
    assert not list(root.iterdir())

    ordinary.write(profiles / "abi/4.0", "")
    profiles.chmod(0o555)
    done = ordinary.th("doctor", "--fix", "--root", root)
    assert (done.returncode, "with sudo" in done.stderr, list(profiles.glob("th*"))) == (1, True, [])

    profiles.chmod(0o755)
    shown = ok(ordinary.th("doctor", "--fix", "--root", root))
    [profile] = profiles.glob("th*")
    assert (
        f'profile {profile.name} "{ordinary.binary}" flags=(unconfined) {{\n  userns,' in profile.read_text()
    )
    assert all(line in shown for line in profile.read_text().splitlines())
    assert "any program in its place" in shown
    assert json.loads(ok(ordinary.th("doctor", "--fix", "--json", "--root", root)))["installed"]


def test_fix_gives_each_copy_one_profile_and_leaves_the_others(ordinary: User) -> None:
    profiles = ordinary.write(ordinary.outside / "etc/apparmor.d/abi/4.0", "").parents[1]
    packaged = (CHECKOUT / "supervisor/src/doctor/apparmor.profile").read_text()
    ordinary.write(profiles / "th", packaged)
    ordinary.sh(f"cp {ordinary.binary} second; cp second third")

    def attachments(*copies: Path) -> list[str]:
        for copy in copies:
            ok(ordinary.call(copy, "doctor", "--fix", "--root", ordinary.outside))
        return sorted(profile.read_text().split('"')[1] for profile in profiles.glob("th*"))

    second, third = ordinary.workspace / "second", ordinary.workspace / "third"
    expected = sorted(["/usr/bin/th", str(ordinary.binary), str(second)])
    assert attachments(ordinary.binary, second, second) == expected
    assert (profiles / "th").read_text() == packaged
    # Of two profiles for one path, AppArmor would attach neither.
    ordinary.write(profiles / "th", packaged.replace("/usr/bin/th", str(third)))
    assert attachments(third).count(str(third)) == 1


def test_fix_refuses_a_path_that_apparmor_would_read_as_a_pattern(ordinary: User) -> None:
    ordinary.write(ordinary.outside / "etc/apparmor.d/abi/4.0", "")
    ordinary.sh(f"cp {shlex.quote(str(ordinary.binary))} '**'")
    done = ordinary.call(ordinary.workspace / "**", "doctor", "--fix", "--root", ordinary.outside)
    assert (done.returncode, "pattern" in done.stderr) == (2, True)
    assert not list(ordinary.outside.glob("etc/apparmor.d/th*"))


def test_the_doctor_names_a_state_folder_that_cannot_be_written(ordinary: User) -> None:
    env = {"TH_STATE_DIR": "/var/lib/th-state"}
    assert ordinary.th("run", "true", env=env).returncode == 125
    done = ordinary.th("doctor", env=env)
    assert done.returncode == 1 and "set TH_STATE_DIR" in done.stdout and "th run refuses" in done.stdout
