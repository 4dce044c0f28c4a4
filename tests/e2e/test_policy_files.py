"""`-p FILE`."""

import pytest
from harness import CHECKOUT, User, ok


@pytest.mark.parametrize("example", ["agent", "ci", "grader"])
def test_the_examples_run(user: User, example: str) -> None:
    user.write("policy.toml", (CHECKOUT / f"docs/examples/{example}.toml").read_text())
    assert ok(user.th("run", "-p", "policy.toml", "echo", "hi")) == "hi\n"
    assert user.receipt()["policy"]["limits"]["timeoutMs"]


def test_a_file_saved_on_windows_works_and_flags_win(user: User) -> None:
    user.write(user.home / "data/f", "data\n")
    user.write("p.toml", '\ufeffro = ["~/data"]\r\n\r\nenv = ["A=file", "B=file"]\r\ntimeout = "1ms"\r\n')
    assert (
        ok(user.job("cat ~/data/f; echo $A $B", "-p", "p.toml", "-e", "B=flag", "-t", "60"))
        == "data\nfile flag\n"
    )


def test_a_mistake_is_refused_with_its_line(user: User) -> None:
    for text, message in [("\nmax_output = 1", "`max-output`"), ('\nmemory = "lots"', "such as 512M")]:
        done = user.th("run", "-p", user.write("p.toml", text), "touch", "ran")
        assert done.returncode == 125 and "line 2" in done.stderr and message in done.stderr
    assert not (user.workspace / "ran").exists()


def test_no_file_is_picked_up_from_the_workspace(user: User) -> None:
    for name in ("th.toml", ".th.toml", "policy.toml"):
        user.write(name, f'rw = ["{user.outside}"]')
    ok(user.th("run", "true"))
    assert user.receipt()["policy"]["rw"] == []
