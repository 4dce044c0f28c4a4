"""A long batch stays flat, and survives a kill halfway. `TH_SOAK_JOBS=100000` runs it at full size."""

import json
import os
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from agents import descendants, proc_text
from harness import User, ok
from receipts import ledger, statement

JOBS = int(os.environ.get("TH_SOAK_JOBS", 2000))
SAMPLES = 20


@dataclass
class Sample:
    seconds: float
    resident_kib: int
    descriptors: int
    processes: int
    # Each network namespace takes about 100 KiB of this until the kernel has freed it.
    kernel_kib: int


def kib(text: str, name: str) -> int:
    found = re.search(rf"{name}:\s*(\d+)", text)
    assert found
    return int(found[1])


def sample(pid: int) -> Sample:
    resident, kernel = (
        kib(proc_text(pid, "status"), "VmRSS"),
        kib(Path("/proc/meminfo").read_text(), "SUnreclaim"),
    )
    return Sample(
        time.monotonic(), resident, len(os.listdir(f"/proc/{pid}/fd")), len(descendants(pid)), kernel
    )


@pytest.mark.timeout(300 + JOBS // 20)
def test_a_long_batch_stays_flat_and_resumes(ordinary: User) -> None:
    file = ordinary.write(
        "jobs.jsonl", "".join(f'{{"id": {n}, "command": ["/bin/true"]}}\n' for n in range(JOBS))
    )
    answered: list[int] = []
    for is_killed in (True, False):
        samples = []
        with ordinary.start(ordinary.binary, "batch", "-qj2", "--resume", file, stderr=None) as process:
            assert process.stdout
            for line in filter(lambda line: line.endswith("\n"), process.stdout):
                answered.append(json.loads(line)["id"])
                if is_killed and len(answered) == JOBS // 2:
                    process.kill()
                elif (
                    len(answered) % (JOBS // 2 // SAMPLES) == JOBS // 4 // SAMPLES
                    and len(answered) < JOBS - 100
                    and not (is_killed and len(answered) > JOBS // 2)
                ):
                    samples.append(sample(process.pid))
        assert process.returncode == (-9 if is_killed else 0)
        check_flat(samples)

    # Through a pipe, the one answer that a kill interrupts can come again.
    assert set(answered) == set(range(JOBS)) and len(answered) <= JOBS + 1
    with ledger(ordinary).open() as receipts:
        assert sorted(statement(line)["predicate"]["id"] for line in receipts) == list(range(JOBS))
    print(ok(ordinary.th("verify", "--require-sandbox")))


def check_flat(samples: list[Sample]) -> None:
    print(*samples, sep="\n")
    early, late = samples[1], samples[-1]
    assert late.resident_kib <= early.resident_kib + 4096
    assert max(sample.descriptors for sample in samples) < 200
    assert max(sample.processes for sample in samples) < 100
    # This is the whole host's. A short run cannot leak so much, and the tests beside it can take it.
    if JOBS >= 10_000:
        assert late.kernel_kib <= early.kernel_kib + (256 << 10)
    # A short run shares the machine with other tests, and its rate says nothing.
    if JOBS >= 100_000:
        spans = [after.seconds - before.seconds for before, after in zip(samples, samples[1:], strict=False)]
        assert min(spans[-6:]) <= 2 * statistics.median(spans[:6])
