"""The harness waits for what a test left running."""

from pathlib import Path

import pytest
from agents import is_alive, proc_text
from harness import User, wait_until
from leftovers import none_left


def test_an_orphans_orphan_is_waited_for(root: User) -> None:
    with none_left():
        root.sh("setsid sh -c 'sleep 0.1; (sleep 0.1; touch late) &' > /dev/null 2>&1 &")
    assert (root.workspace / "late").exists()


def test_a_process_that_does_not_end_is_named_and_killed_and_an_older_one_is_not(root: User) -> None:
    with root.start("sleep", "60") as older:
        with pytest.raises(AssertionError, match="sleep 61"), none_left(0.1):
            pid = int(root.sh("setsid sleep 61 > /dev/null 2>&1 & echo $!"))
            wait_until(lambda: proc_text(pid, "cmdline").startswith("sleep"))
        assert not Path(f"/proc/{pid}").exists() and is_alive(older.pid)
        older.kill()
