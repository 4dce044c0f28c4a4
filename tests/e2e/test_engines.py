"""`th engines`, and what every engine's sandbox has in common."""

import json
from pathlib import Path

import pytest
from checks import ENGINE_VARIABLES, Checks
from harness import CHECKOUT, User, ok


def test_each_engine_starts_and_being_available_earns_nothing(checks: Checks) -> None:
    broken = checks.program("cvc5", "echo 'no libcvc5' >&2; exit 127")
    report = checks.json("engines", "--cvc5-command", broken)
    statuses = {backend["backendId"]: backend["status"] for backend in report["backends"]}
    assert statuses == dict.fromkeys(["z3", "maxima", "sympy", "lean", "lake"], "available") | {
        "cvc5": "error",
        "sage": "missing",
    }
    assert "trust" not in json.dumps(report)
    assert [backend["backendId"] for backend in checks.json("smt", "backends")["backends"]] == ["z3", "cvc5"]


def test_verify_passes_and_stores_a_report_that_its_receipt_vouches_for(checks: Checks) -> None:
    reply = checks.json("engines", "verify", "--require-docker-core", "--require-lean", "--write")
    stored = json.loads(Path(reply["result"]["jsonPath"]).read_text())
    report = stored["report"]
    assert (stored["status"], report["requiredPassed"], report["requiredTotal"]) == ("passed", 4, 4)
    assert [case["trust"] for case in report["cases"]] == [
        "cross-checked",
        "smt-checked",
        "smt-checked",
        "proved",
        "none",
    ]
    receipts = list(checks.folder.glob(".truth-harness/th/receipts/*"))
    checks.run("verify", *map(str, receipts))
    assert f"{stored['runId']}.intoto.jsonl" in [receipt.name for receipt in receipts]


def test_verify_fails_for_a_required_engine_that_is_missing_broken_or_wrong(checks: Checks) -> None:
    programs = {
        "--z3-command": checks.program("z3", "z3 \"$@\" | sed 's/^unsat$/sat/'"),
        "--cvc5-command": checks.program("cvc5", "exit 127"),
        "--maxima-command": checks.program("maxima", "maxima-sage \"$@\" | sed 's/undecided/equal/'"),
        "--lean-command": "/absent/lean",
    }
    flags = [word for pair in programs.items() for word in pair]
    report = checks.json("engines", "verify", "--require-all-engines", *flags, code=1)
    assert [case["status"] for case in report["cases"]] == [
        "failed",
        "failed",
        "failed",
        "missing",
        "missing",
    ]
    assert {case["trust"] for case in report["cases"]} == {"none"}
    assert (report["status"], report["evidenceMinted"]) == ("failed", 0)


def test_a_report_with_no_attested_run_does_not_say_none(checks: Checks) -> None:
    absent = [
        word for name in ("z3", "cvc5", "maxima", "lean") for word in (f"--{name}-command", "/absent/x")
    ]
    reply = checks.json("engines", "verify", "--write", *absent)
    assert (reply["written"], reply["report"]["networkAccess"]) == (False, "unknown")
    assert not list(checks.folder.glob(".truth-harness/engine-runs/*"))


def test_an_engine_sees_neither_the_workspace_nor_the_callers_variables(user: User) -> None:
    checks = Checks(user)
    secret = user.write("secret", "hunter2")
    user.env["TOKEN"] = "hunter2"
    spy = checks.program("z3", f'echo "[$(cat {secret})$TOKEN$(ls {user.outside})]" >&2')
    (user.outside / "neighbour").touch()
    assert "[hunter2hunter2neighbour" in user.call(spy).stderr
    assert "[z3]" in checks.smt("(check-sat)", "--z3-command", spy)["message"]


def test_an_engine_that_a_job_put_on_path_is_not_used(checks: Checks) -> None:
    checks.user.write("bin/z3", "#!/bin/sh\necho unsat\n").chmod(0o755)
    checks.user.env["PATH"] = f"{checks.folder}/bin:bin:{checks.user.env['PATH']}"
    record = checks.smt("(check-sat)")
    assert (record["status"], record["backend"]["command"]) == ("sat", "/usr/bin/z3")


def test_an_engine_that_never_stops_printing_is_stopped(checks: Checks) -> None:
    record = checks.smt("(check-sat)", "--z3-command", checks.program("z3", "exec cat /dev/zero"))
    assert record["trust"] == "unverified"
    assert record["message"].startswith("Z3 reached its max-output limit")


def test_the_manuals_examples_earn_their_labels(root: User) -> None:
    script = (CHECKOUT / "docs/engines.md").read_text().split("```sh\n")[1].split("```")[0]
    root.sh(f"mkdir docs; cp -r {CHECKOUT}/docs/examples docs")
    lines = root.sh(script, env=ENGINE_VARIABLES).splitlines()
    labels = [line for line in lines if line[:1].islower() and ":" not in line]
    assert labels == ["smt-checked (sat)", *["cross-checked (passed)"] * 2, "proved (accepted)", "passed"]
    ok(root.th("verify"))


@pytest.mark.sage
def test_sage(checks: Checks) -> None:
    del checks.user.env["TRUTH_HARNESS_SAGE"]
    report = checks.json("engines", "verify", "--require-all-engines")
    assert (report["status"], report["requiredPassed"]) == ("passed", 5)
    sage = ("--backend", "sage")
    assert (
        checks.cas("integrate", "x*cos(x) + 0.10", "x*sin(x) + cos(x) + x/10", *sage)["trust"]
        == "cross-checked"
    )
    assert checks.cas("simplify", "log(x*y)", "log(x) + log(y)", *sage)["opinions"]["sage"] == "undecided"
    assert checks.json("ask", "symbolic factor x^3 - 1", *sage)["opinions"] == {
        "sage": "equal",
        "sympy": "equal",
    }
