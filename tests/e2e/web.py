"""A real `th web` on a free port of loopback, and a plain HTTP client for it."""

import http.client
import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from checks import ENGINE_VARIABLES
from harness import User, ok

UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ALGEBRA = {"operation": "factor", "expression": "x^2 - 1", "result": "(x - 1)*(x + 1)"}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self) -> dict[str, Any]:
        return json.loads(self.text)


@dataclass
class Client:
    port: int
    token: str

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def send(self, method: str, path: str, body: Any = None, **headers: str | None) -> Reply:  # noqa: ANN401
        """A dict goes as JSON, and an iterator in chunks. A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            sent = json.dumps(body) if isinstance(body, dict) else body
            connection.request(method, path, sent, {k: v for k, v in headers.items() if v is not None})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read().decode())

    def api(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """A GET, or with a body a POST, that has to succeed."""
        reply = self.send("GET" if body is None else "POST", path, body)
        assert reply.status == 200, reply.text
        assert re.fullmatch(f"web_req_{UUID}", reply.json["requestId"])
        assert reply.headers["X-Truth-Harness-Request-Id"] == reply.json["requestId"]
        return reply.json


@dataclass
class Server(Client):
    user: User
    link: str
    process: subprocess.Popen[str]


@contextmanager
def serving(user: User, *flags: str, program: str | None = None, **env: str) -> Iterator[Server]:
    process = user.start(program or user.binary, "web", "--port", "0", *flags, env=ENGINE_VARIABLES | env)
    try:
        assert process.stdout
        link = process.stdout.readline().strip()
        found = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#token=(.+)", link)
        assert found, process.communicate(timeout=10)
        yield Server(int(found[1]), found[2], user, link, process)
    finally:
        process.kill()
        process.wait()


def batch(user: User, *jobs: dict[str, Any]) -> None:
    """Runs whose output is kept."""
    ok(user.th("batch", "--quiet", "--jobs", "1", input="".join(json.dumps(job) + "\n" for job in jobs)))
