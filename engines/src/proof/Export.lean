/-
The first stage of a proof check: compiles the file, and prints its declarations as text.

The file's code runs in this sandbox and can write anything in our place, so nothing printed here
is trusted. The point of the text is that the judge never has to load an `.olean` file of the
author's making: those are raw memory, and Lean does not validate them.

The first line is a header. Each later line is a JSON array that defines the next name, level or
expression from earlier ones, or that declares a constant.
-/
-- Loading all of `Lean` would take longer than most proofs do.
import Lean.Elab.Frontend
open Lean

structure Request where
  folder : System.FilePath
  source : System.FilePath
  /-- The command that compiles the file, and takes more of Lean's options. -/
  compile : Array String
  /-- In a project, the command that prints its `LEAN_PATH`. -/
  searchPath : Option (Array String)
  declaration : Option String
  statement : Option String
  deriving FromJson

structure Tables where
  names : Std.HashMap Name Nat := {(.anonymous, 0)}
  levels : Std.HashMap Level Nat := {(.zero, 0)}
  exprs : Std.HashMap ExprStructEq Nat := {}
  declared : NameSet := {}

abbrev Export := ReaderT Environment (StateRefT Tables IO)

def emit (fields : Array Json) : IO Unit := IO.println (Json.arr fields).compress

partial def name (n : Name) : Export Json := do
  if let some index := (← get).names[n]? then return index
  match n with
  | .str parent part => emit #["str", ← name parent, part]
  | .num parent part => emit #["num", ← name parent, part]
  | .anonymous => pure ()
  modifyGet fun t => (t.names.size, { t with names := t.names.insert n t.names.size })

partial def level (l : Level) : Export Json := do
  if let some index := (← get).levels[l]? then return index
  match l with
  | .succ a => emit #["succ", ← level a]
  | .max a b => emit #["max", ← level a, ← level b]
  | .imax a b => emit #["imax", ← level a, ← level b]
  | .param n => emit #["param", ← name n]
  | _ => throw (.userError "a declaration has an unsolved universe")
  modifyGet fun t => (t.levels.size, { t with levels := t.levels.insert l t.levels.size })

def binder : BinderInfo → Json
  | .default => (0 : Nat) | .implicit => (1 : Nat) | .strictImplicit => (2 : Nat) | .instImplicit => (3 : Nat)

partial def expr (e : Expr) : Export Json := do
  if let .mdata _ inner := e then return ← expr inner
  if let some index := (← get).exprs[ExprStructEq.mk e]? then return index
  match e with
  | .bvar index => emit #["bvar", index]
  | .sort l => emit #["sort", ← level l]
  | .const n levels => emit #["const", ← name n, .arr (← levels.toArray.mapM level)]
  | .app f a => emit #["app", ← expr f, ← expr a]
  | .lam n type body info => emit #["fun", ← name n, ← expr type, ← expr body, binder info]
  | .forallE n type body info => emit #["all", ← name n, ← expr type, ← expr body, binder info]
  | .letE n type value body plain => emit #["let", ← name n, ← expr type, ← expr value, ← expr body, plain]
  | .lit (.natVal n) => emit #["nat", toString n]
  | .lit (.strVal s) => emit #["text", s]
  | .proj type index e => emit #["proj", ← name type, index, ← expr e]
  | _ => throw (.userError "a declaration has a hole or a free variable")
  modifyGet fun t => (t.exprs.size, { t with exprs := t.exprs.insert ⟨e⟩ t.exprs.size })

def signature (c : ConstantVal) : Export Json :=
  return .arr #[← name c.name, .arr (← c.levelParams.toArray.mapM name), ← expr c.type]

def isToolchain (module : Name) : Bool := [`Init, `Std, `Lean, `Lake].contains module.getRoot

def moduleOf (env : Environment) (n : Name) : Option Name :=
  (env.getModuleIdxFor? n).bind (env.header.moduleNames[·.toNat]?)

/-- Declares a constant after all that it uses. The judge has its own copy of the toolchain's. -/
partial def declare (n : Name) : Export Unit := do
  let env ← read
  if (← get).declared.contains n || (moduleOf env n).any isToolchain then return
  modify fun t => { t with declared := t.declared.insert n }
  let some info := env.find? n | return
  let uses (e : Expr) : Export Unit := e.getUsedConstants.forM declare
  let valued (kind : String) (value : Expr) (more : Array Json := #[]) : Export Unit := do
    uses info.type; uses value
    emit (#[.str kind, ← signature info.toConstantVal, ← expr value] ++ more)
  match info with
  | .thmInfo c => valued "theorem" c.value
  | .opaqueInfo c => valued "opaque" c.value
  | .defnInfo c =>
    valued "def" c.value #[match c.hints with | .regular h => h.toNat | .abbrev => "abbrev" | .opaque => "opaque"]
  | .axiomInfo c => uses c.type; emit #["axiom", ← signature c.toConstantVal]
  | .ctorInfo c => declare c.induct
  | .recInfo c => c.all.forM declare
  | .quotInfo _ => pure ()
  | .inductInfo c =>
    modify fun t => { t with declared := c.all.foldl (·.insert ·) t.declared }
    let types ← c.all.toArray.mapM fun n => do
      let some (.inductInfo type) := env.find? n | throw (.userError s!"{n} is not an inductive type")
      uses type.type
      let constructors ← (type.ctors.filterMap env.find?).toArray.mapM fun constructor => do
        uses constructor.type
        signature constructor.toConstantVal
      return Json.arr #[← signature type.toConstantVal, .arr constructors]
    emit #["inductive", c.numParams, .arr types]

/-- What the statement may name and the theorem does not use. Without its `Bag.length`, `b.length` would be a list's. -/
def declareSpelled (own : Array ConstantInfo) (statement : String) : Export Unit := do
  let words := Std.HashSet.ofList (statement.splitToList (!isIdRest ·) ++ statement.splitToList fun c => c == '«' || c == '»')
  let isWord : Name → Bool | .str _ word => words.contains word | _ => false
  let header := (← read).header
  let owners := NameSet.ofArray ((← get).declared.toArray.map privateToUserName)
  let imported := (header.modules.zip header.moduleData).flatMap fun (module, data) =>
    if isToolchain module.module then #[] else data.constants.filter fun info =>
      !isPrivateName info.name && (owners.contains info.name.getPrefix || info.name.components.all isWord)
  for info in own ++ imported do
    if !info.isUnsafe && !info.isPartial && !info.isTheorem && isWord info.name then declare info.name
  for info in own do
    if isPrivateName info.name then emit #["private", ← name info.name]

/-- Lean writes no `.olean` file after an error, but it goes on with `sorry`. This is what it then has. -/
unsafe def recover (source : System.FilePath) : IO (Environment × Array ConstantInfo) := do
  enableInitializersExecution
  let input := Parser.mkInputContext (← IO.FS.readFile source) source.toString
  let (header, state, messages) ← Parser.parseHeader input
  let (env, messages) ← Elab.processHeader header {} messages input (mainModule := `Checked)
  let env := (← Elab.IO.processCommands input state (Elab.Command.mkState env messages)).commandState.env
  return (env.setExporting false, env.toKernelEnv.constants.foldStage2 (fun all _ info => all.push info) #[])

/-- Exits with 0 if the file compiled. If not, it still exports what the file meant to prove. -/
unsafe def exportFile (request : Request) : IO UInt32 := do
  let run (command : Array String) := IO.Process.output
    { cmd := command[0]!, args := command.extract 1, cwd := request.folder, env := #[("LEAN_PATH", none)] }
  let output ← IO.FS.createTempDir
  let compiled ← run (request.compile ++ #["-o", (output / "Checked.olean").toString])
  IO.eprint (compiled.stdout ++ compiled.stderr)
  let project := ((← request.searchPath.mapM run).map (System.SearchPath.parse <| ·.stdout.replace "\n" "")).getD []
  searchPathRef.set ([← getLibDir (← getBuildDir), output] ++ project.map (request.folder / ·))
  let (env, constants) ← if compiled.exitCode != 0 then recover (request.folder / request.source) else
    (fun env => (env, env.header.moduleData.back!.constants)) <$> importModules #[{ module := `Checked }] {}
  let wanted (info : ConstantInfo) := match request.declaration with
    | some declaration => privateToUserName info.name == declaration.toName
    | none => !info.isUnsafe && !info.isPartial && info.hasValue (allowOpaque := true)
  let imports := env.header.imports ++ (env.header.modules.zip env.header.moduleData).flatMap fun (module, data) =>
    if isToolchain module.module then #[] else data.imports
  IO.println (json% {imports: $(((imports.map (·.module)).filter isToolchain).toList.eraseDups)}).compress
  let declareRoots : Export Unit := (constants.filter wanted).forM fun root => do
    declare root.name
    emit #["root", ← name root.name]
  ((declareRoots *> request.statement.forM (declareSpelled constants)).run env).run' {}
  return compiled.exitCode

unsafe def main : IO UInt32 := do
  let request ← IO.ofExcept (Json.parse (← IO.FS.readFile "request.json") >>= fromJson?)
  -- Deep terms need more stack than the main thread has.
  IO.ofExcept (← IO.wait (← IO.asTask (exportFile request) .dedicated))
