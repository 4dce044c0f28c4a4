"""One `th batch` process: lines go in from any thread, and each answer resolves its future."""

import contextlib
import json
import os
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from concurrent import futures
from concurrent.futures import Future

from .job import Error, Id, Job, PoolLost, Result, outcome


class Batch:
    def __init__(self, argv: Sequence[str]) -> None:
        self._complaints = tempfile.TemporaryFile()
        # In a session of its own, so that Ctrl-C is the caller's to handle.
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._owner = os.getpid()
        # Two locks: a writer that waits on a full pipe must not hold up the answers that free it.
        self._writing, self._state = threading.Lock(), threading.Lock()
        self._lines = 0
        self._waiting: dict[int, tuple[Id | None, Future[Result]]] = {}
        self._ending: str | None = None
        self._reader = threading.Thread(target=self._read, name="th batch", daemon=True)
        self._reader.start()

    def submit(self, job: Job) -> Future[Result]:
        if os.getpid() != self._owner:
            raise Error("a Pool does not survive a fork. Make one in each process")
        line = job.line()
        future: Future[Result] = Future()
        # A line that was sent cannot be called back.
        future.set_running_or_notify_cancel()
        with self._writing:
            with self._state:
                if self._ending or self._input.closed:
                    raise PoolLost(self._ending or "the pool is closed", job.id)
                self._lines += 1
                self._waiting[self._lines] = job.id, future
            try:
                self._input.write(line)
                self._input.flush()
            except BrokenPipeError:
                pass  # The reader reports why.
            except BaseException:
                # After half a line, answers would go to the wrong callers.
                self._process.kill()
                raise
        return future

    def close(self, wait: bool) -> None:
        if os.getpid() != self._owner:
            return
        try:
            if not wait:
                self.kill()
            with self._writing, contextlib.suppress(BrokenPipeError):
                self._input.close()
            with self._state:
                unanswered = [future for _, future in self._waiting.values()]
            futures.wait(unanswered)
            # A forked child may hold the pipe open, and then `th` never sees its end.
            self._reader.join(timeout=1)
        finally:
            self.kill()
        self._reader.join()

    def kill(self) -> None:
        if os.getpid() == self._owner:
            self._process.kill()

    def _read(self) -> None:
        fault = ""
        try:
            for line in self._output:
                answer = json.loads(line)
                found = outcome(answer)
                with self._state:
                    _, future = self._waiting.pop(answer["line"])
                if isinstance(found, Error):
                    future.set_exception(found)
                else:
                    future.set_result(found)
                # Its callback holds the pool, which could then never be collected.
                del future
        except Exception as error:
            fault = f"An answer could not be read: {error!r}"
            self._process.kill()
        code = self._process.wait()
        with self._output, self._complaints:
            self._complaints.seek(0)
            said = self._complaints.read(64 << 10).decode(errors="replace").strip()
        with self._state:
            self._ending = f"th batch ended with code {code}. {said or fault}".strip()
            unanswered, self._waiting = self._waiting, {}
        for id, future in unanswered.values():
            future.set_exception(PoolLost(self._ending, id))
