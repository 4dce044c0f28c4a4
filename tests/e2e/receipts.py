"""Reads, changes and signs receipts without `th`, as a stranger or a forger would."""

import base64
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import User, ok

Json = dict[str, Any]


def ledger(user: User) -> Path:
    return user.state / "ledger.intoto.jsonl"


def lines(user: User) -> list[str]:
    return ledger(user).read_text().splitlines(keepends=True)


def statement(line: str) -> Json:
    return json.loads(base64.b64decode(json.loads(line)["payload"]))


def run_id(line: str) -> str:
    return statement(line)["predicate"]["runId"]


def signed_bytes(payload: bytes) -> bytes:
    kind = b"application/vnd.in-toto+json"
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def with_payload(line: str, payload: bytes, key: Path | None = None) -> str:
    """The envelope around another payload, signed again only if there is a key."""
    envelope = json.loads(line) | {"payload": base64.b64encode(payload).decode()}
    if key:
        with tempfile.NamedTemporaryFile() as message:
            Path(message.name).write_bytes(signed_bytes(payload))
            command = ["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", str(key), "-in", message.name]
            signature = subprocess.run(command, check=True, capture_output=True).stdout
        envelope["signatures"] = [{"sig": base64.b64encode(signature).decode()}]
    return json.dumps(envelope, separators=(",", ":")) + "\n"


def edited(line: str, change: Callable[[Json], object], key: Path | None = None) -> str:
    """`change` gets the predicate."""
    body = statement(line)
    change(body["predicate"])
    return with_payload(line, json.dumps(body).encode(), key)


def problems(user: User, *args: str | Path, **options: Any) -> list[Json]:  # noqa: ANN401
    """What `th verify` finds. Its exit code must agree."""
    done = user.th("verify", "--json", *args, **options)
    found = json.loads(done.stdout)["problems"]
    assert done.returncode == (1 if found else 0), done.stderr
    return found


def listed(user: User, *args: str | Path) -> list[Json]:
    return json.loads(ok(user.th("log", "--json", *args)))
