"""The benchmark still runs, at a tiny scale. No time is judged."""

import re
import sys

from harness import CHECKOUT, TOOLS, Done, User, ok

# Each compiles for seconds, at any scale.
SLOW = {"work/cargo", "engines/lean"}
TIME = re.compile(r"[\d.]+ m?s")


def bench(root: User, *args: str) -> Done:
    command = (sys.executable, "-B", CHECKOUT / "tests/bench", "--th", root.binary, "--scale=0.001")
    return root.call(*command, *args, env={"TH_TEST_TOOLS": str(TOOLS)})


def rows(output: str) -> set[tuple[str, str]]:
    """Each row's name, and who it ran as."""
    found, columns = set(), 0
    for line in filter(None, output.splitlines()):
        cells = [cell.strip(" `") for cell in line.split("|")[1:-1]]
        columns = len(cells) if cells[0] == "Row" else columns
        assert len(cells) == columns, line
        if cells[0] not in ("Row", "---"):
            assert TIME.search(cells[4]), line
            found.add((cells[0], cells[2]))
    return found


def test_every_quick_row_runs_as_the_ordinary_user(root: User) -> None:
    names = set(ok(bench(root, "--list")).split())
    assert SLOW < names
    assert rows(ok(bench(root, "--as=user", *sorted(names - SLOW)))) == {(n, "user") for n in names - SLOW}


def test_half_a_name_selects_rows_and_both_users_run_them(root: User) -> None:
    interfaces = ("cold", "mcp", "batch", "python")
    expected = {(f"{name}/developer", who) for name in interfaces for who in ("root", "user")}
    assert rows(ok(bench(root, "developer"))) == expected
    assert "--list" in bench(root, "absent").stderr


def test_th_runs_with_the_users_privileges_and_a_failure_gives_no_figure(root: User, ordinary: User) -> None:
    failing = root.write("th", "#!/bin/sh\ngrep -E '^(Uid|Groups|CapPrm)' /proc/$$/status >&2; exit 1")
    failing.chmod(0o755)
    done = bench(root, "--as=user", f"--th={failing}", "cold/empty")
    assert (done.returncode, done.stdout) == (1, "")
    uid = [str(ordinary.account.pw_uid)]
    assert done.stderr.split()[:8] == ["Uid:", *uid * 4, "Groups:", "CapPrm:", "0" * 16]
