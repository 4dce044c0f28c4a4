/-
The judge's first part: reads the terms that `Export.lean` printed. `Copies.lean`, `Statement.lean`
and `Judge.lean` follow it in one module.

Only terms arrive from the file: no compiled code, notation, instance, attribute or option. Each
declaration is added as safe and total, and the kernel derives the recursors itself.
-/
-- Loading all of `Lean` would take longer than most proofs do. Its elaborators are built in.
import Lean.Elab.SyntheticMVars
import Lean.Meta.Constructions.CasesOn
import Lean.Meta.Constructions.CtorIdx
import Lean.Util.NumObjs
open Lean

structure Tables where
  names : Array Name := #[.anonymous]
  levels : Array Level := #[.zero]
  exprs : Array Expr := #[]
  declarations : Array Declaration := #[]
  roots : Array Name := #[]
  /-- The checked file's own private names. Other modules' are out of a statement's reach. -/
  privates : NameSet := {}

abbrev Import := StateT Tables (Except String)

def entry (table : Tables → Array α) (index : Json) : Import α := do
  let some found := (table (← get))[← index.getNat?]? | throw "an index is out of range"
  return found

def name := entry (·.names)
def level := entry (·.levels)
def expr := entry (·.exprs)
def list (item : Json → Import α) (items : Json) : Import (List α) := do (← items.getArr?).toList.mapM item

def binder (index : Json) : Import BinderInfo :=
  return #[.default, .implicit, .strictImplicit, .instImplicit].getD (← index.getNat?) .default

def signature (json : Json) : Import ConstantVal := do
  let .arr #[n, levels, type] := json | throw "a signature is malformed"
  return { name := ← name n, levelParams := ← list name levels, type := ← expr type }

def inductiveType (json : Json) : Import (List Name × InductiveType) := do
  let .arr #[type, constructors] := json | throw "an inductive type is malformed"
  let type ← signature type
  let ctors := (← list signature constructors).map fun c => { name := c.name, type := c.type }
  return (type.levelParams, { name := type.name, type := type.type, ctors })

def readLine (line : String) : Import Unit := do
  let addName (n : Name) : Import Unit := modify fun t => { t with names := t.names.push n }
  let addLevel (l : Level) : Import Unit := modify fun t => { t with levels := t.levels.push l }
  let addExpr (e : Expr) : Import Unit := modify fun t => { t with exprs := t.exprs.push e }
  let declare (d : Declaration) : Import Unit := modify fun t => { t with declarations := t.declarations.push d }
  let fields ← (← Json.parse line).getArr?
  let field (index : Nat) := fields.getD index .null
  let (a, b, c, d) := (field 1, field 2, field 3, field 4)
  match ← (field 0).getStr? with
  | "app" => addExpr (.app (← expr a) (← expr b))
  | "fun" => addExpr (.lam (← name a) (← expr b) (← expr c) (← binder d))
  | "all" => addExpr (.forallE (← name a) (← expr b) (← expr c) (← binder d))
  | "let" => addExpr (.letE (← name a) (← expr b) (← expr c) (← expr d) (← (field 5).getBool?))
  | "const" => addExpr (.const (← name a) (← list level b))
  | "bvar" => addExpr (.bvar (← a.getNat?))
  | "sort" => addExpr (.sort (← level a))
  | "nat" => addExpr (.lit (.natVal (← (← a.getStr?).toNat?.getDM (throw "a number is malformed"))))
  | "text" => addExpr (.lit (.strVal (← a.getStr?)))
  | "proj" =>
    let index ← b.getNat?
    if index ≥ 2 ^ 16 then throw "a field's index is out of range"
    addExpr (.proj (← name a) index (← expr c))
  | "str" => addName (.str (← name a) (← b.getStr?))
  | "num" => addName (.num (← name a) (← b.getNat?))
  | "succ" => addLevel (.succ (← level a))
  | "max" => addLevel (.max (← level a) (← level b))
  | "imax" => addLevel (.imax (← level a) (← level b))
  | "param" => addLevel (.param (← name a))
  | "theorem" => declare (.thmDecl { ← signature a with value := ← expr b })
  | "opaque" => declare (.opaqueDecl { ← signature a with value := ← expr b, isUnsafe := false })
  | "axiom" => declare (.axiomDecl { ← signature a with isUnsafe := false })
  | "def" =>
    let hints := if let .ok height := c.getNat? then .regular height.toUInt32
      else if c == "abbrev" then .abbrev else .opaque
    declare (.defnDecl { ← signature a with value := ← expr b, hints, safety := .safe })
  | "inductive" =>
    let types ← list inductiveType b
    let some (levels, _) := types.head? | throw "an inductive declaration is empty"
    declare (.inductDecl levels (← a.getNat?) (types.map (·.2)) false)
  | "root" => let root ← name a; modify fun t => { t with roots := t.roots.push root }
  | "private" => let own ← name a; modify fun t => { t with privates := t.privates.insert own }
  | other => throw s!"{other} is no kind of line"

/-- Visits `start` and all that it uses, leaving out what `seen` holds and what `follow` refuses. -/
def reach (env : Kernel.Environment) (follow : Name → Bool) (seen : NameSet) (start : Array Name) :
    CoreM (NameSet × Array ConstantInfo) := do
  let mut (seen, pending, found) := (seen, start, #[])
  while let some n := pending.back? do
    pending := pending.pop
    if seen.contains n || !follow n then continue
    let some info := env.find? n | throwError "{n} is not declared"
    seen := seen.insert n
    found := found.push info
    pending := pending ++ info.getUsedConstantsAsSet.toArray
  return (seen, found)
