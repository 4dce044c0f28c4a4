"""Talks to `th mcp` and `th batch` over their pipes, as an agent's client or a grader does."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import User

Json = dict[str, Any]
OPT_IN = {"TRUTH_HARNESS_ALLOW_CODE_RUN": "1"}
CODE_RUN = "truth_harness_code_run"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def arguments(command: str, *args: str, **more: object) -> Json:
    """A call that allows its own command, and a shell."""
    policy = {"allowedExecutables": [command], "allowShellLauncher": True}
    return {"purpose": "test", "command": command, "args": list(args), "policy": policy} | more


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    last_id: int = 0

    def write(self, line: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def read(self) -> Json:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())

    def send(self, method: str, params: Json) -> int:
        self.last_id += 1
        self.write(
            json.dumps({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}).encode()
        )
        return self.last_id

    def ask(self, method: str, params: Json) -> Json:
        sent, reply = self.send(method, params), self.read()
        assert reply["id"] == sent, reply
        return reply["result"]

    def greet(self) -> None:
        self.ask("initialize", HELLO)
        self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')

    def tool(self, name: str, given: Json) -> Json:
        result = self.ask("tools/call", {"name": name, "arguments": given})
        payload = json.loads(result["content"][0]["text"])
        assert payload == result["structuredContent"] and result["isError"] == payload.get("error", False)
        return payload

    def run(self, command: str, *args: str, **more: object) -> Json:
        """The record of a call that has to have run."""
        payload = self.tool(CODE_RUN, arguments(command, *args, **more))
        assert not payload["error"], payload["message"]
        return payload["result"]["record"]

    def refusal(self, command: str, *args: str, **more: object) -> str:
        payload = self.tool(CODE_RUN, arguments(command, *args, **more))
        assert payload["error"] and payload["result"]["record"]["execution"]["status"] == "refused", payload
        return payload["message"]


@contextmanager
def serving(user: User, *flags: str | Path, env: dict[str, str] = OPT_IN, **options: Any) -> Iterator[Server]:  # noqa: ANN401
    process = user.start(
        user.binary, "mcp", *flags, env=env, stdin=subprocess.PIPE, stderr=None, text=False, **options
    )
    with process:
        try:
            server = Server(process)
            server.greet()
            yield server
        finally:
            process.kill()


def jsonl(*jobs: Json) -> str:
    return "".join(json.dumps(job) + "\n" for job in jobs)


def answers(text: str) -> list[Json]:
    """In the order of the input."""
    return sorted(map(json.loads, text.splitlines()), key=lambda answer: answer["line"])


def children(pid: int) -> list[int]:
    """Of all its threads, of which any can end meanwhile."""
    try:
        tasks = os.listdir(f"/proc/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):
        return []
    return [int(child) for task in tasks for child in proc_text(pid, f"task/{task}/children").split()]


def descendants(pid: int) -> list[int]:
    direct = children(pid)
    return direct + [below for child in direct for below in descendants(child)]


def proc_text(pid: int, name: str) -> str:
    """Empty once the process is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_alive(pid: int) -> bool:
    return proc_text(pid, "stat").rpartition(") ")[2][:1] not in ("", "Z")


def runs(pid: int, program: str) -> bool:
    return any(proc_text(below, "comm") == f"{program}\n" for below in descendants(pid))


def held_jobs(pid: int) -> list[int]:
    """The pool's spares: each has a process that is confined and has not become a command."""

    def is_held(below: int) -> bool:
        status = proc_text(below, "status")
        is_confined = f"NSpid:\t{below}\t2\n" in status and "NoNewPrivs:\t1" in status
        return is_confined and proc_text(below, "cmdline") == proc_text(pid, "cmdline")

    return list(filter(is_held, descendants(pid)))
