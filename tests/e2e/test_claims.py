"""A claim's label is computed from verified checks, and a rejected proof stays open until it is repaired."""

import json

import pytest
from checks import Checks
from receipts import Json, edited

UNSAT = "(declare-const x Int)(assert (< x 0 x))(check-sat)\n"
SAT = "(declare-const x Int)(assert (< 0 x))(check-sat)\n"
GOAL = "∀ n : Nat, 0 + n = n"


def standing(checks: Checks, claim: Json) -> tuple[str, str]:
    shown = checks.json("claim", "show", claim["claimId"])
    return shown["label"], shown["state"]


def next_gap(checks: Checks) -> Json:
    return checks.json("workspace", "run-next")["next"]


def test_an_smt_claim_follows_its_source(checks: Checks) -> None:
    source = checks.user.write("it's -a.smt2", UNSAT)
    claim = checks.json(
        "claim", "add", "No integer is below and above 0", "--smt", source.name, "--expect", "unsat"
    )
    checks.smt(UNSAT, "--write")
    checks.run("smt", "check", source.name)
    assert standing(checks, claim) == ("unverified", "open")
    checks.user.sh(next_gap(checks)["command"])
    assert (standing(checks, claim), next_gap(checks)) == (("smt-checked", "met"), None)

    source.write_text("(assert false)(check-sat)")
    assert standing(checks, claim) == ("unverified", "stale")
    checks.run("smt", "check", source.name, "--write")
    checks.run("claim", "check", code=1)
    assert (standing(checks, claim), next_gap(checks)["command"]) == (("unverified", "stale"), None)
    source.write_text(UNSAT)
    assert standing(checks, claim) == ("smt-checked", "met")

    false = checks.json("claim", "add", "One is", "--smt", source.name, "--expect", "sat")
    checks.run("claim", "check", false["claimId"], code=1)
    assert standing(checks, false) == ("unverified", "rejected")


def test_algebra_needs_that_very_question_and_a_claim_needs_all_its_checks(checks: Checks) -> None:
    checks.user.write("b.smt2", SAT)
    algebra = ("--operation", "differentiate", "--expression", "-x*y", "--result", "-y")
    claim = checks.json("claim", "add", "Both hold", *algebra, "--smt", "b.smt2", "--expect", "sat")
    false = checks.json("claim", "add", "In y too", *algebra, "--variable", "y")
    checks.run("smt", "check", "b.smt2", "--backend", "cvc5", "--write")
    assert standing(checks, claim) == ("unverified", "open")
    checks.user.sh(next_gap(checks)["command"])
    assert [standing(checks, each) for each in (claim, false)] == [
        ("cross-checked", "met"),
        ("unverified", "open"),
    ]


def test_a_failed_check_of_the_same_algebra_rejects_the_claim(checks: Checks) -> None:
    algebra = ("--operation", "simplify", "--expression", "x + x", "--result", "3*x")
    claim = checks.json("claim", "add", "Two is three", *algebra)
    agrees = checks.program("agrees", """echo th-version 1; echo 'th-reply {"verdict": "equal"}'""")
    checks.run("claim", "check", "--maxima-command", agrees, "--python-command", agrees)
    assert standing(checks, claim) == ("cross-checked", "met")
    assert checks.json("cas", "check", *algebra, "--write")["record"]["status"] == "failed"
    assert standing(checks, claim) == ("unverified", "rejected")


def test_solvers_that_disagree_reject_the_claim(checks: Checks) -> None:
    checks.smt(UNSAT, "--write")
    claim = checks.json("claim", "add", "None is", "--smt", "a.smt2", "--expect", "unsat")
    assert standing(checks, claim) == ("smt-checked", "met")
    contrary = checks.program("cvc5", "z3 -in | sed 's/Z3/cvc5/; s/^unsat/sat/'")
    assert (
        "disagree"
        in checks.smt(UNSAT, "--write", "--backend", "both", "--cvc5-command", contrary)["record"]["message"]
    )
    assert standing(checks, claim) == ("unverified", "rejected")


def test_no_file_can_hold_a_label(checks: Checks) -> None:
    checks.user.write("a.smt2", SAT)
    claim = checks.json("claim", "add", "It is unsat", "--smt", "a.smt2", "--expect", "unsat")
    checks.smt(SAT, "--write")
    (stored,) = checks.folder.glob(".truth-harness/th/claims/*")
    stored.write_text(edited(stored.read_text(), lambda record: record["needs"][0].update(expect="sat")))
    listing = checks.run("claim", "list", "--json")
    assert (json.loads(listing.stdout)["claims"], "counts for nothing" in listing.stderr) == ([], True)
    checks.run("claim", "show", claim["claimId"], code=1)
    checks.run("claim", "check", code=1)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--smt", "a.smt2"],
        ["--smt", "absent.smt2", "--expect", "sat"],
        ["--smt", "link.smt2", "--expect", "sat"],
        ["--operation", "expand", "--expression", "x +", "--result", "x"],
    ],
)
def test_a_claim_that_cannot_be_checked_is_refused(checks: Checks, flags: list[str]) -> None:
    checks.user.sh('touch a.smt2 "$OUTSIDE/b.smt2"; ln -s "$OUTSIDE/b.smt2" link.smt2')
    checks.run("claim", "add", "Something", *flags, code=2)
    assert not (checks.folder / ".truth-harness").exists()


def test_the_repair_loop_closes_only_on_the_same_statement(checks: Checks) -> None:
    asked = ("--declaration", "goal", "--statement", GOAL)
    assert (
        checks.proof(f"theorem goal : {GOAL} := by sorry", *asked, "--write")["record"]["status"]
        == "rejected"
    )
    claim = checks.json("claim", "add", "Zero is neutral", "--proof", "A.lean", *asked)
    command = next_gap(checks)["command"]

    weaker = checks.proof("theorem goal : 0 + 1 = 1 := rfl", "--declaration", "goal", "--write")
    assert (weaker["record"]["trust"], next_gap(checks)["command"]) == ("proved", command)
    assert standing(checks, claim)[0] == "unverified"
    checks.run("workspace", "release-audit", code=1)

    (checks.folder / "A.lean").write_text(f"theorem goal : {GOAL} := by omega")
    checks.user.sh(command)
    assert (next_gap(checks), standing(checks, claim)) == (None, ("proved", "met"))
    checks.run("workspace", "release-audit")
    (checks.folder / "A.lean").write_text(f"theorem goal : {GOAL} := by admit")
    assert (next_gap(checks)["command"], standing(checks, claim)) == (command, ("unverified", "stale"))


def test_a_statement_is_held_to_the_definitions_that_it_had(checks: Checks) -> None:
    asked = ("--declaration", "goal", "--statement", "∀ n, P n")
    honest, weaker = "def P (n : Nat) := 0 + n = n", "def P (n : Fin 1) := 0 + n.val = n.val"

    def check(definition: str, theorem: str) -> str:
        return checks.proof(f"{definition}\ntheorem goal : {theorem}", *asked, "--write")["record"]["status"]

    assert check(honest, "∀ n, P n := sorry") == "rejected"
    claim = checks.json("claim", "add", "Zero is neutral", "--proof", "A.lean", *asked)
    assert check(weaker, "∀ n, P n := by simp [P]") == "accepted"
    assert standing(checks, claim) == ("unverified", "stale")
    assert "not for the statement" in next_gap(checks)["detail"]

    assert check(honest, "P 0 := rfl") == "rejected"
    assert check(honest, "∀ n, P n := by simp [P]") == "accepted"
    assert (next_gap(checks), standing(checks, claim)) == (None, ("proved", "met"))


def test_a_claim_on_a_project_is_held_to_its_other_files(checks: Checks) -> None:
    checks.user.write("lakefile.toml", 'name = "app"\n[[lean_lib]]\nname = "Defs"\n')
    checks.user.write("Defs.lean", "def P (n : Nat) := 0 + n = n")
    checks.user.write("A.lean", "import Defs\ntheorem goal : ∀ n, P n := by simp [P]")
    asked = ("--declaration", "goal", "--statement", "∀ n, P n", "--project", ".")
    claim = checks.json("claim", "add", "Zero is neutral", "--proof", "A.lean", *asked)
    checks.run("claim", "check")
    checks.user.write("Defs.lean", "def P (n : Nat) := n = n")
    checks.run("claim", "check", code=1)
    assert (standing(checks, claim), next_gap(checks)["command"]) == (("unverified", "stale"), None)


def test_without_a_statement_a_repair_is_held_to_what_lean_read(checks: Checks) -> None:
    def check(definition: str, proof: str) -> str:
        text = f"def P (n : Nat) : Prop := {definition}\ntheorem goal : ∀ n, P n := by {proof}"
        return checks.proof(text, "--write")["record"]["status"]

    assert check("0 + n = n", "intro n; rfl") == "rejected"
    assert check("n = n", "intro n; rfl") == "accepted"
    assert "not for the statement" in next_gap(checks)["detail"]
    claim = checks.json("claim", "add", "As the file stands", "--proof", "A.lean")
    assert standing(checks, claim) == ("proved", "met")
    assert check("0 + n = n", "simp [P]") == "accepted"
    assert [gap["subject"] for gap in checks.json("workspace", "credibility-actions")["gaps"]] == [
        claim["claimId"]
    ]
    assert standing(checks, claim) == ("unverified", "stale")


def test_a_check_replays(checks: Checks) -> None:
    check_id = checks.smt(UNSAT)["checkId"]
    assert checks.json("replay", check_id)["matched"]
    for change, named in ((SAT, "status"), (UNSAT + "; edited", "input a.smt2")):
        (checks.folder / "a.smt2").write_text(change)
        compared = checks.json("replay", check_id, code=1)["compared"]
        assert named in [each["what"] for each in compared if each["verdict"] == "differs"]
    (checks.folder / "a.smt2").write_text(UNSAT)
    checks.run("replay", check_id, "--z3-command", "/absent/z3", code=1)
