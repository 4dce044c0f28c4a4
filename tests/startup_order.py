"""Rewrites cli/startup.ld, which puts the functions that a run uses side by side.

Each of a run's three processes takes a page fault for every 64 KiB of the binary that it touches. A
stale list only costs time. Run this as root, with `perf`, after a new compiler or a new version.
"""

import bisect
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
TH = CHECKOUT / "target/release/th"
THREADS = ("th", "tokio-rt-worker")
# The supervisor calls a few of the init's functions too, but never these.
ONLY_IN_CHILDREN = "th_supervisor4init(6mounts|3job|5watch)"
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
RUN = {"purpose": "a", "command": "echo", "policy": {"allowedExecutables": ["echo"]}}


def request(method: str, params: object) -> str:
    """As a format for `printf`, which fills in the id."""
    return json.dumps({"jsonrpc": "2.0", "id": "%s", "method": method, "params": params}) + "\\n"


# The most pressing first, since a function stands with the first that uses it.
WORKLOADS = [
    f"for i in $(seq 1500); do {TH} run -- true; {TH} run echo; done",
    f"""{{
        printf '{request("initialize", HELLO)}' 0
        for i in $(seq 2000); do
            printf '{request("tools/call", {"name": "truth_harness_code_run", "arguments": RUN})}' $i
            sleep 0.01
        done
    }} | TRUTH_HARNESS_ALLOW_CODE_RUN=1 {TH} mcp""",
    f"""yes '{{"command": ["true"]}}' | head -n 3000 | {TH} batch --quiet""",
    f"for i in $(seq 1000); do {TH} smt check --backend cvc5 {CHECKOUT}/docs/examples/constraints.smt2; done",
]
# The C library picks these routines by processor, and calls them through stubs.
ROUTINES = ("mem*-unaligned-erms", "memcmp-*-movbe", "strlen-avx2", "strlen-evex")
FOR_OTHER_PROCESSORS = ["*(.iplt)", *(f"*libc.a:{name}.o(.text .text.*)" for name in ROUTINES)]


def output(*argv: str | Path) -> list[str]:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()


def sample(workload: str) -> set[tuple[int, str]]:
    """Each address that was seen running, with its process."""
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as state:
        os.environ["TH_STATE_DIR"], data = state, f"{state}/samples"
        record = ("perf", "record", "-o", data, "-e", "cpu-clock/period=40000/u,page-faults/period=1/u")
        output(*record, "env", "-C", workspace, "sh", "-ec", f"git init -q .; {workload}")
        lines = output("perf", "script", "-i", data, "-F", "comm,pid,ip")
    return {(int(address, 16), pid) for name, pid, address in map(str.split, lines) if name in THREADS}


def stem(name: str) -> str:
    """A pattern for a symbol without its hashes, which change with the compiler."""
    return re.sub(r"(17h[0-9a-f]{16}E.*|\.\d+)$", "*", re.sub(r"Cs\w+?_", "Cs*_", name))


def main() -> None:
    subprocess.run(["cargo", "rustc", "--release", "-p", "th-sandbox", "--", "-Cstrip=none"], check=True)
    table = [line.split() for line in output("nm", "--defined-only", "-n", TH)]
    functions = [(int(start, 16), name) for start, kind, name in table if kind in "tTwW"]
    stems = Counter(stem(name) for _, name in functions)
    (libc,) = output("cc", "-print-file-name=libc.a")
    members = {line.split()[-1]: line.split(":")[1] for line in output("nm", "-A", "--defined-only", libc)}

    ranks = dict.fromkeys(FOR_OTHER_PROCESSORS, 0)
    for rank, workload in enumerate(WORKLOADS, start=1):
        seen = {
            (functions[bisect.bisect(functions, (at + 1, "")) - 1][1], pid) for at, pid in sample(workload)
        }
        children = {pid for name, pid in seen if re.search(ONLY_IN_CHILDREN, name)}
        for name, pid in seen:
            if name in members:
                pattern = f"*libc.a:{members[name]}(.text .text.*)"
            else:
                pattern = f"*(.text*.{stem(name) if stems[stem(name)] == 1 else name})"
            ranks[pattern] = 0 if pid in children else ranks.get(pattern, rank)
    patterns = "\n".join(sorted(ranks, key=lambda pattern: (ranks[pattern], pattern)))
    (CHECKOUT / "cli/startup.ld").write_text(
        "/* The functions that a run uses, its children's first. Written by tests/startup_order.py. */\n"
        f"SECTIONS {{ .text.startup : {{\n{patterns}\n}} }} INSERT BEFORE .text;\n"
    )


if __name__ == "__main__":
    main()
