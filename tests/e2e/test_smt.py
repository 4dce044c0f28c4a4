"""`th smt check` against the real Z3 and cvc5."""

import base64
import hashlib
import json
from pathlib import Path

import pytest
from checks import Checks

X = "(set-logic QF_LIA)(declare-const x Int)"
SAT = f"{X}(assert (< 0 x 2))(check-sat)"
UNSAT = f"{X}(assert (< x x))(check-sat)"
HARD = "(set-logic QF_NIA)(declare-const a Int)(declare-const b Int)(declare-const c Int)" + (
    "(assert (and (> a 0) (> b 0) (> c 0) (= (+ (* a a a a a) (* b b b b b)) (* c c c c c))))(check-sat)"
)
solvers = pytest.mark.parametrize("backend", ["z3", "cvc5"])


@pytest.mark.parametrize("backend", ["z3", "cvc5", "both"])
def test_sat_earns_its_label_and_shows_the_model(checks: Checks, backend: str) -> None:
    record = checks.smt(SAT, "--backend", backend)
    assert (record["status"], record["trust"], record["networkAccess"]) == ("sat", "smt-checked", "none")
    assert " ".join(record["queries"][0]["model"].split()).count("x () Int 1") == 1
    assert record["source"] == {"path": "a.smt2", "sha256": hashlib.sha256(SAT.encode()).hexdigest()}
    assert len(record["engines"]) == len(record["runIds"]) == (2 if backend == "both" else 1)
    for engine in record["engines"]:
        assert engine["version"][0].isdigit()
        assert engine["sha256"] == hashlib.sha256(Path(engine["command"]).read_bytes()).hexdigest()


@solvers
@pytest.mark.parametrize(
    ("text", "answers"),
    [
        (UNSAT + "(get-model)(get-value (x))", ["unsat"]),
        ('(echo "unsat")(set-info :source |(check-sat)\nunsat|); (assert false)\n' + SAT, ["sat"]),
        (
            f"{X}(push 1)(assert (< x x))(check-sat)(pop 1)(check-sat)(assert false)(check-sat)",
            ["unsat", "sat", "unsat"],
        ),
        (f"{X}(declare-const p Bool)(assert (not p))(check-sat-assuming (p))(check-sat)", ["unsat", "sat"]),
        (UNSAT + "(reset)" + SAT, ["unsat", "sat"]),
        ('(set-option :print-success true)(set-option :regular-output-channel "stderr")' + SAT, ["sat"]),
        ("(set-option :global-negate true)" + SAT, ["sat"]),
        (
            "(set-option :solve-real-as-int true)(declare-const r Real)(assert (< 0.0 r 1.0))(check-sat)",
            ["sat"],
        ),
        (f"{X}(assert (> x 100))(check-sat-using (then add-bounds smt))", ["sat"]),
        ('(declare-const s String)(assert (= s "unsat"")(check-sat)"))(check-sat)', ["sat"]),
        ("\ufeff\r\n" + SAT.replace(")(", ") ; note\r\n\r\n("), ["sat"]),
    ],
)
def test_each_query_gets_its_own_true_answer(
    checks: Checks, backend: str, text: str, answers: list[str]
) -> None:
    record = checks.smt(text, "--backend", backend)
    assert [query["status"] for query in record["queries"]] == answers
    assert (record["status"], record["trust"]) == (answers[-1], "smt-checked")


@solvers
@pytest.mark.parametrize(
    "text",
    [
        f"{X}(assert (< y 0))(check-sat)",
        f"{X}(check-sat)(assert (< y 0))(check-sat)",
        f"{X}(pop 1)(check-sat)",
        "(set-info :status unsat)" + SAT,
        SAT + "(set-info :status unsat)",
        '(echo "sat")',
        "",
        SAT + "(exit)(assert false)(check-sat)",
        '(include "b.smt2")' + SAT,
        SAT + "(assert",
        "(assert (or true (! false :named true)))(assert true)(check-sat)",
        "(assert (let ((true false)) true))(check-sat)",
        '(assert (= (str.len "é") 1))(check-sat)',
        X + "; hidden\r(assert false)\n(check-sat)",
    ],
)
def test_a_doubt_about_any_query_voids_the_label(checks: Checks, backend: str, text: str) -> None:
    record = checks.smt(text, "--backend", backend, "--fail-on-unverified", code=1)
    assert (record["status"], record["trust"]) == ("error", "unverified")


@pytest.mark.parametrize(
    "text",
    [
        "(set-logic ALL)(declare-codatatype Loop ((step (next Loop))))"
        "(declare-const a Loop)(assert (= a (step a)))",
        "(set-logic ALL)(declare-const n Int)(declare-pool seeds Int (n))(assert (> n 0))",
        "(set-logic HO_ALL)(set-option :uf-lazy-ll true)(set-option :fmf-bound true)"
        "(define-fun add ((a Int) (b Int)) Int (+ a b))(declare-const s (Set Int))"
        "(assert (= (set.fold add 0 s) 7))",
    ],
)
def test_cvc5_gets_its_own_commands_and_options(checks: Checks, text: str) -> None:
    record = checks.smt(text + "(check-sat)", "--backend", "cvc5")
    assert (record["status"], record["trust"], record.get("warnings", [])) == ("sat", "smt-checked", [])


@pytest.mark.parametrize("option", ["uf-lazy-ll", "strings-exp", "fmf-bound", "mbqi", "smt.mbqi"])
def test_one_solvers_option_does_not_trouble_the_other(checks: Checks, option: str) -> None:
    setting = f"(set-option :{option}\ntrue)"
    record = checks.smt(setting + SAT + setting, "--backend", "both")
    assert (record["status"], record["trust"]) == ("sat", "smt-checked")


@pytest.mark.parametrize(
    ("backend", "text", "cause"),
    [
        ("z3", f"(set-option :strings-exp true)\n{X}(assert (< y 0))(check-sat)", "line 2"),
        ("z3", "(set-option :smt.mbqi 7)" + SAT, "Z3 said"),
        ("both", "(set-option :strings-exp 7)" + SAT, "cvc5 said"),
    ],
)
def test_an_option_excuses_no_error(checks: Checks, backend: str, text: str, cause: str) -> None:
    record = checks.smt(text, "--backend", backend)
    assert (record["status"], record["trust"]) == ("error", "unverified")
    assert cause in record["message"]


def test_a_selector_with_a_theorys_name_is_warned_of(checks: Checks) -> None:
    record = checks.smt("(set-logic ALL)(declare-codatatype S ((c (+ Int))))(check-sat)", "--backend", "cvc5")
    assert record["warnings"] == ["line 1: the file gives `+` a meaning of its own"]


def test_a_file_without_a_query_is_told_to_add_one(checks: Checks) -> None:
    assert "add `(check-sat)`" in checks.smt(X)["message"]


def test_every_query_must_meet_expect(checks: Checks) -> None:
    assert checks.smt(UNSAT, "--expect", "unsat")["trust"] == "smt-checked"
    mixed = f"{X}(check-sat)(assert false)(check-sat)"
    assert checks.smt(mixed, "--expect", "unsat", code=1)["trust"] == "unverified"


def test_a_timeout_and_unknown_earn_nothing(checks: Checks) -> None:
    timed_out = checks.smt(HARD, "--timeout-ms", "300")
    assert (timed_out["status"], timed_out["trust"]) == ("unknown", "unverified")
    assert "--timeout-ms" in timed_out["message"]
    gave_up = checks.smt("(set-option :rlimit 1000)" + HARD)
    assert (gave_up["status"], gave_up["trust"]) == ("unknown", "unverified")


def test_one_solver_cannot_stand_in_for_both(checks: Checks) -> None:
    wrapper = checks.program("cvc5", "exec z3 -in")
    record = checks.smt(SAT, "--backend", "both", "--cvc5-command", wrapper)
    assert (record["status"], record["trust"]) == ("solver-unavailable", "unverified")


def test_the_receipt_verifies_and_an_edited_label_does_not(checks: Checks) -> None:
    reply = checks.smt(f"{X}(assert (< y 0))(check-sat)", "--write")
    assert (reply["written"], reply["record"]["trust"]) == (True, "unverified")
    receipt = Path(reply["receiptPath"])
    checks.run("verify", "--require-sandbox", str(receipt))
    envelope = json.loads(receipt.read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b'"unverified"', b'"smt-checked"')
    receipt.write_text(json.dumps({**envelope, "payload": base64.b64encode(payload).decode()}))
    checks.run("verify", str(receipt), code=1)


def test_what_a_file_says_cannot_drive_the_terminal(checks: Checks) -> None:
    (checks.folder / "a.smt2").write_text("(declare-const |\x1b[2J| Int)(assert (> |\x1b[2J| 0))(check-sat)")
    shown = checks.run("smt", "check", "a.smt2").stdout
    assert "[2J" in shown
    assert "\x1b" not in shown


def test_a_file_that_cannot_be_read_is_bad_input(checks: Checks) -> None:
    (checks.folder / "wide.smt2").write_text(SAT, encoding="utf-16")
    assert "UTF-16" in checks.run("smt", "check", "wide.smt2", code=2).stderr
    assert "absent.smt2" in checks.run("smt", "check", "absent.smt2", code=2).stderr
