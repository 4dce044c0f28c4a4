"""The engines' tools of `th mcp`."""

import json
import os
import signal
from collections.abc import Iterator

import pytest
from agents import Json, Server, descendants, is_alive, proc_text, runs, serving
from checks import Checks
from harness import wait_until

IDENTITY = {"operation": "simplify", "expression": "sin(x)^2 + cos(x)^2", "result": "1"}
SLOW = {
    "operation": "expand",
    "expression": "(a + b + c + d + x)^300",
    "result": "(a + b + c + d + x)^299*(a + b + c + d) + x*(a + b + c + d + x)^299",
}


@pytest.fixture
def server(checks: Checks) -> Iterator[Server]:
    checks.user.write("a.smt2", "(declare-const x Int)(assert (= x 7))(check-sat)")
    checks.user.write("private.smt2", "(hunter2)")
    with serving(checks.user, "--hide", "private.smt2", env={}) as served:
        yield served


def tool(server: Server, name: str, **given: object) -> Json:
    return server.tool(f"truth_harness_{name}", given)


def runs_of(checks: Checks, reply: Json) -> list[Json]:
    return checks.json("show", reply["record"]["checkId"])["runs"]


def test_each_tool_gives_the_label_that_was_earned(checks: Checks, server: Server) -> None:
    smt = tool(server, "smt_check", sourcePath="a.smt2", backend="both", write=True)
    assert (smt["error"], smt["written"], smt["record"]["trust"]) == (False, True, "smt-checked")
    assert tool(server, "smt_check", sourcePath="a.smt2", expect="unsat")["error"]
    assert tool(server, "ask", request="symbolic factor x^2 - 1")["record"]["result"] == "(x - 1)*(x + 1)"
    wrong = tool(server, "cas_check", **IDENTITY | {"result": "2"}, failOnUnverified=True)
    assert (wrong["error"], wrong["record"]["trust"]) == (True, "unverified")
    checks.user.write("A.lean", "theorem goal : 1 < 2 := by decide")
    assert (
        tool(server, "proof_check", sourcePath="A.lean", declarationName="goal", statement="1 < 2")["record"][
            "trust"
        ]
        == "proved"
    )
    assert tool(server, "proof_project")["leanFiles"] == ["A.lean"]
    assert [backend["status"] for backend in tool(server, "smt_backends")["backends"]] == ["available"] * 2


def test_no_argument_chooses_a_program_or_reaches_past_the_policy(checks: Checks, server: Server) -> None:
    outside = checks.user.write(checks.user.outside / "b.smt2", "(hunter2)")
    (checks.folder / "link.smt2").symlink_to(outside)
    for path in (str(outside), "../outside/b.smt2", "link.smt2", "private.smt2"):
        reply = tool(server, "smt_check", sourcePath=path)
        assert reply["error"] and "hunter2" not in json.dumps(reply), path
    assert "z3Command" in tool(server, "smt_check", sourcePath="a.smt2", z3Command="/bin/true")["message"]
    assert tool(server, "engines_verify", require=["sympy"])["error"]


def test_the_operators_policy_holds_for_engines_and_their_receipts(checks: Checks) -> None:
    checks.user.write("a.smt2", "(check-sat)")
    checks.user.write("vendor/b.smt2", "(check-sat)")
    flags = ("--hide", "/usr/share/doc", "--ro", "vendor", "--memory", "1G", "--max-processes", "50")
    with serving(checks.user, *flags, env={}) as server:
        (run,) = runs_of(checks, tool(server, "smt_check", sourcePath="a.smt2"))
        assert (run["policy"]["hide"], run["policy"]["ro"]) == (["/usr/share/doc"], [])
        limits = run["policy"]["limits"]
        assert (limits["memoryBytes"], limits["maxProcesses"]) == (1 << 30, 50)
        assert "at most" in tool(server, "smt_check", sourcePath="a.smt2", timeoutMs=86_400_000)["message"]
        assert tool(server, "smt_check", sourcePath="b.smt2", workspacePath="vendor", write=True)["error"]
    assert os.listdir(checks.folder / "vendor") == ["b.smt2"]


def test_an_engine_that_was_started_ahead_answers_once_and_is_attested(
    checks: Checks, server: Server
) -> None:
    replies = [tool(server, "cas_check", **IDENTITY | {"result": result}) for result in ("1", "2", "1")]
    assert [reply["record"]["trust"] for reply in replies] == ["cross-checked", "unverified", "cross-checked"]
    cold, wrong, warm = (runs_of(checks, reply) for reply in replies)
    assert ["TH_AHEAD" in run["policy"]["env"] for run in cold + wrong + warm] == [False] * 2 + [True] * 4
    given = [sorted(run["inputs"]["stdin"]["sha256"] for run in some) for some in (cold, wrong, warm)]
    assert given[0] == given[2] != given[1]
    assert len({run for reply in replies for run in reply["record"]["runIds"]}) == 6
    assert {run["networkAccess"] for run in warm} == {"none"}


def test_an_engine_that_was_replaced_while_it_waited_does_not_answer(checks: Checks) -> None:
    maxima = checks.program("maxima", 'exec /usr/bin/maxima "$@"')
    with serving(checks.user, env={"TRUTH_HARNESS_MAXIMA": maxima}) as server:
        assert tool(server, "cas_check", **IDENTITY)["record"]["trust"] == "cross-checked"
        wait_until(lambda: runs(server.process.pid, "maxima"))
        checks.program("maxima", "exit 3")
        assert tool(server, "cas_check", **IDENTITY)["record"]["status"] == "solver-unavailable"


def test_a_solver_that_fills_its_process_limit_still_answers(checks: Checks) -> None:
    checks.user.write("a.smt2", "(check-sat)")
    with serving(checks.user, "--max-processes", "1", env={}) as server:
        for _ in range(3):
            assert tool(server, "smt_check", sourcePath="a.smt2")["record"]["trust"] == "smt-checked"


def test_listing_the_engines_leaves_them_waiting(checks: Checks, server: Server) -> None:
    tool(server, "cas_check", **IDENTITY)
    tool(server, "cas_backends")
    assert all(
        "TH_AHEAD" in run["policy"]["env"] for run in runs_of(checks, tool(server, "cas_check", **IDENTITY))
    )


def test_a_waiting_engine_can_die_time_out_and_be_left_behind(server: Server) -> None:
    pid = server.process.pid
    tool(server, "cas_check", **IDENTITY)
    wait_until(lambda: runs(pid, "python"))
    os.kill(
        next(below for below in descendants(pid) if proc_text(below, "comm") == "python\n"), signal.SIGKILL
    )
    wait_until(lambda: not runs(pid, "python"))
    assert tool(server, "cas_check", **IDENTITY)["record"]["trust"] == "cross-checked"
    late = tool(server, "cas_check", **SLOW, timeoutMs=300)["record"]
    assert (late["trust"], "ran out of time" in late["message"]) == ("unverified", True)
    wait_until(lambda: runs(pid, "python"))
    waiting = descendants(pid)
    server.process.terminate()
    wait_until(lambda: not any(map(is_alive, waiting)))


def test_algebra_takes_its_own_fields_alone_and_names_a_bad_one(server: Server) -> None:
    for given, named in (({"variabel": "y"}, "variabel"), ({"result": 1}, "result: invalid type")):
        reply = tool(server, "cas_check", **IDENTITY | given)
        assert reply["error"] and named in reply["message"]
