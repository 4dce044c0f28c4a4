"""`Pool` and `run`."""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Literal, TypedDict, cast, overload

from . import binary
from .batch import Batch
from .job import Error, Job, JobOptions, PoolLost, Result, StrPath

if TYPE_CHECKING:
    from typing import Unpack

# How far `map` reads ahead for each running job, so that one slow job does not idle the rest.
AHEAD = 64


class PoolOptions(TypedDict, total=False):
    """The policy flags of `th batch`. `flags` takes any others, and `th` names the binary."""

    policy: StrPath
    ro: Sequence[StrPath]
    rw: Sequence[StrPath]
    hide: Sequence[StrPath]
    flags: Sequence[str]
    th: StrPath


class RunOptions(JobOptions, PoolOptions, total=False):
    pass


class Pool:
    """Keeps `th batch` open, with `jobs` running at once. Threads and event loops can share one."""

    def __init__(self, jobs: int | None = None, **options: Unpack[PoolOptions]) -> None:
        self.jobs = len(os.sched_getaffinity(0)) if jobs is None else jobs
        self._batch = Batch(command_line(self.jobs, options))
        weakref.finalize(self, self._batch.kill)

    def submit(self, job: Job) -> Future[Result]:
        """Starts a job. It blocks while the pipe to `th` is full."""
        future = self._batch.submit(job)
        # Collecting the pool kills its jobs, so each holds on to it.
        future.add_done_callback(lambda _: self)
        return future

    def run(self, args: Sequence[StrPath], *, check: bool = False, **options: Unpack[JobOptions]) -> Result:
        """Runs one job. A refusal raises, and with `check` so does a job that did not pass."""
        return checked(self.submit(Job(args, **options)).result(), check)

    @overload
    def map(self, jobs: Iterable[Job], *, return_errors: Literal[False] = False) -> Iterator[Result]: ...
    @overload
    def map(self, jobs: Iterable[Job], *, return_errors: bool) -> Iterator[Result | Error]: ...
    def map(self, jobs: Iterable[Job], *, return_errors: bool = False) -> Iterator[Result | Error]:
        """Yields results in the order of `jobs`. With `return_errors`, a refusal is yielded, not raised."""
        started: deque[Future[Result]] = deque()
        for job in jobs:
            started.append(self._start(job))
            while started and (started[0].done() or len(started) >= AHEAD * self.jobs):
                yield settled(started.popleft(), return_errors)
        while started:
            yield settled(started.popleft(), return_errors)

    async def arun(
        self, args: Sequence[StrPath], *, check: bool = False, **options: Unpack[JobOptions]
    ) -> Result:
        """As `run`. Cancelling it ends the wait, not the job."""
        import asyncio  # Slow to import, and a caller who awaits has it already.

        future = await asyncio.to_thread(self.submit, Job(args, **options))
        return checked(await asyncio.wrap_future(future), check)

    @overload
    def amap(
        self, jobs: Iterable[Job], *, return_errors: Literal[False] = False
    ) -> AsyncIterator[Result]: ...
    @overload
    def amap(self, jobs: Iterable[Job], *, return_errors: bool) -> AsyncIterator[Result | Error]: ...
    async def amap(
        self, jobs: Iterable[Job], *, return_errors: bool = False
    ) -> AsyncIterator[Result | Error]:
        """As `map`, which runs in another thread and reads `jobs` there."""
        import asyncio

        results = self.map(jobs, return_errors=return_errors)
        while (result := await asyncio.to_thread(lambda: next(results, None))) is not None:
            yield result

    def _start(self, job: Job) -> Future[Result]:
        """A lost pool is reported in its turn, after the results that did arrive."""
        try:
            return self.submit(job)
        except PoolLost as error:
            future: Future[Result] = Future()
            future.set_exception(error)
            return future

    def close(self, wait: bool = True) -> None:
        """Waits for the jobs that were started. Without `wait` they are killed, and get no receipt."""
        self._batch.close(wait)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(wait=error is None)

    async def __aenter__(self) -> Pool:
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__, error)


def run(args: Sequence[StrPath], *, check: bool = False, **options: Unpack[RunOptions]) -> Result:
    """Runs one job in a pool of its own."""
    for_pool = {name: value for name, value in options.items() if name in PoolOptions.__annotations__}
    for_job = {name: value for name, value in options.items() if name not in for_pool}
    with Pool(1, **cast(PoolOptions, for_pool)) as pool:
        return pool.run(args, check=check, **cast(JobOptions, for_job))


def command_line(jobs: int, options: PoolOptions) -> list[str]:
    # A misspelt `hide` that was ignored would leave a path open.
    if unknown := options.keys() - PoolOptions.__annotations__.keys():
        raise TypeError(f"a Pool takes no {sorted(unknown)}. It takes {list(PoolOptions.__annotations__)}")
    argv = [binary.find(options.get("th")), "batch", "--quiet", "--envelope", f"--jobs={jobs}"]
    # An empty name, as from a variable that is not set, is for `th` to refuse.
    if (policy := options.get("policy")) is not None:
        argv.append(f"--policy={os.fspath(policy)}")
    for name in ("ro", "rw", "hide", "flags"):
        words = cast(Sequence[StrPath], options.get(name, ()))
        # Read letter by letter, "/data" would grant "/".
        if isinstance(words, str | os.PathLike):
            raise TypeError(f"{name} is a list. Write {name}=[{words!r}]")
        argv += [os.fspath(word) if name == "flags" else f"--{name}={os.fspath(word)}" for word in words]
    return argv


def checked(result: Result, check: bool) -> Result:
    if check:
        result.check_returncode()
    return result


def settled(future: Future[Result], return_errors: bool) -> Result | Error:
    error = future.exception()
    if return_errors and isinstance(error, Error) and not isinstance(error, PoolLost):
        return error
    return future.result()
