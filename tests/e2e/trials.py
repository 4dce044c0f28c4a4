"""An attempt is tried without the sandbox first, so that a test cannot pass because it was broken."""

import os
import shlex
from pathlib import Path

from agents import children
from harness import User, wait_until

SUCCESS = "the-attempt-worked"


def python(code: str) -> str:
    """A shell command that runs `code`."""
    return f"python3 -c {shlex.quote(code)}"


def works_bare(user: User, attempt: str) -> None:
    assert SUCCESS in user.sh(f"{{ {attempt}\n}} && echo {SUCCESS}")


def fails_inside(user: User, attempt: str, *flags: str | Path) -> None:
    done = user.job(f"echo ran; {{ {attempt}\n}} && echo {SUCCESS}", "-e", "OUTSIDE", *flags)
    assert done.stdout.startswith("ran\n"), done.stderr
    assert SUCCESS not in done.stdout


def contained(user: User, attempt: str, *flags: str | Path, undo: str = "") -> None:
    """`attempt` exits 0 without the sandbox, and fails in it. `undo` runs between the two."""
    works_bare(user, attempt)
    user.sh(undo)
    fails_inside(user, attempt, *flags)


def unbroken(user: User, work: str) -> None:
    """`work` succeeds, and prints the same, with and without the sandbox."""
    inside = user.job(f"set -eo pipefail; {work}")
    assert (inside.returncode, inside.stdout) == (0, user.sh(work)), inside.stderr


def init_of(supervisor: int) -> int:
    return wait_until(lambda: children(supervisor))[0]


def processes_naming(word: str, inits: bool = True) -> list[str]:
    """The live processes with `word` in their command line."""
    found = []
    # Not `glob`, which raises when a process ends under it.
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            words = Path(f"/proc/{pid}/cmdline").read_bytes()
            # A sandbox's init has th's command line, and can still be exiting when th has returned.
            found += [pid] * (word.encode() in words and (inits or b"/th\0run\0" not in words))
        except OSError:
            continue
    return found
