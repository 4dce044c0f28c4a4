/-
The second stage of a proof check: gives the exported declarations to Lean's kernel, on top of the
toolchain's own library, and reports what they rest on.

Only terms arrive from the file: no compiled code, notation, instance, attribute or option. Each
declaration is added as safe and total, and the kernel derives the recursors itself.

The kernel's report is printed before the statement is read, so a statement cannot affect it.
-/
-- Loading all of `Lean` would take longer than most proofs do. Its elaborators are built in.
import Lean.Elab.SyntheticMVars
import Lean.Meta.Constructions.CasesOn
import Lean.Util.NumObjs
open Lean

structure Request where
  declaration : Option String
  statement : Option String
  deriving FromJson

structure Tables where
  names : Array Name := #[.anonymous]
  levels : Array Level := #[.zero]
  exprs : Array Expr := #[]
  declarations : Array Declaration := #[]
  roots : Array Name := #[]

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

/-- Terms as a list of labelled nodes, each after its parts. The names of bound variables are left out. -/
structure Nodes where
  list : Array Json := #[]
  known : Std.HashMap Expr Nat := {}

def addNode (label : String) (parts : Array Nat) : StateM Nodes Nat :=
  modifyGet fun nodes => (nodes.list.size, { nodes with list := nodes.list.push (toJson (label, parts)) })

partial def node (e : Expr) : StateM Nodes Nat := do
  if let some index := (← get).known[e]? then return index
  let (label, parts) := match e with
    | .app f a => ("app", #[f, a])
    | .lam _ type body _ => ("fun", #[type, body])
    | .forallE _ type body _ => ("all", #[type, body])
    | .letE _ type value body _ => ("let", #[type, value, body])
    | .proj _ index e => (s!"proj {index}", #[e])
    | leaf => ((repr leaf).pretty, #[])
  let index ← addNode label (← parts.mapM node)
  modifyGet fun nodes => (index, { nodes with known := nodes.known.insert e index })

/-- A statement together with the definitions that give it its meaning. -/
def meaning (type : Expr) (definitions : Array ConstantInfo) : StateM Nodes Nat := do
  let definitions ← (definitions.qsort (·.name.lt ·.name)).mapM fun info => do
    let value := if info matches .thmInfo _ then none else info.value? (allowOpaque := true)
    addNode (repr info.name).pretty (← (#[info.type] ++ value.toArray).mapM node)
  addNode "statement" (definitions.push (← node type))

def report (json : Json) : IO Unit := do IO.println json.compress; (← IO.getStdout).flush

/-- Adds the declarations, reports on the proofs that were asked about, and returns those. -/
def judge (library : Environment) (tables : Tables) (request : Request) : MetaM (Array ConstantInfo) := do
  for declaration in tables.declarations do
    -- A name of the library keeps the library's meaning.
    unless declaration.getNames.any library.contains do addDecl declaration
  let checked := (← getEnv).toKernelEnv
  let mut (seen, proofs, theorems, axioms) := (({} : NameSet), #[], #[], #[])
  let mut nodes : Nodes := {}
  for root in tables.roots do
    let shown := privateToUserName root
    if shown.isAnonymous || library.contains root || request.declaration.any (·.toName != shown) then continue
    let some info := checked.find? root | continue
    unless (info.hasValue (allowOpaque := true) || info.isAxiom) && (← Meta.isProp info.type) do continue
    let (visited, used) ← reach checked (fun _ => true) seen #[root]
    let (_, own) ← reach checked (!library.contains ·) {} info.type.getUsedConstants
    let (top, more) := (meaning info.type own).run nodes
    (seen, nodes) := (visited, more)
    proofs := proofs.push info
    axioms := axioms ++ (used.filter (·.isAxiom)).map fun c => json% {name: $(c.name), usedBy: $(shown)}
    theorems := theorems.push <| json% {
      name: $(shown), statement: $((← Meta.ppExpr info.type).pretty 100),
      definitions: $(own.map (privateToUserName ·.name)), node: $(top)}
  report (json% {theorems: $(theorems), axioms: $(axioms), nodes: $(nodes.list)})
  return proofs

/-- Code in a statement could print the comparison in our place. Tactics are found wherever they stand. -/
def mayRunCode : Syntax → Bool
  | .atom _ word => ["by", "by_elab", "include_str", "set_option", "unsafe"].contains word || (word != "%" && word.endsWith "%")
  | other => (`Lean.Parser.Tactic).isPrefixOf other.getKind

/-- A statement as Lean read it. To read a `match` or an index, Lean declares helpers such as `match_1`. -/
structure Reading where
  statement : Expr
  before : Environment
  after : Environment

def readStatement (env : Environment) (text : String) (levels : List Name) : MetaM Reading := withEnv env do
  Core.resetMessageLog
  let parsed ← ofExcept (Parser.runParserCategory env `term text "--statement")
  if (parsed.find? mayRunCode).isSome then
    throwError "a statement cannot use tactics, `by_elab`, `unsafe`, `include_str`, `set_option` or a `name%` form"
  let statement ← Elab.Term.TermElabM.run' (s := { levelNames := levels }) <| Elab.Term.withoutErrToSorry do
    instantiateMVars (← Elab.Term.elabTermAndSynthesize parsed (some (.sort .zero)))
  if statement.hasMVar || statement.hasSorry then throwError "it has a hole: write every type and universe, and no `let rec`"
  return { statement, before := env, after := ← getEnv }

/-- Lean builds a `match` from `T.casesOn` and its like, which it finds by name. The file may have written those. -/
def mayBendMatch (env : Environment) (info : ConstantInfo) : Bool := Id.run do
  let .str type part := info.name | return false
  unless env.find? type matches some (.inductInfo _) do return false
  -- The kernel made the first three. A proof cannot choose a branch, and `ctorIdx` only occurs in what is proved.
  if (info matches .inductInfo _ | .ctorInfo _ | .recInfo _ | .thmInfo _) || part == "ctorIdx" then return false
  let .ok (.defnDecl real) := mkCasesOnImp env.toKernelEnv type | return true
  return !(info.name == real.name && info.levelParams == real.levelParams && info.value? == some real.value)

/-- Refuses a reading in which Lean took a declaration of the file for one that it makes, such as `f.eq_1`. -/
def Reading.vet (reading : Reading) (library : Environment) : MetaM Unit := do
  let { statement, before, after } := reading
  let written := statement.getUsedConstants
  let (_, helpers) ← reach after.toKernelEnv (!before.contains ·) {} written
  for n in written ++ helpers.flatMap (·.getUsedConstantsAsSet.toArray) do
    let some info := before.find? n | continue
    if !library.contains n && (isReservedName before n || (!written.contains n && mayBendMatch before info)) then
      throwError "it would trust the file's {n} as Lean's own: put that part in a definition, and name it"

/-- Lean looks for these beside a definition or a field, to unfold a coercion or to fill in a `{ }`. -/
def extendsLibrary (library : Environment) (n : Name) : Bool :=
  match privateToUserName n with
  | .str owner part => ["_sunfold", "_default", "_inherited_default"].contains part && library.contains owner
  | _ => false

/-- Lean prefers the longest name, so a definition called `xs.length` hides the length of `xs`. -/
def hidesField (n : Name) : MetaM Bool := do
  let mut owner := n
  repeat
    let .str parent field := owner | break
    owner := parent
    let some info := (← getEnv).find? owner | continue
    -- A type has a namespace, and `Term.const` is meant to be in it.
    if ← Meta.isTypeFormerType info.type then continue
    let projection ← `(($(mkCIdent owner)).$(mkIdent (.mkSimple field)):ident)
    let read := Elab.Term.TermElabM.run' <| Elab.Term.withoutErrToSorry <| Elab.Term.elabTerm projection none
    if ← withoutModifyingState (try read *> pure true catch _ => pure false) then return true
  return false

/-- The second reading, for a statement that names the file's definitions. -/
def readWithFile (library : Environment) (declared : List Name) (text : String) (levels : List Name) : MetaM Reading := do
  if let some n := declared.find? (extendsLibrary library) then
    throwError "the file's {n} would change how Lean reads its own library"
  let reading ← readStatement (← getEnv) text levels
  for n in reading.statement.getUsedConstants do
    if declared.contains n && (← hidesField (privateToUserName n)) then
      throwError "{n} is both a definition of the file and dot notation: rename the definition"
  return reading

def maxUnfolded := 500000

def hasPlainValue (info : ConstantInfo) : Bool :=
  (info matches .defnInfo _ | .thmInfo _) && !info.isUnsafe && !info.isPartial

/-- Replaces each constant that `isHelper` picks with its value, so that none of their names is left. -/
def unfold (env : Environment) (isHelper : Name → Bool) (e : Expr) : MetaM Expr := do
  let size ← IO.mkRef 0
  Core.transform e (post := (pure <| .done ·.consumeMData)) (pre := fun e => do
    let .const n levels := e.getAppFn | return .continue
    unless isHelper n do return .continue
    let some info := (env.find? n).filter hasPlainValue
      | throwError "it needs {n}, which cannot be unfolded: put that part in a definition, and name it"
    let unfolded := ((info.value! (allowOpaque := true)).instantiateLevelParams info.levelParams levels).beta e.getAppArgs
    size.modify (· + (← unfolded.numObjs))
    if (← size.get) > maxUnfolded then
      throwError "its helpers, or the theorem's, unfold to over {maxUnfolded} terms: put that part in a definition, and name it"
    return .visit unfolded)

/-- Equal names mean equal things only if they were declared before the statement was read. No other is compared. -/
def compare (library : Environment) (declared : List Name) (text : String) (proof : ConstantInfo) : MetaM Json := do
  let file ← getEnv
  -- The library alone goes first, so that no name in the file can capture one that it knows.
  -- What is refused after this gets no second reading.
  let reading ← try readStatement library text proof.levelParams
    catch _ => readWithFile library declared text proof.levelParams
  if let some error := (← Core.getMessageLog).toList.find? (·.severity matches .error) then throwError error.data
  reading.vet library
  let isFileHelper (n : Name) := !library.contains n && (file.find? n).any hasPlainValue &&
    ((privateToUserName n).isInternalDetail || isReservedName file n)
  let statement ← unfold reading.after (fun n => !reading.before.contains n || isFileHelper n) reading.statement
  return json% {same: $(statement.eqv (← unfold file isFileHelper proof.type))}

def orProblem (step : MetaM Unit) : MetaM Unit :=
  tryCatchRuntimeEx step fun problem => do report (json% {problem: $(← problem.toMessageData.toString)})

unsafe def judgeExport (request : Request) : IO Unit := do
  let stdin ← IO.getStdin
  let imports ← IO.ofExcept (Json.parse (← stdin.getLine) >>= (·.getObjValAs? (Array Name) "imports"))
  let mut tables : Tables := {}
  repeat
    let line ← stdin.getLine
    if line.isEmpty then break
    tables := (← IO.ofExcept ((readLine line).run tables)).2
  let plain (module : Name) := module.components.all fun | .str _ part => (part.all fun c => c.isAlphanum || c == '_') | _ => false
  unless imports.all plain do throw (.userError "an import is not a module of the toolchain")
  searchPathRef.set [← getLibDir (← getBuildDir)]
  enableInitializersExecution
  let library ← importModules ((#[`Init] ++ imports).map ({ module := · })) {} (loadExts := true)
  let steps : MetaM Unit := orProblem do
    let proofs ← judge library tables request
    if let some text := request.statement then
      -- So that the library's instances apply to an `abbrev` in a statement.
      for declaration in tables.declarations do
        if let .defnDecl { name, hints := .abbrev, .. } := declaration then
          unless library.contains name do setReducibleAttribute name
      let declared := (tables.declarations.toList.flatMap (·.getNames)).filter (!library.contains ·)
      for proof in proofs do orProblem do report (← compare library declared text proof)
  let options := Elab.async.set {} false |> (maxRecDepth.set · 100000)
  discard <| steps.toIO { fileName := "judge", fileMap := default, options, maxHeartbeats := 0, maxRecDepth := 100000 }
    { env := library }

unsafe def main : IO Unit := do
  let request ← IO.ofExcept (Json.parse (← IO.FS.readFile "request.json") >>= fromJson?)
  -- Deep terms need more stack than the main thread has.
  IO.ofExcept (← IO.wait (← IO.asTask (judgeExport request) .dedicated))
