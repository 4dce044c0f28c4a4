"""Times calls side by side."""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class Call:
    """Work to time, which raises unless it succeeds. `server` is the process that does it, if another."""

    def __init__(self, work: Callable[[], object], server: int | None = None) -> None:
        self.run, self.server = work, server

    def first(self) -> None:
        """The first run, which is not among the samples."""
        self.run()

    def peak_kib(self) -> int | None:
        return None if self.server is None else peak_kib(self.server)


class Command(Call):
    """Runs a program to its end, in the present environment with `env` added."""

    def __init__(
        self,
        *argv: str | Path,
        env: Mapping[str, str] | None = None,
        stdin: str | Path = os.devnull,
        stdout: str | Path = os.devnull,
    ) -> None:
        super().__init__(lambda: self._spawn(self._argv))
        self._argv = [found(str(argv[0])), *map(str, argv[1:])]
        self._env = dict(os.environ) | dict(env or {})
        self._files = [
            (os.POSIX_SPAWN_OPEN, 0, str(stdin), os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(stdout), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
        ]
        self._peak: int | None = None

    def _spawn(self, argv: list[str]) -> None:
        _, status = os.waitpid(os.posix_spawn(argv[0], argv, self._env, file_actions=self._files), 0)
        if status:
            raise RuntimeError(f"{' '.join(argv)[:400]} ended with {os.waitstatus_to_exitcode(status)}")

    def first(self) -> None:
        # A child's own peak memory counts from before its exec, so a small program has to start it.
        with tempfile.NamedTemporaryFile("r") as report:
            self._spawn([found("time"), "-f", "%M", "-o", report.name, *self._argv])
            self._peak = int(report.read())

    def peak_kib(self) -> int | None:
        return self._peak


def found(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise RuntimeError(f"{program} is missing. tests/setup installs what the benchmark needs")


def peak_kib(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def bubblewrap(*command: str) -> list[str]:
    """The baseline. It installs no filter, measures nothing and signs nothing."""
    here = os.getcwd()
    boundary = """bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL
        --ro-bind /usr /usr --ro-bind /etc /etc --symlink usr/bin /bin --symlink usr/lib /lib
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp"""
    return [*boundary.split(), "--bind", here, here, "--chdir", here, *command]


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: Sequence[float]
    peak_kib: int | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p99(self) -> float:
        if len(self.seconds) == 1:
            return self.median
        return statistics.quantiles(self.seconds, n=100, method="inclusive")[98]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(rounds: int, calls: Mapping[str, Call], pause: float = 0) -> list[Timing]:
    """Takes the calls in turn, so that drift hits all alike. One more round in twenty warms them up."""
    for call in calls.values():
        call.first()
    names = list(calls)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for number in range(-(rounds // 20), rounds):
        turn = number % len(names)
        for name in names[turn:] + names[:turn]:
            time.sleep(pause)
            seconds[name].append(timed(calls[name].run))
    return [Timing(name, seconds[name][-rounds:], calls[name].peak_kib()) for name in names]
