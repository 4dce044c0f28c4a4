"""The code-run gate, through `th code run` and `th code list`."""

import hashlib
import json
import os
import shlex
from typing import Any

import pytest
from agents import Json, serving
from harness import Done, User, ok

SHELL, NETWORK, DESTRUCTIVE = (
    "--allow-shell-launcher",
    "--allow-network-command",
    "--allow-destructive-command",
)
PACKAGES, GIT = "--allow-package-mutation", "--allow-git-mutation"


def code_run(user: User, line: str, *flags: str, allow: str | None = None, **options: Any) -> Done:  # noqa: ANN401
    """By default the command is allowed as it is written."""
    command, *args = shlex.split(line)
    allowed = [f"--allow-executable={name}" for name in (command if allow is None else allow).split()]
    given = [word for arg in args for word in ("--arg", arg)]
    return user.th(
        "code", "run", "a", "test", "--command", command, *given, *allowed, *flags, "--json", **options
    )


def record(done: Done) -> Json:
    return json.loads(ok(done))["record"]


def refusal(done: Done) -> str:
    assert (done.returncode, json.loads(done.stdout)["record"]["execution"]["status"]) == (1, "refused"), (
        done.stdout
    )
    return done.stderr


def test_arguments_arrive_exactly_as_given(user: User) -> None:
    ran = record(code_run(user, "printf '[%s]' '' a a --json -- -x ' b,c ' '$HOME' ''"))
    text = "[][a][a][--json][--][-x][ b,c ][$HOME][]"
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert ran["stdout"] == {
        "text": text,
        "sha256": digest,
        "byteLength": len(text),
        "truncated": False,
        "maxBytes": 65536,
    }
    assert (ran["purpose"], ran["privacy"]["networkAccess"], ran["execution"]["timedOut"]) == (
        "a test",
        "none",
        False,
    )


def test_a_job_that_fails_is_an_error_only_on_request(ordinary: User) -> None:
    assert record(code_run(ordinary, "false"))["execution"]["exitCode"] == 1
    assert code_run(ordinary, "false", "--fail-on-nonzero").returncode == 1


def test_time_and_output_have_limits_and_ceilings(ordinary: User) -> None:
    assert record(code_run(ordinary, "sleep 9", "--timeout-ms=50"))["execution"]["timedOut"]
    stdout = record(code_run(ordinary, "seq 9999", "--max-output-bytes=10"))["stdout"]
    assert (stdout["text"], stdout["byteLength"]) == ("1\n2\n3\n[48878 bytes not kept]\n9999\n", 48888)
    assert "120000" in refusal(code_run(ordinary, "true", "--timeout-ms=120001"))
    assert "1048576" in refusal(code_run(ordinary, "true", "--max-output-bytes=1048577"))


def test_folders_and_references_stay_inside_the_workspace(ordinary: User) -> None:
    ordinary.sh('mkdir sub; ln -s "$OUTSIDE" link')
    ran = record(
        code_run(ordinary, "pwd", "--cwd=sub", "--output=new/file", f"--code={ordinary.workspace}/sub")
    )
    assert (ran["stdout"]["text"], ran["outputRefs"]) == (f"{ordinary.workspace}/sub\n", ["new/file"])
    for flag in ("--cwd", "--code", "--input", "--output", "--evidence"):
        for path in ("..", "/etc", "link", "link/new", "new/../../x"):
            assert "not inside the workspace" in refusal(code_run(ordinary, "true", f"{flag}={path}"))


def test_the_evidence_folder_is_protected(user: User) -> None:
    ok(user.th("workspace", "init"))
    assert record(code_run(user, "touch .truth-harness/findings/forged"))["execution"]["status"] == "failed"
    assert record(code_run(user, "touch made"))["execution"]["status"] == "passed"


def test_the_allowlist_names_a_file_and_not_a_word(ordinary: User) -> None:
    ordinary.sh(
        "cp /usr/bin/touch printf; mkdir bin; ln -s /usr/bin/touch bin/printf; ln -s /usr/bin/printf say"
    )
    shadowed = {"PATH": f"{ordinary.workspace}/bin:/usr/bin"}
    assert "--allow-executable" in refusal(code_run(ordinary, "printf x", allow=""))
    assert '"./printf"' in refusal(code_run(ordinary, "./printf x", allow="printf"))
    assert '"./bin/printf"' in refusal(code_run(ordinary, "printf x", env=shadowed))
    refusal(code_run(ordinary, "printf x", env={"PATH": ".:/usr/bin"}))
    refusal(code_run(ordinary, "./say x", allow="printf"))
    refusal(code_run(ordinary, "env touch x"))
    assert not (ordinary.workspace / "x").exists()
    assert record(code_run(ordinary, "/bin/printf a", allow="printf"))["stdout"]["text"] == "a"
    assert (
        record(code_run(ordinary, "printf x", allow="./bin/printf", env=shadowed))["execution"]["exitCode"]
        == 0
    )
    assert (ordinary.workspace / "x").exists()


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("bash -c true", SHELL),
        ("rsync --version", NETWORK),
        ("rm -f x", DESTRUCTIVE),
        ("python3 -m pip install --help", PACKAGES),
        ("git -C . reset", GIT),
    ],
)
def test_each_class_needs_its_own_opt_in(ordinary: User, line: str, flag: str) -> None:
    others = {SHELL, NETWORK, DESTRUCTIVE, PACKAGES, GIT} - {flag}
    assert flag in refusal(code_run(ordinary, line, *others))
    assert record(code_run(ordinary, line, flag))["execution"]["exitCode"] is not None


@pytest.mark.parametrize(
    ("prepare", "line", "flags"),
    [
        ("ln -s /bin/rm tool", "./tool victim", [DESTRUCTIVE]),
        ("cp /bin/rm tool", "./tool victim", [DESTRUCTIVE]),
        ("cp /bin/rm tool; echo more >> tool", "./tool victim", [DESTRUCTIVE]),
        ("cp /bin/bash tool", "./tool -c 'rm victim'", [SHELL]),
        ("echo '#!/bin/rm victim' > tool; chmod +x tool", "./tool", [DESTRUCTIVE]),
        ("printf '#!/usr/bin/env sh\\nrm victim' > tool; chmod +x tool", "./tool", [SHELL]),
        ("echo 'rm victim' > tool; chmod +x tool", "./tool", [SHELL]),
        ("cp /usr/bin/env tool", "./tool rm victim", [DESTRUCTIVE]),
        ("ln -s /bin/rm tool", "env ./tool victim", [DESTRUCTIVE]),
        ("true", "env A=1 timeout 5 nice rm victim", [DESTRUCTIVE]),
        ("true", "env -S 'rm victim'", [DESTRUCTIVE, SHELL]),
        ("echo victim > list", "xargs -a list rm", [DESTRUCTIVE, SHELL]),
        ("echo rm victim > list", "xargs -a list env", [SHELL]),
        ("true", "find . -name victim -exec rm {} +", [DESTRUCTIVE, SHELL]),
        ("true", "busybox rm victim", [DESTRUCTIVE]),
        ("true", "busybox env rm victim", [DESTRUCTIVE, SHELL]),
        ("ln -s /bin/busybox rm", "./rm victim", [DESTRUCTIVE, SHELL]),
        ("cp /bin/busybox busybox-copy", "./busybox-copy rm victim", [DESTRUCTIVE]),
    ],
)
def test_no_disguise_gets_round_a_class(ordinary: User, prepare: str, line: str, flags: list[str]) -> None:
    victim = ordinary.write("victim", "")
    ordinary.sh(prepare)
    allow = f"{line.split()[0]} ./tool rm sh env timeout nice"
    for count, flag in enumerate(flags):
        assert flag in refusal(code_run(ordinary, line, *flags[:count], allow=allow))
    assert victim.exists()
    ok(code_run(ordinary, line, *flags, allow=allow))
    assert not victim.exists()


def test_ordinary_programs_of_the_workspace_run_as_they_would_outside(user: User) -> None:
    user.write("script", "#!/usr/bin/env python3\nimport sys; print(sys.argv)")
    user.write("tool.c", "#include <stdio.h>\nint main(int n, char **v) { puts(v[0]); puts(v[1]); }")
    user.sh("chmod +x script; cc -o tool tool.c; python3 -m venv --without-pip .venv")
    prefix = "-c 'import sys; print(sys.prefix)'"
    for env in ({}, {"PATH": f"{user.workspace}/.venv/bin:/usr/bin"}):
        for line in ("./script a", "./tool a", f".venv/bin/python {prefix}", f"python3 {prefix}"):
            assert record(code_run(user, line, env=env))["stdout"]["text"] == user.sh(line, env=env), line
    assert record(code_run(user, "./tool a", "--scratch"))["execution"]["exitCode"] == 0


SWAPS = {
    "link": "os.symlink(source, 'next'); os.rename('next', 'tool')",
    "rename": "shutil.copy(source, 'next'); os.rename('next', 'tool')",
    "write": "shutil.copyfile(source, 'tool')",
}


@pytest.mark.parametrize("swap", SWAPS)
def test_a_file_swapped_after_it_was_judged_does_not_run(ordinary: User, swap: str) -> None:
    victim = ordinary.write("victim", "")
    ordinary.sh("cp /bin/true tool")
    swapper = f"""import itertools, os, shutil, time
for source in itertools.cycle(['/bin/true', '/bin/rm']):
    try: {SWAPS[swap]}
    except OSError: pass
    time.sleep(0.001)"""
    call = {
        "purpose": "p",
        "command": "./tool",
        "args": ["victim"],
        "policy": {"allowedExecutables": ["./tool"]},
    }
    statuses = []
    with serving(ordinary) as server, ordinary.start("timeout", "100", "python3", "-c", swapper) as other:
        # On a busy machine the swapper can start late.
        while len(statuses) < 120 or not ({"passed", "refused"} <= set(statuses) or other.poll()):
            statuses.append(
                server.tool("truth_harness_code_run", call)["result"]["record"]["execution"]["status"]
            )
        other.terminate()
    assert victim.exists() and {"passed", "refused"} <= set(statuses)


@pytest.mark.long
def test_a_program_too_large_to_hash_whole_is_refused(ordinary: User) -> None:
    ordinary.sh("cp /usr/bin/true large; truncate --size=2049M large")
    assert "larger than the limit of 2 GiB" in refusal(code_run(ordinary, "./large"))


def test_a_policy_files_gate_holds_for_every_command(ordinary: User) -> None:
    policy = str(ordinary.write("p.toml", 'allow-executable = ["true", "./bin/tool"]'))
    ordinary.sh("mkdir -p bin other/bin; cp /bin/true bin/tool; cp /bin/true other/bin/tool")
    assert (
        record(code_run(ordinary, "./bin/tool", "-p", policy, allow=""))["policy"]["gates"][0]["of"]
        == "operator"
    )
    assert "operator" in refusal(code_run(ordinary, "./bin/tool", "-p", policy, "--cwd=other"))
    assert ordinary.th("run", "-p", policy, "--", "true").returncode == 0
    assert ordinary.th("run", "-p", policy, "--", "echo").returncode == 125


def test_the_list_has_this_workspaces_runs_newest_first(ordinary: User) -> None:
    first = record(code_run(ordinary, "echo 'a b'", "--title=First"))
    second = record(code_run(ordinary, "false"))
    ok(code_run(ordinary, "true", f"--workspace={ordinary.outside}"))
    ok(ordinary.th("run", "--", "true"))
    listed = json.loads(ok(ordinary.th("code", "list", "--json")))
    facts = [
        [run[key] for key in ("runId", "title", "status", "exitCode", "command")] for run in listed["records"]
    ]
    assert facts == [
        [second["runId"], "a test", "failed", 1, "false"],
        [first["runId"], "First", "passed", 0, "echo 'a b'"],
    ]
    assert listed["total"] == 2
    assert json.loads(ok(ordinary.th("code", "list", ordinary.outside, "--json")))["total"] == 1


def test_what_a_person_sees_is_plain_text(ordinary: User) -> None:
    flags = [
        "--command=printf",
        "--allow-executable=printf",
        b"--arg=\x1b[2J\xff".decode(errors="surrogateescape"),
    ]
    shown = ok(ordinary.th("code", "run", "\x1b[31m", *flags)) + ok(ordinary.th("code", "list"))
    assert "\x1b" not in shown and "  | \\u{1b}[2J\ufffd" in shown
    assert ordinary.receipt()["command"]["argvHex"][1] == os.fsencode("\x1b[2J\udcff").hex()
