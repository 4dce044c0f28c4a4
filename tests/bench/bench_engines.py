"""What the sandbox, the parsing and two signatures add to an engine, and what starting it ahead saves."""

import os
from pathlib import Path

import clients
from bench import CALLERS_ENV, CHECKOUT, TOOLS, Bench, row
from measure import Command

SMT, PROOF = ((CHECKOUT / "docs/examples" / name).read_text() for name in ("constraints.smt2", "Sum.lean"))
PYTHON = CALLERS_ENV.get("TRUTH_HARNESS_PYTHON", f"{TOOLS}/sympy/bin/python")
LEAN = CALLERS_ENV.get("TRUTH_HARNESS_LEAN", f"{TOOLS}/lean/bin/lean")
IDENTITY = {"operation": "simplify", "expression": "sin(x)^2 + cos(x)^2", "result": "1"}
BARE_SYMPY = "from sympy import *; x = Symbol('x'); assert simplify(sin(x)**2 + cos(x)**2 - 1) == 0"


def smt(bench: Bench, solver: str) -> None:
    Path("a.smt2").write_text(SMT)
    with clients.mcp(bench) as server, clients.web(bench) as web:
        calls = {
            "`th smt check`": Command(
                bench.th, "smt", "check", "a.smt2", "--expect=sat", "--backend", solver
            ),
            "`smt_check`": server.tool("smt_check", sourcePath="a.smt2", backend=solver, expect="sat"),
            "`POST /api/checks/smt`": web.check("/api/checks/smt", {"source": SMT, "backend": solver}),
            f"bare {solver}": Command(solver, "a.smt2"),
        }
        bench.compare(40, calls)


row("engines/z3")(lambda bench: smt(bench, "z3"))
row("engines/cvc5")(lambda bench: smt(bench, "cvc5"))


@row("engines/cas")
def algebra(bench: Bench) -> None:
    os.environ["TRUTH_HARNESS_PYTHON"] = PYTHON
    flags = [f"--{name}={value}" for name, value in IDENTITY.items()]
    request = f"symbolic simplify {IDENTITY['expression']}"
    with clients.web(bench) as web:
        calls = {
            "`th cas check`": Command(bench.th, "cas", "check", "--fail-on-unverified", *flags),
            "`th ask`": Command(bench.th, "ask", "--fail-on-unverified", request),
            "`POST /api/checks/cas`": web.check("/api/checks/cas", IDENTITY),
            "bare SymPy": Command(PYTHON, "-c", BARE_SYMPY),
        }
        bench.compare(3, calls)


@row("engines/cas-ahead")
def algebra_ahead(bench: Bench) -> None:
    os.environ["TRUTH_HARNESS_PYTHON"] = PYTHON
    with clients.mcp(bench) as server:
        calls = {
            "`cas_check` after an idle second": server.tool("cas_check", failOnUnverified=True, **IDENTITY),
            "bare SymPy": Command(PYTHON, "-c", BARE_SYMPY),
        }
        bench.compare(3, calls, pause=1)


@row("engines/lean")
def proof(bench: Bench) -> None:
    os.environ["TRUTH_HARNESS_LEAN"] = LEAN
    Path("Sum.lean").write_text(PROOF)
    check = Command(bench.th, "proof", "check", "--fail-on-unverified", "Sum.lean")
    bench.once("The first `th proof check`, which compiles its checker", check)
    with clients.mcp(bench) as server, clients.web(bench) as web:
        calls = {
            "`th proof check`": check,
            "`proof_check`": server.tool("proof_check", sourcePath="Sum.lean", failOnUnproved=True),
            "`POST /api/checks/proof`": web.check("/api/checks/proof", {"source": PROOF}),
            "bare Lean": Command(LEAN, "Sum.lean"),
        }
        bench.compare(1, calls)


@row("engines/list")
def listing(bench: Bench) -> None:
    os.environ.update(TRUTH_HARNESS_PYTHON=PYTHON, TRUTH_HARNESS_LEAN=LEAN)
    bench.alone(3, {"`th engines`": Command(bench.th, "engines")})
