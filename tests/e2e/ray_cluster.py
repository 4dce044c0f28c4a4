"""Runs jobs on a Ray cluster of two nodes that loses a worker, then a node, and prints what came back.

Usage: ray_cluster.py COUNT FOLDER, as process 1 of its own network, mount, name and process namespaces.
"""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import ray
import th_sandbox
from ray.cluster_utils import Cluster as LocalNodes
from receipts import statement
from th_sandbox.ray import Cluster

COUNT, FOLDER = int(sys.argv[1]), Path(sys.argv[2])


def start_node(nodes: LocalNodes, name: str, **options: object) -> None:
    os.environ["TH_STATE_DIR"] = str(FOLDER / name)
    nodes.add_node(wait=False, num_cpus=1, object_store_memory=10**8, node_ip_address="127.0.0.1", **options)
    del os.environ["TH_STATE_DIR"]


def kill(node: str, program: bytes) -> None:
    """Only this cluster's processes are in this namespace."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            line, variables = (process / "cmdline").read_bytes(), (process / "environ").read_bytes()
        except OSError:
            continue
        if program in line.split(b"\0")[0] and f"TH_STATE_DIR={FOLDER / node}\0".encode() in variables:
            return os.kill(int(process.name), signal.SIGKILL)
    raise LookupError(program)


def main() -> None:
    assert os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    socket.sethostname("localhost")
    (FOLDER / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    subprocess.run(["mount", "--bind", FOLDER / "resolv.conf", "/etc/resolv.conf"], check=True)
    # Without this file Ray asks the clouds' metadata services, even with usage reporting off.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    nodes = LocalNodes(shutdown_at_exit=False)
    start_node(nodes, "head", include_dashboard=False)
    start_node(nodes, "second")
    nodes.wait_for_nodes(timeout=200)
    ray.init(nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
    results: list[th_sandbox.Result] = []
    most_ahead = 0

    def jobs() -> Iterator[th_sandbox.Job]:
        nonlocal most_ahead
        for number in range(COUNT):
            most_ahead = max(most_ahead, number - len(results))
            yield th_sandbox.Job(["echo", str(number)])

    with Cluster() as cluster:
        while len(cluster.keys) < 2:
            (refusal,) = cluster.map([th_sandbox.Job(["absent"], id="a")], return_errors=True)
        started = time.monotonic()
        for result in cluster.map(jobs()):
            results.append(result)
            if len(results) == COUNT // 4:
                kill("head", b"ray::Worker")
            if len(results) == COUNT // 2:
                kill("second", b"raylet")
        seconds = time.monotonic() - started

    signed = [statement(result.receipt)["predicate"] for result in results]
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    report = {
        "unroutable": int(counts[names.index("OutNoRoutes")]),
        "ids": sorted(predicate["id"] for predicate in signed),
        "right": sum(
            result.stdout == f"{predicate['id']}\n"
            and hashlib.sha256(result.stdout.encode()).hexdigest() == predicate["stdout"]["sha256"]
            for result, predicate in zip(results, signed, strict=True)
        ),
        "verified": th_sandbox.verify((result.receipt for result in results), cluster.keys.values()),
        "signers": Counter(json.loads(result.receipt)["signatures"][0]["keyid"] for result in results),
        "refusal": [type(refusal).__name__, refusal.id],
        "mostAhead": most_ahead,
        "seconds": seconds,
    }
    (FOLDER / "report.json").write_text(json.dumps(report))


main()
