"""`th run` as a command: arguments, exit codes, variables and the plan."""

import json
import os

import pytest
from harness import User, ok


def test_a_plain_run_prints_only_the_jobs_output(user: User) -> None:
    done = user.th("run", "--", "python3", "-c", "print(1)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")


def test_arguments_arrive_unchanged(user: User) -> None:
    arguments = ["", "--plan", "a b\n", "--", os.fsdecode(b"\xff")]
    done = user.th("run", "--", "printf", "[%s]", *arguments, errors="surrogateescape")
    assert ok(done) == "".join(f"[{argument}]" for argument in arguments)


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -TERM $$", 143), ("kill -KILL $$", 137)])
def test_it_exits_as_the_job_does(user: User, script: str, code: int) -> None:
    assert user.job(script).returncode == code


def test_commands_that_cannot_run_exit_as_in_a_shell(user: User) -> None:
    user.sh("touch plain; printf '#!/nowhere\\n' > orphan; echo 'echo hi' > bare; chmod +x orphan bare")
    codes = [user.th("run", "--", name).returncode for name in ("no-such", "./plain", "./orphan", "/usr")]
    assert codes == [127, 126, 127, 126]
    assert ok(user.th("run", "--", "./bare")) == "hi\n"


def test_a_command_that_the_policy_hides_names_its_grant(user: User) -> None:
    user.sh('cp /bin/true "$OUTSIDE/tool"')
    done = user.th("run", "--", user.outside / "tool")
    assert done.returncode == 127
    assert f"--ro {user.outside}" in done.stderr
    ok(user.th("run", "--ro", user.outside, "--", user.outside / "tool"))


def test_bad_usage_cannot_be_taken_for_the_jobs_code(user: User) -> None:
    assert user.th("run", "--timeout", "soon", "--", "true").returncode == 125
    assert user.th("run").returncode == 125


def test_only_allowed_and_named_variables_reach_the_job(user: User) -> None:
    env = {"TOKEN": "s", "APP_A": "a", "APP_B": "b", "ONE": "1", "RUSTFLAGS": "-g", "TH_WEB_TOKEN": "t"}
    flags = ["-e", "APP_*", "-e", "TH_*", "-e", "ONE", "-e", "SET=x=y", "-e", "UNSET"]
    seen = dict(line.split("=", 1) for line in ok(user.th("run", *flags, "env", env=env)).splitlines())
    assert {"APP_A": "a", "APP_B": "b", "ONE": "1", "SET": "x=y", "RUSTFLAGS": "-g"}.items() <= seen.items()
    assert not {"TOKEN", "UNSET", "TH_WEB_TOKEN", "OUTSIDE"} & seen.keys()


def test_the_plan_runs_nothing_and_shows_no_value(user: User) -> None:
    flags = ["run", "--plan", "-e", "SET=hunter2", "--ro", user.outside]
    text = ok(user.th(*flags, "--", "touch", "made", env={"TOKEN": "hunter3"}))
    assert "TOKEN" in text and str(user.outside) in text and "hunter" not in text
    plan = json.loads(ok(user.th(*flags, "--json", "--", "touch", "made")))
    assert plan["policy"]["ro"] == [str(user.outside)]
    assert not list(user.workspace.iterdir())


def test_home_and_root_are_never_the_workspace_unasked(user: User) -> None:
    for folder in (user.home, "/"):
        done = user.th("run", "--", "true", cwd=folder)
        assert done.returncode == 125 and "--workspace" in done.stderr
    ok(user.th("run", "--workspace", user.home, "--", "touch", "made", cwd=user.home))
    assert (user.home / "made").exists()


def test_the_job_may_use_the_callers_processors_and_scheduling(user: User) -> None:
    show = "grep Cpus_allowed_list /proc/self/status; chrt -p $$ | cut -d: -f2; umask"
    for narrowed in ("", "taskset -c 0"):
        assert user.sh(f"umask 027; {narrowed} th run sh -c '{show}'") == user.sh(
            f"umask 027; {narrowed} sh -c '{show}'"
        )
