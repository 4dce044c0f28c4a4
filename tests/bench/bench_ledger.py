"""A ledger of 1,000,000 receipts (6 GB) beside one of 100: runs, lookups and verification."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from measure import Bench, compare, runner


def fill(th: str, state: Path, count: int) -> str:
    """Signs one real receipt `count` times into a chain, and returns the id in the middle."""
    subprocess.run([th, "run", "--", "/bin/true"], env=os.environ | {"TH_STATE_DIR": str(state)}, check=True)
    key = load_pem_private_key((state / "signing-key.pem").read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    path = state / "ledger.intoto.jsonl"
    line = path.read_bytes()
    envelope = json.loads(line)
    first = base64.b64decode(envelope["payload"])
    first_id = json.loads(first)["predicate"]["runId"].encode()
    frame = line.replace(envelope["payload"].encode(), b"%b").replace(
        envelope["signatures"][0]["sig"].encode(), b"%b"
    )
    middle: bytes = first_id
    with path.open("ab") as ledger:
        for sequence in range(2, count + 1):
            run_id = b"run_%010x%06x" % (sequence, ledger.tell())
            link = b'"sequence":%d,"previous":"%b"' % (
                sequence,
                hashlib.sha256(line[:-1]).hexdigest().encode(),
            )
            payload = first.replace(first_id, run_id).replace(b'"sequence":1,"previous":null', link)
            signature = key.sign(b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload))
            line = frame % (base64.b64encode(payload), base64.b64encode(signature))
            ledger.write(line)
            middle = run_id if sequence == count // 2 else middle
        ledger.flush()
        os.fsync(ledger.fileno())
    return str(middle.decode())


def run(bench: Bench) -> None:
    many = bench.count(1_000_000)
    states = {count: bench.scratch / f"state-{count}" for count in (many, 100)}
    middles = {count: fill(bench.th, state, count) for count, state in states.items()}
    envs = {count: {"TH_STATE_DIR": str(state)} for count, state in states.items()}

    # A child's own peak memory counts from before its exec, so a small program has to start it.
    timed = [shutil.which("time") or "/usr/bin/time", "-f", "%M", bench.th, "verify"]
    start = time.perf_counter()
    done = subprocess.run(timed, env=os.environ | envs[many], check=True, capture_output=True, text=True)
    rate, peak = many / (time.perf_counter() - start), int(done.stderr) / 1024
    print(f"\nth verify, {many:,} receipts: {rate:,.0f} a second, {peak:.1f} MiB at most")

    for command in ("show ID", "log", "run -- /bin/true"):
        calls = {
            f"{count:,} receipts": runner(
                [bench.th, *command.replace("ID", middles[count]).split()], envs[count]
            )
            for count in states
        }
        compare(f"th {command}", bench.count(300), calls)
