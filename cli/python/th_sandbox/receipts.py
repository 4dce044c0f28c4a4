"""`th key` and `th verify`."""

import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from . import binary
from .job import Error, StrPath

# Receipts on disk, and on one command line, at a time.
AT_ONCE = 2000


class NotVerified(Error):
    """`th verify` rejected a receipt."""


def public_key(*, th: StrPath | None = None) -> str:
    """The PEM of the key that signs here."""
    done = subprocess.run([binary.find(th), "key"], capture_output=True, text=True)
    if done.returncode:
        raise Error(done.stderr.strip())
    return done.stdout


def verify(
    receipts: Iterable[str],
    keys: Iterable[str] | None = None,
    *,
    require_sandbox: bool = True,
    th: StrPath | None = None,
) -> int:
    """Counts the receipts, under the PEMs in `keys` or else your own key. One that fails raises."""
    if isinstance(receipts, str) or isinstance(keys, str):
        raise TypeError("receipts and keys are lists of strings")
    argv = [binary.find(th), "verify", "--json", *(["--require-sandbox"] if require_sandbox else [])]
    numbered, accepted = enumerate(receipts), 0
    with tempfile.TemporaryDirectory() as top:
        if keys is not None:
            Path(top, "keys.pem").write_text("\n".join(keys))
            argv.append(f"--key={top}/keys.pem")
        while some := list(itertools.islice(numbered, AT_ONCE)):
            # A file each: several in one would be read as a ledger, whose chain has to be whole.
            with tempfile.TemporaryDirectory() as folder:
                files = [Path(folder, f"receipt-{number}") for number, _ in some]
                for file, (_, receipt) in zip(files, some, strict=True):
                    file.write_text(receipt)
                done = subprocess.run([*argv, *files], capture_output=True, text=True)
            if done.returncode:
                raise NotVerified(complaint(done))
            accepted += sum(file["accepted"] for file in json.loads(done.stdout)["files"])
    if not accepted:
        raise NotVerified("there is no receipt to verify")
    return accepted


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    problems = json.loads(done.stdout)["problems"] if done.stdout else []
    return "\n".join(f"{Path(one['place']).name}: {one['detail']}" for one in problems) or done.stderr.strip()
