"""`th web` over 100,000 receipts: the list, searches, one run's page, and the server's memory."""

import http.client
import json
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Any

from bench_ledger import fill
from measure import Bench, compare


def run(bench: Bench) -> None:
    count = bench.count(100_000)
    middle = fill(bench.th, bench.scratch / "state", count)
    server = subprocess.Popen([bench.th, "web", "--port", "0"], stdout=subprocess.PIPE, text=True)
    try:
        assert server.stdout
        link = re.fullmatch(r"http://(.+)/#token=(.+)\n", server.stdout.readline())
        assert link
        connection = http.client.HTTPConnection(link[1])

        def get(path: str) -> dict[str, Any]:
            connection.request("GET", path, headers={"Authorization": f"Bearer {link[2]}"})
            reply = connection.getresponse()
            assert reply.status == 200
            return dict(json.load(reply))

        start = time.perf_counter()
        assert all(receipt["verified"] for receipt in get("/api/runs")["receipts"])
        print(f"\nth web, {count:,} receipts: first list after {(time.perf_counter() - start) * 1000:.0f} ms")
        while get("/api/runs?limit=1")["indexing"]:
            time.sleep(0.1)
        print(f"  all can be searched after {time.perf_counter() - start:.1f} s")
        while get("/api/runs?network=unknown")["next"]:
            time.sleep(0.5)
        print(f"  every signature was tried after {time.perf_counter() - start:.1f} s")
        assert [found["runId"] for found in get(f"/api/runs?q={middle}")["receipts"]] == [middle]

        paths = {
            "list": "/api/runs",
            "a page in the middle": f"/api/runs?before={middle}",
            "search, one match": f"/api/runs?q={middle}",
            "search, all match": "/api/runs?q=true",
            "search, no match": "/api/runs?q=absent",
            "filter, no match": "/api/runs?network=unknown",
            "one run": f"/api/runs/{middle}",
        }
        compare("th web", bench.count(200), {name: partial(get, path) for name, path in paths.items()})
        peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        print(f"  peak memory {int(peak) / 1024:.1f} MiB")
    finally:
        server.kill()
        server.wait()
