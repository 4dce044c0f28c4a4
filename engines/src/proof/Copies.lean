/-
Lets a statement name the file's definitions, and nothing else of the file.

While it reads a term, Lean looks up names that nobody wrote: `match_1`, `T.casesOn`, `f._sunfold` and more. So a
statement is never read where a name of the file exists. The definitions that it spells are copied under fresh
names, and only what the statement writes is pointed at those copies.
-/

structure File where
  library : Environment
  /-- The library with the file's declarations. -/
  env : Environment
  declarations : Array Declaration
  /-- Its constants, by the name that a reader sees. Only private ones can share that. -/
  names : Std.HashMap Name (List Name)

def knows (library : Environment) (n : Name) : Bool :=
  (ResolveName.resolveGlobalName library {} .anonymous [] n).any (·.2.isEmpty)

def isNameable (library env : Environment) (info : ConstantInfo) : Bool :=
  let shown := privateToUserName info.name
  -- Lean gives no constructor a bare name, which would take a variable's place in a pattern.
  let isBareConstructor := shown.isAtomic && info.isCtor
  -- A file that leaves out `import Std` could bring a `Std.HashMap` of its own.
  let posesAsLibrary := [`Std, `Lean, `Lake].contains shown.getRoot && !library.contains shown.getPrefix
  -- The library's names come first, and `f.eq_1` is Lean's to state.
  shown.isStr && !isBareConstructor && !posesAsLibrary && !knows library shown && !isReservedName env info.name

def File.new (library env : Environment) (tables : Tables) : File := Id.run do
  let declarations := tables.declarations.filter (!·.getNames.any library.contains)
  let mut names : Std.HashMap Name (List Name) := {}
  for n in declarations.toList.flatMap (·.getNames) do
    if (!isPrivateName n || tables.privates.contains n) && (env.find? n).any (isNameable library env) then
      names := names.alter (privateToUserName n) (n :: ·.getD [])
  return { library, env, declarations, names }

/-- Each of the file's constants that was copied, with the name of its copy. -/
abbrev Copies := Std.HashMap Name Name

def rename (names : Copies) (e : Expr) : CoreM Expr :=
  Core.transform e (post := fun
    | .const n levels => return .done (.const (names.getD n n) levels)
    | .proj n index value => return .done (.proj (names.getD n n) index value)
    | other => return .done other)

def Lean.Declaration.renamed (names : Copies) : Declaration → CoreM Declaration
  | .thmDecl d => return .thmDecl { ← signature d.toConstantVal with value := ← rename names d.value }
  | .opaqueDecl d => return .opaqueDecl { ← signature d.toConstantVal with value := ← rename names d.value, isUnsafe := false }
  | .axiomDecl d => return .axiomDecl { ← signature d.toConstantVal with isUnsafe := false }
  | .defnDecl d => return .defnDecl { ← signature d.toConstantVal with value := ← rename names d.value, hints := d.hints, safety := .safe }
  | .inductDecl levels parameters types _ => do
    let types ← types.mapM fun t => do
      let ctors ← t.ctors.mapM fun c => return { name := names.getD c.name c.name, type := ← rename names c.type }
      return { name := names.getD t.name t.name, type := ← rename names t.type, ctors }
    return .inductDecl levels parameters types false
  | _ => throwError "a declaration of this kind is never exported"
where
  signature (c : ConstantVal) : CoreM ConstantVal := return { c with name := names.getD c.name c.name, type := ← rename names c.type }

/-- Adds copies of `wanted`, and of all that they use of the file, to the library. No copy's name extends another's. -/
def File.copy (file : File) (wanted : Array Name) : MetaM Copies := do
  let (_, used) ← reach file.env.toKernelEnv (!file.library.contains ·) {} wanted
  let isUsed := NameSet.ofArray (used.map (·.name)) |>.contains
  let needed := file.declarations.filter (·.getNames.any isUsed)
  let mut copies : Copies := {}
  for n in needed.toList.flatMap (·.getNames) do
    copies := copies.insert n (.str (.num `file copies.size) (privateToUserName n).toString)
  for (n, fresh) in copies do
    let some (.inductInfo { numNested, .. }) := file.env.find? n | continue
    -- The kernel names a recursor after its type.
    for part in "rec" :: (List.range numNested).map (s!"rec_{· + 1}") do
      if file.env.find? (.str n part) matches some (.recInfo _) then copies := copies.insert (.str n part) (.str fresh part)
  for declaration in needed do
    let declaration ← declaration.renamed copies
    withOptions (debug.skipKernelTC.set · true) (addDecl declaration)
    match declaration with
    -- So that the library's instances apply to an `abbrev`.
    | .defnDecl { name, hints := .abbrev, .. } => setReducibleAttribute name
    -- Lean builds a `match` from these.
    | .inductDecl _ _ types _ =>
      compileDecls (types.map (·.name)).toArray
      for t in types do mkCasesOn t.name; mkCtorIdx t.name
    | _ => pure ()
  return copies

/-- The file's name that an identifier begins with, and the fields after it. -/
def File.spelled (file : File) (n : Name) (fields : List String := []) : Option (Name × List String) :=
  match n with
  | .str owner part =>
    if file.names.contains n then some (n, fields)
    else if knows file.library n then none
    else file.spelled owner (part :: fields)
  | _ => none

def File.constant (file : File) (shown : Name) : CoreM Name := do
  let [only] := file.names.getD shown [] | throwError "{shown} is the name of a private definition and of another: rename one"
  return only

/-- Whether `x.field` may reach the file's `owner.field`: only where the library cannot have a meaning for it. -/
def File.mayExtend (file : File) (owner : Name) : Bool :=
  match file.library.find? owner with
  | none => file.names.contains owner
  -- Lean goes on to look in a structure's parents, and in whatever a definition unfolds to.
  | some info => info.isInductive && (!isStructure file.library owner || (getStructureParentInfo file.library owner).isEmpty)

def Lean.Name.prefixes : Name → List Name
  | n@(.str owner _) => n :: owner.prefixes
  | _ => []

/-- Lean prefers the longest name, so a definition called `xs.length` would hide the length of `xs`. -/
def hidesField (copyOf : Copies) (n : Name) : MetaM Bool :=
  n.prefixes.anyM fun n => do
    let .str owner field := n | return false
    let value ← match copyOf[owner]? with
      | some copy => do
        -- The file's type has a namespace, and `Term.const` is meant to be in it.
        if ← Meta.isTypeFormerType (← getConstInfo copy).type then return false
        pure (mkCIdent copy)
      | none => pure (mkIdent owner)
    let projection ← `(($value).$(mkIdent (.mkSimple field)):ident)
    let read := Elab.Term.TermElabM.run' <| Elab.Term.withoutErrToSorry <| Elab.Term.elabTerm projection none
    withoutModifyingState (try read *> pure true catch _ => pure false)

def opensNames (stx : Syntax) : Bool :=
  stx.isOfKind `Lean.Parser.Term.open && !stx[1].isOfKind `Lean.Parser.Command.openScoped

/-- A statement whose words lead to copies in the environment. -/
structure Pointed where
  parsed : Syntax
  copies : Copies := {}
  /-- The file's names that it writes in full. -/
  named : Array Name := #[]

/-- The environment is the library's. -/
def File.point (file : File) (parsed : Syntax) : MetaM Pointed := do
  let resolve (n : Name) := file.spelled (n.replacePrefix rootNamespace .anonymous)
  let mut (named, parts) := (#[], ({} : NameSet))
  for stx in parsed.topDown do
    if let some (n, _) := resolve stx.getId then named := named.push n
    parts := parts.insertMany stx.getId.components
  let fields := file.names.keysArray.filter fun n => parts.contains (.mkSimple n.getString!) && file.mayExtend n.getPrefix
  let wanted := (named ++ fields).flatMap (·.prefixes.toArray) |>.filter file.names.contains
  if !wanted.isEmpty && (parsed.find? opensNames).isSome then
    throwError "beside the file's definitions, `open` is ambiguous: write full names, or `open scoped`"
  let constants ← wanted.mapM (file.constant ·)
  let copies ← file.copy constants
  let copyOf : Copies := .ofArray (wanted.zip (constants.map (copies[·]!)))
  for n in fields do
    modifyEnv (addAlias · (.str (copyOf.getD n.getPrefix n.getPrefix) n.getString!) copyOf[n]!)
  for n in named do
    if ← hidesField copyOf n then throwError "{n} is both a definition of the file and dot notation: rename the definition"
  let parsed ← parsed.replaceM fun
    | .ident info raw n _ => return (resolve n).map fun (own, fields) => .ident info raw n [.decl copyOf[own]! fields]
    | _ => return none
  return { parsed, copies, named }
