"""What the sandbox, the parsing and two signatures add to an engine, and what starting it ahead saves."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from measure import Bench, compare, runner

EXAMPLE = Path(__file__).resolve().parents[2] / "docs/examples/constraints.smt2"
TOOLS = os.environ.get("TH_TEST_TOOLS", "/opt/th-test")
PYTHON = os.environ.get("TRUTH_HARNESS_PYTHON", f"{TOOLS}/sympy/bin/python")
IDENTITY = {"operation": "simplify", "expression": "sin(x)^2 + cos(x)^2", "result": "1"}
BARE_SYMPY = "from sympy import *; x = Symbol('x'); assert simplify(sin(x)**2 + cos(x)**2 - 1) == 0"


def run(bench: Bench) -> None:
    file = shutil.copy(EXAMPLE, ".")
    for solver in ("z3", "cvc5"):
        calls = {
            "th smt check": runner([bench.th, "smt", "check", file, f"--backend={solver}", "--expect=sat"]),
            f"bare {solver}": runner([solver, file]),
        }
        compare(f"Cold SMT check, {solver}", bench.count(300), calls)
    algebra(bench)


def algebra(bench: Bench) -> None:
    env = os.environ | {"TRUTH_HARNESS_PYTHON": PYTHON}
    with subprocess.Popen(
        [bench.th, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    ) as server:

        def ask(method: str, params: object) -> bytes:
            assert server.stdin and server.stdout
            message = {"jsonrpc": "2.0", "id": os.urandom(8).hex(), "method": method, "params": params}
            os.write(server.stdin.fileno(), json.dumps(message).encode() + b"\n")
            return server.stdout.readline()

        def check() -> None:
            reply = json.loads(ask("tools/call", {"name": "truth_harness_cas_check", "arguments": IDENTITY}))
            if reply["result"]["structuredContent"]["record"]["trust"] != "cross-checked":
                raise RuntimeError(f"the check earned no label: {reply}")

        client = {"name": "bench", "version": "1"}
        ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        calls = {"cas_check": check, "bare SymPy": runner([PYTHON, "-c", BARE_SYMPY])}
        compare("CAS check over MCP, after an idle second", bench.count(20), calls, pause=1)
