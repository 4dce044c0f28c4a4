"""The warm pool, behind `th mcp` and `th batch`. Every job is attested and signed."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from measure import Bench, bubblewrap, compare, runner

JOBS_AT_ONCE = 2


def run(bench: Bench) -> None:
    round_trip(bench)
    batch_rate(bench)


def round_trip(bench: Bench) -> None:
    env = os.environ | {"TRUTH_HARNESS_ALLOW_CODE_RUN": "1"}
    with subprocess.Popen(
        [bench.th, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    ) as server:
        replies: list[bytes] = []

        def request(method: str, params: object) -> Callable[[], None]:
            line = (
                json.dumps({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}).encode() + b"\n"
            )

            def ask() -> None:
                assert server.stdin and server.stdout
                os.write(server.stdin.fileno(), line.replace(b'"id": 0', b'"id": %d' % len(replies)))
                replies.append(server.stdout.readline())

            return ask

        client = {"name": "bench", "version": "1"}
        request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})()
        arguments = {"purpose": "bench", "command": "/bin/true", "policy": {"allowedExecutables": ["true"]}}
        calls = {
            "code_run": request("tools/call", {"name": "truth_harness_code_run", "arguments": arguments}),
            "bubblewrap": runner(bubblewrap("/bin/true")),
        }
        compare("MCP round trip, /bin/true, 20 ms apart", bench.count(300), calls, pause=0.02)
    for reply in replies[1:]:
        check(json.loads(reply)["result"]["structuredContent"]["result"]["record"])


def batch_rate(bench: Bench) -> None:
    count = bench.count(4000)
    jobs, answers = bench.scratch / "jobs.jsonl", bench.scratch / "answers.jsonl"
    jobs.write_text('{"command": ["/bin/true"]}\n' * count)
    one = runner(bubblewrap("/bin/true"))

    def batch() -> None:
        with answers.open("w") as output:
            subprocess.run([bench.th, "batch", "-q", f"-j{JOBS_AT_ONCE}", jobs], stdout=output, check=True)

    def loops() -> None:
        with ThreadPoolExecutor(JOBS_AT_ONCE) as threads:
            list(threads.map(lambda _: [one() for _ in range(count // JOBS_AT_ONCE)], range(JOBS_AT_ONCE)))

    rates: dict[str, list[float]] = {"th batch": [], "bubblewrap loops": []}
    for _ in range(3):
        for name, work in zip(rates, (batch, loops), strict=True):
            # The kernel is still taking down the last one's namespaces.
            time.sleep(0.5)
            start = time.perf_counter()
            work()
            rates[name].append(count / (time.perf_counter() - start))
    for line in answers.read_text().splitlines():
        check(json.loads(line)["record"])
    print(f"\nRate, /bin/true, {JOBS_AT_ONCE} at once ({count} jobs, median of 3)")
    for name, samples in rates.items():
        ratio = statistics.median(samples) / statistics.median(rates["bubblewrap loops"])
        print(f"  {name:<24} {statistics.median(samples):7.0f} jobs/s   ratio {ratio:5.2f}", flush=True)


def check(record: dict[str, object]) -> None:
    execution = record["execution"]
    if (
        record["networkAccess"] != "none"
        or not isinstance(execution, dict)
        or execution["status"] != "passed"
    ):
        raise RuntimeError(f"a job was not attested, or did not pass: {execution}")
