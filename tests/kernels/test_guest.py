"""What only a test VM can show. These tests change settings of the whole kernel.

`tests/kernels/run` says in $TH_GUEST_ABI which Landlock ABI to expect, or -1 for none.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import Done, User, landlock_abi, ok, wait_until

ABI = int(os.environ["TH_GUEST_ABI"])
CGROUPS = Path("/sys/fs/cgroup")
HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=50"]
ALL_LIMITS = ["--memory", "64M", "--cpu-time", "60s", "--max-processes", "20"]


@pytest.fixture(autouse=True)
def _is_the_expected_guest() -> None:
    assert Path("/run/command").exists(), "run these through tests/kernels/run"
    assert landlock_abi() == ABI


@contextmanager
def setting(name: str, value: int) -> Iterator[None]:
    file = Path("/proc/sys") / name
    before = file.read_text()
    file.write_text(str(value))
    try:
        yield
    finally:
        file.write_text(before)


@contextmanager
def cgroup(name: str, user: User) -> Iterator[Path]:
    """A group that is handed to the user as systemd does it."""
    group = CGROUPS / name
    group.mkdir()
    for path in (group, group / "cgroup.procs", group / "cgroup.subtree_control"):
        os.chown(path, user.account.pw_uid, user.account.pw_gid)
    try:
        yield group
    finally:
        wait_until(lambda: "populated 0" in (group / "cgroup.events").read_text())
        for folder in (*children(group), group):
            folder.rmdir()


def children(group: Path) -> list[Path]:
    return [path for path in group.iterdir() if path.is_dir()]


def start_in(group: Path, user: User, *argv: str, **options: Any) -> Done:  # noqa: ANN401
    ids = f"--reuid={user.account.pw_uid} --regid={user.account.pw_gid} --clear-groups"
    script = f"echo 0 > {group}/cgroup.procs; exec setpriv {ids} {shlex.join(argv)}"
    return user.call("sh", "-ec", script, user=0, group=0, **options)


def test_it_attests_beside_the_fallback_tunnels(user: User) -> None:
    ok(user.th("run", "true"))
    receipt = user.receipt()
    readings = receipt["boundary"]["readings"]
    assert (receipt["networkAccess"], receipt["boundary"]["unenforced"]) == ("none", [])
    tunnels = "tunl0 sit0 gre0 gretap0 erspan0 ip_vti0 ip6_vti0 ip6tnl0 ip6gre0"
    assert {link["name"] for link in readings["links"]} == {"lo", *tunnels.split()}
    assert readings["canaries"]["landlockAbi"] == ABI


def test_a_tunnel_that_comes_up_ends_the_job(root: User) -> None:
    run = root.start("th", "run", "--", "sh", "-c", "echo up; exec sleep 60")
    assert run.stdout and run.stdout.readline() == "up\n"
    [init] = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    root.sh(f"nsenter --net --target {init} ip link set tunl0 up")
    assert "tunl0" in run.communicate()[1]
    assert (run.returncode, root.receipt()["networkAccess"]) == (125, "unknown")


def test_a_delegated_scope_enforces_the_limits(user: User) -> None:
    with cgroup("run-1.scope", user) as group:
        done = start_in(group, user, "th", "run", *ALL_LIMITS, "--", *HOG)
        assert [child.name for child in children(group)] == ["th-supervisor"]
    execution = user.receipt()["execution"]
    assert (done.returncode, execution["status"]) == (137, "out-of-memory")
    assert set(execution["mechanisms"].values()) == {"cgroup-v2"}


@pytest.mark.parametrize(
    ("flag", "script"),
    [
        ("--cpu-time=1s", "while :; do :; done"),
        ("--max-processes=3", "for n in 1 2 3 4; do sleep 9 & done; wait"),
    ],
)
def test_a_marked_service_enforces_each_limit(ordinary: User, flag: str, script: str) -> None:
    with cgroup("grader.service", ordinary) as group:
        os.setxattr(group, "user.delegate", b"1")
        start_in(group, ordinary, "th", "run", flag, "--timeout=60s", "--", "sh", "-c", script)
    execution = ordinary.receipt()["execution"]
    assert flag.startswith(f"--{execution['limitHit']}=")
    assert "cgroup-v2" in execution["mechanisms"].values()


def test_every_job_of_a_batch_gets_a_cgroup(ordinary: User) -> None:
    jobs = "".join(json.dumps({"command": ["true"], "memoryBytes": 1 << 26}) + "\n" for _ in range(6))
    with cgroup("run-2.scope", ordinary) as group:
        replies = ok(start_in(group, ordinary, "th", "batch", input=jobs))
    assert replies.count('"memory":"cgroup-v2"') == 6


@pytest.mark.parametrize(
    ("name", "launcher"),
    [("shared.scope", ["sh", "-c", '"$@"; exit $?', "-"]), ("plain.service", [])],
    ids=["shared", "not-delegated"],
)
def test_any_other_cgroup_is_left_alone_and_memory_is_sampled(
    user: User, name: str, launcher: list[str]
) -> None:
    with cgroup(name, user) as group:
        start_in(group, user, *launcher, "th", "run", "--memory", "64M", "--", *HOG)
        assert not children(group) and not (group / "cgroup.subtree_control").read_text().strip()
    execution = user.receipt()["execution"]
    assert (execution["status"], execution["mechanisms"]["memory"]) == ("out-of-memory", "sampling")


def test_scratch_takes_every_kind_of_change_and_drops_it(user: User) -> None:
    user.sh("mkdir -p gone/deep old; echo a | tee gone/deep/f old/f edited; echo secret > .env")
    script = "rm -r gone && mv old new && echo b >> edited && cat new/f edited && ! cat .env"
    assert ok(user.job(script, "--scratch")) == "a\na\nb\n"
    assert user.sh("cat gone/deep/f old/f edited; ls") == "a\na\na\nedited\ngone\nold\n"


def test_a_tool_cache_takes_changes_and_drops_them(user: User) -> None:
    user.sh("mkdir -p ~/.cargo/bin ~/.cargo/registry/old; cp /bin/true ~/.cargo/bin/cargo")
    user.write(user.home / ".cargo/registry/old/f", "a\n")
    env = {"PATH": f"{user.home}/.cargo/bin:{user.env['PATH']}"}
    script = "cd ~/.cargo/registry && echo b >> old/f && cat old/f && mkdir new && rm -r new old/f && ls old"
    assert ok(user.job(script, env=env)) == "a\nb\n"
    removes_folders = user.job("rm -r ~/.cargo/registry/old", env=env).returncode == 0
    assert removes_folders == (ABI > 2)
    assert user.sh("cd ~/.cargo/registry; ls; cat old/f") == "old\na\n"


@pytest.mark.parametrize("filesystem", ["tmpfs", "ramfs", "overlay"])
def test_root_is_contained_where_mounts_cannot_be_id_mapped(root: User, filesystem: str) -> None:
    root.sh("cd $OUTSIDE; mkdir lower upper work")
    layers = ",".join(f"{layer}dir={root.outside}/{layer}" for layer in ("lower", "upper", "work"))
    options = layers if filesystem == "overlay" else "mode=755"
    subprocess.run(["mount", "-t", filesystem, "-o", options, "test", root.workspace], check=True)
    try:
        secrets = "/etc/shadow /proc/kpageflags"
        root.sh(f"for file in {secrets}; do head -c8 $file; done > /dev/null")
        script = f"""touch made; for file in {secrets}; do head -c8 $file && echo read; done
            echo x > /proc/sys/kernel/core_pattern && echo wrote; id -un"""
        assert ok(root.job(script)) == "root\n"
        assert (root.workspace / "made").stat().st_uid == 0
        assert root.receipt()["networkAccess"] == "none"
    finally:
        subprocess.run(["umount", "--lazy", root.workspace], check=True)


@pytest.mark.parametrize("name", ["user/max_user_namespaces", "kernel/unprivileged_userns_clone"])
def test_without_user_namespaces_it_refuses_or_degrades(ordinary: User, name: str) -> None:
    with setting(name, 0):
        check_refusal_and_waiver(ordinary, fix=name.replace("/", "."))


def test_without_landlock_it_refuses_or_degrades(user: User) -> None:
    check_refusal_and_waiver(user, fix="lsm=")


def check_refusal_and_waiver(user: User, fix: str) -> None:
    secret = user.write(user.outside / "secret", "secret")
    refused, doctor = user.job("echo ran"), user.th("doctor")
    assert (refused.returncode, refused.stdout, fix in refused.stderr) == (125, "", True), refused.stderr
    assert (doctor.returncode, fix in doctor.stdout) == (1, True), doctor.stdout
    assert ok(user.job(f"cat {secret}; echo ran", "--allow-degraded")) == "ran\n"
    assert user.receipt()["networkAccess"] == "unknown"
