/-
The second stage of a proof check: gives the exported declarations to Lean's kernel, on top of the
toolchain's own library, and reports what they rest on.

The kernel's report is printed before the statement is read, so a statement cannot affect it.
-/

structure Request where
  declaration : Option String
  statement : Option String
  deriving FromJson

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
      let file := File.new library (← getEnv) tables
      for proof in proofs do orProblem do report (← file.compare text proof)
  let options := Elab.async.set {} false |> (maxRecDepth.set · 100000)
  discard <| steps.toIO { fileName := "judge", fileMap := default, options, maxHeartbeats := 0, maxRecDepth := 100000 }
    { env := library }

unsafe def main : IO Unit := do
  let request ← IO.ofExcept (Json.parse (← IO.FS.readFile "request.json") >>= fromJson?)
  -- Deep terms need more stack than the main thread has.
  IO.ofExcept (← IO.wait (← IO.asTask (judgeExport request) .dedicated))
