"""Finds the processes that a test started, also those that left their parent, and sees them end."""

import ctypes
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agents import children, descendants, proc_text

PR_SET_CHILD_SUBREAPER = 36


def outlasting(seconds: float, older: set[int]) -> set[int]:
    """Reaps every child but the `older` ones, and returns those that still run after `seconds`."""
    deadline = time.monotonic() + seconds
    # Listed anew after each reaping, because a child that ends leaves its own children to us.
    while started := set(children(os.getpid())) - older:
        running = set()
        for pid in started:
            with suppress(ChildProcessError):
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    running.add(pid)
        if running == started:
            if time.monotonic() > deadline:
                return running
            time.sleep(0.002)
    return set()


@contextmanager
def none_left(seconds: float = 45) -> Iterator[None]:
    """On leaving, waits for every process that was started inside. One that does not end is an error."""
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    older = set(children(os.getpid()))
    try:
        yield
    finally:
        stuck = [pid for child in outlasting(seconds, older) for pid in (child, *descendants(child))]
        names = [f"{pid}: {proc_text(pid, 'cmdline')}".replace("\0", " ") for pid in stuck]
        for pid in stuck:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        outlasting(10, older)
        assert not stuck, f"still running {seconds} s after the test, and now killed: {names}"
