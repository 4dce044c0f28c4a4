"""Calls to `th mcp`, `th batch` and `th web`. Replies are judged once the timing is over."""

import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from bench import Bench
from measure import Call, Command

Json = dict[str, Any]


def check(record: Mapping[str, Any]) -> None:
    if record["networkAccess"] != "none" or record["execution"]["status"] != "passed":
        raise RuntimeError(f"a job was not attested, or did not pass: {record['execution']}")


class Mcp:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.pid, self._input, self._output = process.pid, process.stdin, process.stdout
        self.replies: list[tuple[bytes, Callable[[Json], None]]] = []

    def request(self, method: str, params: Json, judge: Callable[[Json], None]) -> Call:
        rest = json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode()[1:]

        def ask() -> None:
            self._input.write(b'{"id":%d,%b\n' % (len(self.replies), rest))
            self._input.flush()
            self.replies.append((self._output.readline(), judge))

        return Call(ask, self.pid)

    def tool(self, name: str, **arguments: object) -> Call:
        def judge(result: Json) -> None:
            if result["isError"]:
                raise RuntimeError(f"{name} failed: {result['content']}")
            if name == "code_run":
                check(result["structuredContent"]["result"]["record"])

        return self.request("tools/call", {"name": f"truth_harness_{name}", "arguments": arguments}, judge)

    def code_run(self, command: Sequence[str], **more: object) -> Call:
        given = {"command": command[0], "args": command[1:], "policy": {"allowedExecutables": command[:1]}}
        return self.tool("code_run", purpose="bench", timeoutMs=120_000, **given | more)


@contextmanager
def mcp(bench: Bench) -> Iterator[Mcp]:
    env, pipe = os.environ | {"TRUTH_HARNESS_ALLOW_CODE_RUN": "1"}, subprocess.PIPE
    with subprocess.Popen([bench.th, "mcp"], stdin=pipe, stdout=pipe, env=env) as process:
        server, client = Mcp(process), {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        server.request("initialize", hello, lambda _: None).run()
        yield server
    for reply, judge in server.replies:
        judge(json.loads(reply)["result"])


@contextmanager
def batch(bench: Bench, jobs: Sequence[Json], *flags: str) -> Iterator[Command]:
    """`th batch -j 2`. Its exit code says that every job passed, and the last answers are read too."""
    lines, answers = (Path(bench.scratch, f"{name}-{id(jobs)}.jsonl") for name in ("jobs", "answers"))
    lines.write_text("".join(json.dumps(job) + "\n" for job in jobs))
    yield Command(bench.th, "batch", "--quiet", "--fail-on-nonzero", "-j2", *flags, lines, stdout=answers)
    for _, answer in zip(jobs, answers.read_text().splitlines(), strict=True):
        check(json.loads(answer)["record"])


class Web:
    def __init__(self, pid: int, connection: http.client.HTTPConnection, token: str) -> None:
        self.pid, self._connection, self._token = pid, connection, token
        self._last_asked = time.monotonic()

    def ask(self, path: str, body: Json | None = None) -> Json:
        """A GET, or with a body a POST."""
        # The server drops a connection that sat idle through another call's long turn.
        if time.monotonic() - self._last_asked > 2:
            self._connection.close()
        self._last_asked = time.monotonic()
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, path, sent, {"Authorization": f"Bearer {self._token}"})
        reply = self._connection.getresponse()
        answer: Json = json.load(reply)
        if reply.status != 200 or answer.get("verdict", {}).get("verified") is False:
            raise RuntimeError(f"{path} answered {reply.status}: {answer}")
        return answer

    def get(self, path: str) -> Call:
        return Call(lambda: self.ask(path), self.pid)

    def check(self, path: str, body: Json) -> Call:
        def ask() -> None:
            if (verdict := self.ask(path, body)["verdict"])["trust"] == "unverified":
                raise RuntimeError(f"the check earned no label: {verdict}")

        return Call(ask, self.pid)


@contextmanager
def web(bench: Bench) -> Iterator[Web]:
    pipe = subprocess.PIPE
    with subprocess.Popen([bench.th, "web", "--port", "0"], stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout
            link = re.fullmatch(r"http://(.+)/#token=(.+)\n", process.stdout.readline())
            assert link, process.communicate(timeout=10)
            with closing(http.client.HTTPConnection(link[1])) as connection:
                yield Web(process.pid, connection, link[2])
        finally:
            process.kill()
