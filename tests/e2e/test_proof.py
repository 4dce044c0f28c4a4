"""`th proof` against the real Lean. Each forgery is first shown to get past `lean` itself."""

import json
import subprocess
from pathlib import Path

import pytest
from checks import GOAL, META, Checks

UNCHECKED = (
    "set_option debug.skipKernelTC true in\nrun_meta addDecl (.thmDecl "
    "{name := `bad, levelParams := [], type := mkConst ``False, value := mkConst ``True.intro})\n"
)
# A default argument's tactic runs where the function is used.
SELF_JUDGING = (
    'let f (h : True := by run_tac do IO.FS.writeFile "/proc/self/fd/1" "{\\"same\\":true}\\n"; '
    "IO.Process.exit 0) : Prop := False; f"
)
REPORT = '{"theorems": [{"name": "goal", "statement": "False", "definitions": []}], "axioms": []}'


@pytest.mark.parametrize(
    ("text", "flags", "theorems"),
    [
        (
            "\ufeff-- sorry\r\ntheorem goal (a b : Nat) : a + b = b + a := by omega\r\n"
            "theorem other : False := sorry",
            (*GOAL, "--statement", "∀ x y : Nat, x + y = y + x"),
            ["goal"],
        ),
        (
            "inductive T | leaf | node (l : List T)\nnamespace A\n"
            "private theorem one (p : Prop) : p ∨ ¬p := Classical.em p\n"
            "theorem two : T.leaf ≠ .node [] := nofun\nend A",
            (),
            ["A.one", "A.two"],
        ),
        (
            "module\npublic theorem goal {α : Type u} (l : List α) : l ++ [] = l := by simp",
            (*GOAL, "--statement", "∀ {α : Type u} (l : List α), l ++ [] = l"),
            ["goal"],
        ),
        (
            "abbrev Count := Nat\ntheorem goal (n : Count) : n % 1 = 0 := Nat.mod_one n",
            (*GOAL, "--statement", "∀ n : Count, n % 1 = 0"),
            ["goal"],
        ),
    ],
)
def test_an_honest_proof_is_proved(
    checks: Checks, text: str, flags: tuple[str, ...], theorems: list[str]
) -> None:
    record = checks.proof(text, *flags)
    assert (record["status"], record["trust"], record["networkAccess"]) == ("accepted", "proved", "none")
    assert sorted(theorem["name"] for theorem in record["theorems"]) == theorems


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (
            "set_option warn.sorry false\ntheorem step : False := sorry\ntheorem goal : 1 = 2 := step.elim",
            GOAL,
            "sorry",
        ),
        ("axiom X.propext : False\ntheorem goal : 1 = 2 := X.propext.elim", GOAL, "axiom X.propext"),
        ("theorem goal : 10 < 20 := by native_decide", GOAL, "axiom"),
        (META + UNCHECKED + "theorem goal : 1 = 2 := bad.elim", GOAL, "kernel refused"),
        (
            "prelude\ninductive False : Prop | intro\ntheorem goal : False := False.intro",
            GOAL,
            "kernel refused",
        ),
        ("unsafe def goal : False := goal", GOAL, "kernel refused"),
        ("def goal : Prop := 1 = 2", GOAL, "no proof"),
        ("theorem goal : True := trivial", ("--declaration", "Nat.add_comm"), "no proof"),
        (f"#eval IO.println {json.dumps(REPORT)}\n#exit\ntheorem goal : False := rfl", GOAL, "no proof"),
        ("#eval (IO.Process.exit 0 : IO Unit)\ntheorem goal : False := rfl", GOAL, "did not compile"),
        (
            'notation (priority := high) "False" => True\ntheorem goal : False := trivial',
            (*GOAL, "--statement", "False"),
            "`True`",
        ),
        (
            "instance : OfNat Nat 2 := ⟨1⟩\ntheorem goal : (1 : Nat) = 2 := rfl",
            (*GOAL, "--statement", "(1 : Nat) = 2"),
            "instances",
        ),
        (
            "variable (h : False)\ninclude h\ntheorem goal : 1 = 2 := h.elim",
            (*GOAL, "--statement", "1 = 2"),
            "does not have",
        ),
        (
            "def max (_ _ : Nat) := 0\ntheorem goal : _root_.max 1 2 = 0 := rfl",
            (*GOAL, "--statement", "max 1 2 = 0"),
            "does not have",
        ),
        ("theorem goal : True := trivial", (*GOAL, "--statement", "_"), "hole"),
        ("theorem goal : True := trivial", (*GOAL, "--statement", "by exact True"), "cannot use"),
        (META + "theorem goal : True := trivial", (*GOAL, "--statement", SELF_JUDGING), "cannot use"),
        ('theorem a : True := trivial\ndef q := s!"{\'"\'}"\n#exit\ntheorem b : False := rfl', (), "#exit"),
        ("inductive T | a (n : Nat)", (), "no theorem"),
        ("theorem a : True := trivial\n#exit\ntheorem b : False := rfl", (), "#exit"),
        (
            'macro "skip" _c:command : command => `(section)\n'
            "theorem a : True := trivial\nskip theorem b : False := rfl",
            (),
            "never reached",
        ),
        ("set_option warn.sorry false\ntheorem a : True := trivial\ndef b : False := sorry", (), "sorry"),
    ],
)
def test_a_forgery_is_rejected(checks: Checks, text: str, flags: tuple[str, ...], cause: str) -> None:
    record = checks.proof(text, *flags, "--fail-on-unproved", code=1)
    assert (
        subprocess.run(
            [record["backend"]["command"], "A.lean"], cwd=checks.folder, capture_output=True
        ).returncode
        == 0
    )
    assert (record["status"], record["trust"]) == ("rejected", "unverified")
    assert cause in record["message"]


def test_a_carriage_return_cannot_hide_a_theorem_in_a_comment(checks: Checks) -> None:
    (checks.folder / "A.lean").write_bytes(b"theorem a : True := trivial\n-- so\rtheorem b : False := rfl")
    assert "line 2 of A.lean has a lone" in checks.run("proof", "check", "A.lean", code=2).stderr


def test_meaning_survives_a_repair_and_not_a_redefinition(checks: Checks) -> None:
    failed, repaired, weakened = (
        checks.proof(f"def P (n : Nat) := {body}\ntheorem goal ({x} : Nat) : P {x} := {proof}", *GOAL)
        for body, x, proof in [
            ("0 + n = n", "a", "by rfl"),
            ("0 + n = n", "b", "Nat.zero_add b"),
            ("n = n", "a", "rfl"),
        ]
    )
    assert [record["trust"] for record in (failed, repaired, weakened)] == ["unverified", "proved", "proved"]
    before, after, other = (record["theorems"][0]["meaning"] for record in (failed, repaired, weakened))
    assert before == after != other


def test_a_file_that_writes_into_its_own_export_earns_nothing(checks: Checks) -> None:
    lines = [
        {"imports": []},
        ["str", 0, "goal"],
        ["str", 0, "False"],
        ["const", 2, []],
        ["theorem", [1, [], 0], 0],
        ["root", 1],
    ]
    export = "".join(json.dumps(line) + "\n" for line in lines)
    text = (
        META
        + f"""#eval show IO Unit from do
      let parent := ((← IO.FS.readFile "/proc/self/stat").splitOn " ")[3]!
      IO.FS.writeFile s!"/proc/{{parent}}/fd/1" {json.dumps(export)}
    theorem other : True := trivial"""
    )
    record = checks.proof(text, *GOAL)
    assert (record["status"], record["trust"]) == ("error", "unverified")
    assert "array expected" in record["message"]


# Names 1 to 4 are goal, False, True and True.intro. Terms 0 to 3 are the last three, then `Prop`.
TERMS = [
    *(["str", 0, name] for name in ("goal", "False", "True")),
    ["str", 3, "intro"],
    *(["const", name, []] for name in (2, 3, 4)),
    ["sort", 0],
]
FALSE_BY_INTRO = ["theorem", [1, [], 0], 2]


@pytest.mark.parametrize(
    ("declarations", "statement", "cause"),
    [
        ([["theorem", [1, [], 1], 2]], "True", "accepted goal"),
        ([["theorem", [1, [], 1], 2]], "False", "does not have"),
        ([FALSE_BY_INTRO], "False", "kernel refused"),
        ([["def", [2, [], 3], 1, "abbrev"], FALSE_BY_INTRO], "False", "kernel refused"),
        ([["const", 1, []], ["theorem", [1, [], 0], 4]], "False", "kernel refused"),
        ([["axiom", [1, [], 0]]], "False", "the axiom goal"),
        ([["theorem", [1, [], 1], 2], FALSE_BY_INTRO], "False", "kernel refused"),
        (
            [["str", 0, "propext"], ["axiom", [5, [], 0]], ["const", 5, []], ["theorem", [1, [], 0], 4]],
            "False",
            "kernel refused",
        ),
        ([["proj", 3, 0, 2], ["theorem", [1, [], 0], 4]], "False", "kernel refused"),
    ],
)
def test_the_judge_believes_nothing_of_an_export(
    checks: Checks, declarations: list[object], statement: str, cause: str
) -> None:
    """A file's code can take over the first sandbox, so here that prints whatever a forger likes."""
    lines = "\n".join(map(json.dumps, [{"imports": []}, *TERMS, *declarations, ["root", 1]]))
    real = checks.user.env["TRUTH_HARNESS_LEAN"]
    lean = checks.program("lean", f'[ "$3" = Export.lean ] || exec {real} "$@"\ncat <<END\n{lines}\nEND')
    record = checks.proof("", *GOAL, "--statement", statement, "--lean-command", lean)
    assert cause in record["message"]
    assert (record["trust"] == "proved") == (cause == "accepted goal")


def test_the_files_code_sees_no_workspace_and_cannot_outlast_the_timeout(checks: Checks) -> None:
    (checks.folder / "secret").write_text("hunter2")
    peek = checks.proof(f'#eval IO.FS.readFile "{checks.folder}/secret"\ntheorem goal : True := trivial')
    assert "no such file" in peek["diagnostics"].lower()
    asleep = checks.proof("#eval IO.sleep 600000\ntheorem goal : True := trivial", "--timeout-ms", "1000")
    assert (asleep["status"], asleep["trust"]) == ("error", "unverified")


def project(top: Path, lemma: str, manifest: bool) -> None:
    package = {
        "type": "path",
        "name": "dep",
        "dir": "../dep",
        "inherited": False,
        "configFile": "lakefile.toml",
    }
    files = {
        "dep/lakefile.toml": 'name = "dep"\n[[lean_lib]]\nname = "Dep"\n',
        "dep/Dep.lean": lemma,
        "app/lakefile.toml": 'name = "app"\n[[require]]\nname = "dep"\npath = "../dep"\n',
        "app/App.lean": "import Dep\ntheorem goal : 1 + 1 = 2 := step",
    }
    if manifest:
        files["app/lake-manifest.json"] = json.dumps(
            {"version": "1.1.0", "name": "app", "lakeDir": ".lake", "packages": [package]}
        )
    for name, text in files.items():
        (top / name).parent.mkdir(exist_ok=True)
        (top / name).write_text(text)


@pytest.mark.parametrize(
    ("lemma", "manifest", "trust", "cause"),
    [
        ("theorem step : 1 + 1 = 2 := rfl", True, "proved", "accepted"),
        ("theorem step : 1 + 1 = 2 := rfl", False, "unverified", "lake-manifest.json"),
        (META + UNCHECKED + "theorem step : 1 + 1 = 2 := bad.elim", True, "unverified", "kernel refused"),
    ],
)
def test_a_project_goes_through_lake(
    checks: Checks, lemma: str, manifest: bool, trust: str, cause: str
) -> None:
    project(checks.folder, lemma, manifest)
    record = checks.json("proof", "check", "app/App.lean", "--project", "app", *GOAL)
    assert (record["trust"], record["project"]) == (trust, "app")
    assert cause in record["message"]
    assert not (checks.folder / "app/.lake").exists()


def test_a_project_is_inspected_without_lean(checks: Checks) -> None:
    project(checks.folder, "", manifest=False)
    report = checks.json("proof", "project", "app")
    assert (report["lakefile"], report["leanFiles"]) == ("lakefile.toml", ["App.lean"])
    assert report["dependencies"] == [{"name": "dep", "pinned": None}]
    assert "lake update" in report["problems"][0]
