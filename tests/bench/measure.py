"""Times commands side by side, and prints the result."""

import os
import shutil
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Bench:
    """Where a benchmark runs: the current folder is an empty git checkout of the current user's."""

    th: str
    scratch: Path
    # Multiplies every count, for a quick look.
    scale: float

    def count(self, full: int) -> int:
        return max(3, round(full * self.scale))


def bubblewrap(*command: str) -> list[str]:
    """The baseline. It installs no filter, measures nothing and signs nothing."""
    here = os.getcwd()
    boundary = """bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL
        --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin --symlink usr/lib /lib
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp"""
    return [*boundary.split(), "--bind", here, here, "--chdir", here, *command]


def runner(argv: Sequence[str], env: Mapping[str, str] | None = None) -> Callable[[], None]:
    """A call that runs `argv` to its end, with /dev/null for stdin and stdout. It must succeed."""
    program = shutil.which(argv[0]) or argv[0]
    variables = dict(os.environ) | dict(env or {})
    null = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]

    def run() -> None:
        _, status = os.waitpid(os.posix_spawn(program, list(argv), variables, file_actions=null), 0)
        if status:
            raise RuntimeError(f"{argv} ended with status {status:#x}")

    return run


def compare(title: str, rounds: int, calls: Mapping[str, Callable[[], object]], pause: float = 0) -> None:
    """Interleaves the calls, so that drift hits all alike. Ratios are to the last one."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    names = list(calls)
    for round_number in range(-max(1, rounds // 20), rounds):
        turn = round_number % len(names)
        for name in names[turn:] + names[:turn]:
            time.sleep(pause)
            start = time.perf_counter()
            calls[name]()
            if round_number >= 0:
                times[name].append((time.perf_counter() - start) * 1000)
    baseline = statistics.median(times[names[-1]])
    print(f"\n{title} ({rounds} rounds)")
    for name, samples in times.items():
        median, tails = statistics.median(samples), statistics.quantiles(samples, n=100, method="inclusive")
        figures = f"median {median:9.2f} ms   p90 {tails[89]:9.2f}   p99 {tails[98]:9.2f}"
        print(f"  {name:<24} {figures}   ratio {median / baseline:5.2f}", flush=True)
