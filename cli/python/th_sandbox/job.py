"""A job and its answer, to and from the lines of `th batch`."""

import json
import math
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypedDict

StrPath = str | os.PathLike[str]
Id = str | int


class JobOptions(TypedDict, total=False):
    """The keywords of `Job`."""

    id: Id | None
    files: Mapping[str, str] | None
    stdin: str | None
    env: Mapping[str, str] | None
    timeout: float | None
    cpu_time: float | None
    memory: int | None
    max_processes: int | None
    max_output_bytes: int | None
    purpose: str | None


@dataclass(frozen=True)
class Job:
    """A command, which runs in an empty folder that holds `files`. Times are in seconds, sizes in bytes."""

    args: Sequence[StrPath]
    _: KW_ONLY
    id: Id | None = None
    files: Mapping[str, str] | None = None
    stdin: str | None = None
    env: Mapping[str, str] | None = None
    timeout: float | None = None
    cpu_time: float | None = None
    memory: int | None = None
    max_processes: int | None = None
    max_output_bytes: int | None = None
    purpose: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.args, str | bytes):
            raise TypeError('args is a list, such as ["python3", "x.py"]. For a script: ["sh", "-c", script]')

    def line(self) -> bytes:
        fields = {
            "id": self.id,
            "command": [os.fspath(word) for word in self.args],
            "files": self.files,
            "stdin": self.stdin,
            "env": self.env,
            "timeoutMs": self.timeout and math.ceil(self.timeout * 1000),
            "cpuTimeMs": self.cpu_time and math.ceil(self.cpu_time * 1000),
            "memoryBytes": self.memory,
            "maxProcesses": self.max_processes,
            "maxOutputBytes": self.max_output_bytes,
            "purpose": self.purpose,
        }
        return (ENCODE({name: value for name, value in fields.items() if value is not None}) + "\n").encode()


def plain(value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a job holds text, not {type(value).__name__}. Share binary data as a file, with ro=")


ENCODE = json.JSONEncoder(ensure_ascii=False, default=plain).encode


@dataclass(frozen=True, repr=False)
class Result:
    """A job that ran. `receipt` is the signed line, and `record` is its predicate with the kept text."""

    record: dict[str, Any]
    receipt: str

    @property
    def id(self) -> Id:
        id: Id = self.record["id"]
        return id

    @property
    def args(self) -> list[str]:
        return [self.record["command"]["executable"], *self.record["command"]["args"]]

    @property
    def status(self) -> str:
        """`passed`, `failed`, `timed-out`, `cpu-limit`, `out-of-memory` or `output-limit`."""
        return str(self.record["execution"]["status"])

    @property
    def returncode(self) -> int:
        """The exit code, or minus the signal. It is 0 only for `passed`."""
        execution = self.record["execution"]
        if self.status == "passed":
            return 0
        return int(execution["exitCode"] or -(execution["signal"] or signal.SIGKILL))

    @property
    def stdout(self) -> str:
        return str((self.record["stdout"] or {}).get("text", ""))

    @property
    def stderr(self) -> str:
        return str((self.record["stderr"] or {}).get("text", ""))

    @property
    def truncated(self) -> bool:
        """Whether the middle of either stream was left out. `max_output_bytes` keeps more."""
        return any(self.record[name] and self.record[name]["truncated"] for name in ("stdout", "stderr"))

    @property
    def network_access(self) -> str:
        """`none` or `unknown`, as the receipt says."""
        return str(self.record["networkAccess"])

    def check_returncode(self) -> None:
        if self.returncode:
            raise JobFailed(f"{self.args[0]!r}: {self.status}, return code {self.returncode}", self.id, self)

    def __repr__(self) -> str:
        shown = ("id", "status", "returncode", "stdout", "stderr", "network_access")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


class Error(Exception):
    """`id` names the job, and `result` holds its receipt if there is one."""

    def __init__(self, message: str, id: Id | None = None, result: Result | None = None) -> None:
        super().__init__(message)
        self.id = id
        self.result = result


class Refused(Error):
    """`th` did not run the job. The message names the cause and the fix."""


class JobFailed(Error):
    """The job did not pass, and the caller asked for a check."""


class PoolLost(Error):
    """`th batch` ended without answering. The job may or may not have run."""


def outcome(answer: dict[str, Any]) -> Result | Error:
    if "record" not in answer:
        return Refused(answer["error"], answer["id"])
    result = Result(answer["record"], answer["receipt"])
    kind = {"refused": Refused, "error": Error}.get(result.status)
    return kind(result.record["execution"].get("reason", ""), result.id, result) if kind else result
