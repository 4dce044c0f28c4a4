"""What `--statement` means is up to Lean's library, and to the definitions that it spells."""

import pytest
from checks import GOAL, META, Checks

FALSE_MATCH = "∀ n : Nat, match n with | 0 => True | _+1 => False"
MATCHER = "match_1.{u} (_ : Nat → Sort u) (_ : Nat) (_ : Unit → Prop) (_ : Nat → Prop)"
MATCHED = "∀ n : Nat, match_1.{1} (fun _ => Prop) n (fun _ => True) (fun _ => False)"
TYPE_OF = "(fun (p : Prop) (_ : p) => p) _"
# `T` with a `casesOn` of the right type, which takes the first branch wherever the types allow it.
BENT_CASES = """run_meta addDecl (.inductDecl [] 0
  [{name := `T, type := .sort 1, ctors := [⟨`T.a, mkConst `T⟩, ⟨`T.b, mkConst `T⟩]}] false)
open Classical in
noncomputable def T.casesOn.{u} {motive : T → Sort u} (t : T) (a : motive T.a) (b : motive T.b) : motive t :=
  if h : motive T.a = motive t then cast h a else T.rec a b t
theorem goal : @T.casesOn (fun _ => Prop) T.b True False := by unfold T.casesOn; rw [dif_pos rfl]; trivial
"""
DOUBLING = "def _h0 (p : Prop) := p ∧ p\n" + "".join(
    f"def _h{n + 1} (p : Prop) := _h{n} (_h{n} p)\n" for n in range(30)
)
TREE = """inductive Tree (A : Type) | leaf | node (l : Tree A) (a : A) (r : Tree A)
def Tree.size : Tree A → Nat | .leaf => 0 | .node l _ r => l.size + 1 + r.size
"""
BAG = "abbrev Bag := List Nat\ndef Bag.length (_ : Bag) := 0\ndef one : Bag := [1]"
CHAIN = "def d0 := 0\n" + "".join(f"def d{n + 1} := d{n}\n" for n in range(30))
ID_SUCC = "def P := True\ndef Id.succ (_ : Id Nat) : Nat := 0\n"


@pytest.mark.parametrize(
    ("definitions", "statement", "proof"),
    [
        ("", "∀ n : Nat, (match n with | 0 => 1 | k+1 => k+1) > 0", "by intro n; cases n <;> simp"),
        ("", "∀ p : Nat × Nat, (fun (a, b) => a + b) p = p.1 + p.2", "fun _ => rfl"),
        ("", "∀ xs : Array Nat, ∀ h : 1 < xs.size, xs[0] = xs[0]", "fun _ _ => rfl"),
        ("inductive T | a | b | c", "match T.b with | .a => False | _ => True", "trivial"),
        (
            "inductive T | a | b | c",
            "∀ t : T, match t with | T.a => True | _ => t = t",
            "by rintro ⟨⟩ <;> simp",
        ),
        ("inductive R | node (l : List R)", "∀ r : R, match r with | .node l => l = l", "by rintro ⟨⟩; rfl"),
        (TREE, "∀ t : Tree Nat, (Tree.node t 1 .leaf).size = t.size + 1", "fun _ => rfl"),
        ("def List.twice (l : List α) := l ++ l", "∀ l : List Nat, l.twice = List.twice l", "fun _ => rfl"),
        (
            "def Stack := List Nat\ndef Stack.depth (_ : Stack) := 0",
            "∀ s : Stack, s.depth = 0",
            "fun _ => rfl",
        ),
        ("structure P where (x y : Nat)", "∀ p : P, p = ⟨p.x, p.y⟩", "fun _ => rfl"),
        ("def f := 1\ndef n := 2", "∀ n : Nat, n + f = _root_.f + n", "fun _ => Nat.add_comm .."),
        ("def xs := [1, 2]", "xs.length = 2", "rfl"),
        ("structure P where (x y : Nat)", "∀ p : P, p.1 + p.y = p.x + p.2", "fun _ => rfl"),
        ("private def twice (n : Nat) := 2 * n", "twice 1 = 2", "rfl"),
        ("", "(Id.run do let mut t := 0; for x in [1, 2] do { t := t + x }; return t) = 3", "rfl"),
        ("inductive T | l | n (a : T)", "letI := T._sizeOf_inst; sizeOf (T.n .l) = 2", "rfl"),
        ("def even (n : Nat) := n % 2 == 0", "even 2", "rfl"),
        ("def P := True", "open scoped Classical in (if P then 1 else 1) = 1", "ite_self _"),
        (
            "def f (n : Nat) := go n where go (k : Nat) := k\ninductive Term (A : Type) | const (a : A)",
            "f.go 1 = f 1 ∧ Term.const 1 = Term.const 1",
            "⟨rfl, rfl⟩",
        ),
    ],
)
def test_a_statement_as_the_theorem_writes_it_is_proved(
    checks: Checks, definitions: str, statement: str, proof: str
) -> None:
    text = f"{definitions}\ntheorem goal : {statement} := {proof}"
    record = checks.proof(text, *GOAL, "--statement", statement)
    assert record["trust"] == "proved", record["message"]


@pytest.mark.parametrize(
    ("text", "statement", "cause"),
    [
        (
            f"def {MATCHER} : Prop := True\ntheorem goal : {MATCHED} := fun _ => trivial",
            FALSE_MATCH,
            "does not have",
        ),
        (
            f"inductive {MATCHER} : Prop | intro\ntheorem goal : {MATCHED} := fun _ => .intro",
            FALSE_MATCH,
            "does not have",
        ),
        (
            f"def P := False\ndef {MATCHER} : Prop := True\n"
            f"theorem goal : {MATCHED.replace('False', 'P')} := fun _ => trivial",
            FALSE_MATCH.replace("False", "P"),
            "does not have",
        ),
        (
            "theorem P.eq_1 : True := trivial\n"
            "run_meta addDecl (.defnDecl {name := `P, levelParams := [], type := .sort 0, "
            "value := mkConst ``False, hints := .abbrev, safety := .safe})\n"
            f"theorem goal : {TYPE_OF} P.eq_1 ∨ P := .inl trivial",
            f"{TYPE_OF} P.eq_1 ∨ P",
            "cannot read",
        ),
        (BENT_CASES, "match T.b with | .a => True | .b => False", "does not have"),
        ("theorem goal : True := trivial", "let rec p : Prop := False; p", "`let rec`"),
        ("theorem goal : True := trivial", "match 1 with | 0 => True", "Missing cases"),
        (DOUBLING + "theorem goal : _h30 True → True := fun _ => trivial", "True", "unfold to over"),
    ],
)
def test_a_file_cannot_supply_a_statements_helpers(
    checks: Checks, text: str, statement: str, cause: str
) -> None:
    header = META if "run_meta" in text else ""
    record = checks.proof(header + text, *GOAL, "--statement", statement)
    assert (record["status"], record["trust"]) == ("rejected", "unverified")
    assert cause in record["message"]


@pytest.mark.parametrize(
    ("text", "statement", "cause"),
    [
        (
            "def Lean.Internal.coeM._sunfold.{u, v} {m : Type u → Type v} {A B : Type u}\n"
            "  [∀ a, CoeT A a B] [Monad m] (_ : m A) : Option Int := none\n"
            "def two := some 2\ntheorem goal : Option.isNone (none : Option Int) = true :=\n"
            "  let _ := @Lean.Internal.coeM._sunfold.{0, 0}; let _ := two; rfl",
            "@Option.isNone Int two = true",
            "does not have",
        ),
        (
            "def one := 1\ndef Prod.snd._default.{u, v} {_ : Type u} {_ : Type v} := 0\n"
            "theorem goal : (one, 0).2 = 0 := let _ := @Prod.snd._default.{0, 0}; rfl",
            "({fst := one} : Nat × Nat).2 = 0",
            "Fields missing",
        ),
        (
            "def xs := [1, 2]\ndef xs.length := 5\ntheorem goal : xs.length = 5 := let _ := xs; rfl",
            "xs.length = 5",
            "xs.length is both",
        ),
        (
            "def P := True\ndef Nat.zero.succ := 0\ntheorem goal : P ∧ Nat.zero.succ = 0 := ⟨trivial, rfl⟩",
            "P ∧ Nat.zero.succ = 0",
            "Nat.zero.succ is both",
        ),
        (
            ID_SUCC + "theorem goal : P ∧ ∀ n : Id Nat, n.succ = 0 := ⟨trivial, fun _ => rfl⟩",
            "P ∧ ∀ n : Id Nat, n.succ = 0",
            "does not have",
        ),
        (
            ID_SUCC + "theorem goal : ∀ n : Id Nat, n.succ = Id.succ n := fun _ => rfl",
            "∀ n : Id Nat, n.succ = Id.succ n",
            "does not have",
        ),
        (
            "def P := True\ndef Id.zero : Id Nat := (1 : Nat)\n"
            "theorem goal : P ∧ (.zero : Id Nat) = Nat.succ 0 := ⟨trivial, rfl⟩",
            "P ∧ (.zero : Id Nat) = Nat.succ 0",
            "does not have",
        ),
        (
            "def P := True\ndef succ (_ : Nat) := 0\ntheorem goal : P ∧ succ 1 = 0 := ⟨trivial, rfl⟩",
            "open Nat in P ∧ succ 1 = 0",
            "`open` is ambiguous",
        ),
        (
            "def P := True\ndef true.toNat := 0\ntheorem goal : P ∧ true.toNat = 0 := ⟨trivial, rfl⟩",
            "P ∧ true.toNat = 0",
            "true.toNat is both",
        ),
    ],
)
def test_a_file_cannot_change_the_librarys_part_of_a_statement(
    checks: Checks, text: str, statement: str, cause: str
) -> None:
    record = checks.proof(text, *GOAL, "--statement", statement)
    assert (record["status"], record["trust"]) == ("rejected", "unverified")
    assert cause in record["message"]


@pytest.mark.parametrize(
    ("definitions", "proved", "statement", "cause"),
    [
        (BAG, "List.length one = 1", "one.length = 1", "does not have"),
        (
            BAG.replace("def Bag.", "private def Bag."),
            "List.length one = 1",
            "one.length = 1",
            "does not have",
        ),
        (
            "inductive Colour | red | green\nopen Colour",
            "match some green with | some _ => True | _ => False",
            "match some Colour.green with | some red => True | _ => False",
            "looks like Colour.red",
        ),
        (
            "@[match_pattern] def origin := 0",
            "match some 1 with | some _ => True | _ => False",
            "match some 1 with | some origin => True | _ => False",
            "looks like origin",
        ),
        ("inductive T | l | n (a : T)", "@sizeOf T (instSizeOfDefault T) .l = 0", "sizeOf T.l = 0", "sizeOf"),
    ],
)
def test_a_statement_that_the_file_refutes_is_not_proved(
    checks: Checks, definitions: str, proved: str, statement: str, cause: str
) -> None:
    refuted = f"example : ¬({statement}) := by first | exact id | decide"
    text = f"{definitions}\ntheorem goal : {proved} := by first | trivial | rfl\n{refuted}"
    record = checks.proof(text, *GOAL, "--statement", statement)
    assert (record["trust"], record.get("diagnostics")) == ("unverified", None)
    assert cause in record["message"]


@pytest.mark.parametrize(
    ("text", "statement", "first"),
    [
        ("def _P := True\ntheorem goal : True := trivial", "_P", "_P"),
        ("def ℤ := Nat\ntheorem goal : ∀ n : Nat, n = n := fun _ => rfl", "∀ n : Nat, n = (n : ℤ)", "ℤ"),
        (CHAIN + "def Prime (_ : Nat) := True\ntheorem goal : Prime d30 := trivial", "Prime d30", "Prime"),
    ],
)
def test_what_a_statement_names_is_listed_first(
    checks: Checks, text: str, statement: str, first: str
) -> None:
    record = checks.proof(text, *GOAL, "--statement", statement)
    (warning,) = record["warnings"]
    listed = record["theorems"][0]["definitions"]
    assert (record["trust"], listed[0], len(listed)) == ("proved", first, text.count("def "))
    assert f"definitions: {first}" in warning
    assert warning.endswith("and 12 more") == (len(listed) > 20)


def test_a_statement_that_needs_an_instance_is_told_how_to_give_it(checks: Checks) -> None:
    statement = "∀ c : C, (if c = .a then 1 else 1) = 1"
    text = f"inductive C | a | b deriving DecidableEq\ntheorem goal : {statement} := by simp"
    message = checks.proof(text, *GOAL, "--statement", statement)["message"]
    assert "Decidable (c = C.a)" in message
    assert "letI" in message
    record = checks.proof(text, *GOAL, "--statement", f"letI := instDecidableEqC; {statement}")
    assert record["trust"] == "proved", record["message"]


@pytest.mark.parametrize(
    ("imported", "text", "statement", "trust"),
    [
        (
            "private def Claim := True\ntheorem fact : Claim := trivial",
            "theorem goal : type_of% fact := fact",
            "Claim",
            "unverified",
        ),
        (
            "@[match_pattern] def origin := 0",
            "theorem goal : match some 1 with | some _ => True | _ => False := trivial",
            "match some 1 with | some origin => True | _ => False",
            "unverified",
        ),
        ("abbrev Index := Nat", "theorem goal : 2 = 2 := rfl", "((2 : Nat) : Index) = (2 : Nat)", "proved"),
    ],
)
def test_a_statement_reaches_what_the_file_imports_unless_it_is_private(
    checks: Checks, imported: str, text: str, statement: str, trust: str
) -> None:
    checks.user.write("app/lakefile.toml", 'name = "app"\n[[lean_lib]]\nname = "Help"\n')
    checks.user.write("app/Help.lean", imported)
    checks.user.write("app/A.lean", f"import Help\n{text}")
    record = checks.json("proof", "check", "app/A.lean", "--project", "app", *GOAL, "--statement", statement)
    assert record["trust"] == trust, record["message"]
    assert trust == "proved" or "cannot read the statement" in record["message"]


def test_a_file_cannot_stand_in_for_a_module_that_it_does_not_import(checks: Checks) -> None:
    statement = "∀ m : Std.HashMap Nat Nat, m.size = 0"
    text = "def Std.HashMap (_ _ : Type) := Unit\ndef Std.HashMap.size (_ : Std.HashMap A B) := 0\n"
    record = checks.proof(
        f"{text}theorem goal : {statement} := fun _ => rfl", *GOAL, "--statement", statement
    )
    assert (record["trust"], record.get("diagnostics")) == ("unverified", None)
    assert "Unknown" in record["message"]
