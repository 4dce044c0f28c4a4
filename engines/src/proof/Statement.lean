/-
Reads `--statement` and compares it with a theorem's type.

While it reads a term, Lean looks up names that nobody wrote: `match_1`, `T.casesOn`, `f._sunfold` and more. So a
statement is never read where a name of the file exists. The definitions that it spells are copied under fresh
names, and only what the statement writes is pointed at those copies.
-/

/-- Code in a statement could print the comparison in our place. Tactics are found wherever they stand. -/
def mayRunCode : Syntax → Bool
  | .atom _ word => ["by", "by_elab", "include_str", "set_option", "unsafe"].contains word || (word != "%" && word.endsWith "%")
  | other => (`Lean.Parser.Tactic).isPrefixOf other.getKind

def opensNames (stx : Syntax) : Bool :=
  stx.isOfKind `Lean.Parser.Term.open && !stx[1].isOfKind `Lean.Parser.Command.openScoped

def parseStatement (library : Environment) (text : String) : MetaM Syntax := do
  let parsed ← ofExcept (Parser.runParserCategory library `term text "--statement")
  if (parsed.find? mayRunCode).isSome then
    throwError "a statement cannot use tactics, `by_elab`, `unsafe`, `include_str`, `set_option` or a `name%` form"
  return parsed

def elaborate (parsed : Syntax) (levels : List Name) : MetaM Expr := do
  Core.resetMessageLog
  let statement ← Elab.Term.TermElabM.run' (s := { levelNames := levels }) <| Elab.Term.withoutErrToSorry do
    let read ← Elab.Term.withSynthesize (Elab.Term.elabTermEnsuringType parsed (some (.sort .zero)))
    instantiateMVars read
  if statement.hasMVar || statement.hasSorry then throwError "it has a hole: write every type and universe, and no `let rec`"
  return statement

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
def copy (library file : Environment) (declarations : Array Declaration) (wanted : Array Name) : MetaM Copies := do
  let (_, used) ← reach file.toKernelEnv (!library.contains ·) {} wanted
  let isUsed := NameSet.ofArray (used.map (·.name)) |>.contains
  let needed := declarations.filter fun d => !d.getNames.any library.contains && d.getNames.any isUsed
  let mut copies : Copies := {}
  for n in needed.toList.flatMap (·.getNames) do
    copies := copies.insert n (.str (.num `file copies.size) n.toString)
  for (n, fresh) in copies do
    let some (.inductInfo { numNested, .. }) := file.find? n | continue
    -- The kernel names a recursor after its type.
    for part in "rec" :: (List.range numNested).map (s!"rec_{· + 1}") do
      if file.find? (.str n part) matches some (.recInfo _) then copies := copies.insert (.str n part) (.str fresh part)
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

def knows (library : Environment) (n : Name) : Bool :=
  (ResolveName.resolveGlobalName library {} .anonymous [] n).any (·.2.isEmpty)

/-- Lean gives no constructor a bare name, which would take a variable's place in a pattern. And `f.eq_1` is Lean's to state. -/
def isNameable (file : Environment) (info : ConstantInfo) : Bool :=
  !(info.isCtor && info.name.isAtomic) && !isReservedName file info.name

/-- The file's constant that an identifier begins with, and the fields after it. The library's names come first. -/
def spelled (library file : Environment) (n : Name) (fields : List String := []) : Option (Name × List String) :=
  match n with
  | .str owner part =>
    if knows library n then none
    else if (file.find? n).any (isNameable file) then some (n, fields)
    else spelled library file owner (part :: fields)
  | _ => none

/-- Whether `x.field` may reach the file's `owner.field`: only where the library cannot have a meaning for it. -/
def mayBeField (library : Environment) (n : Name) : Bool :=
  let owner := n.getPrefix
  !knows library n && match library.find? owner with
    | none => true
    -- Lean goes on to look in a structure's parents, and in whatever a definition unfolds to.
    | some info => info.isInductive && (!isStructure library owner || (getStructureParentInfo library owner).isEmpty)

/-- Lean prefers the longest name, so a definition called `xs.length` would hide the length of `xs`. -/
def hidesField (copies : Copies) : Name → MetaM Bool
  | .str owner field => do
    if let some info := (← getEnv).find? (copies.getD owner owner) then
      -- The file's type has a namespace, and `Term.const` is meant to be in it.
      unless copies.contains owner && (← Meta.isTypeFormerType info.type) do
        let projection ← `(($(mkCIdent info.name)).$(mkIdent (.mkSimple field)):ident)
        let read := Elab.Term.TermElabM.run' <| Elab.Term.withoutErrToSorry <| Elab.Term.elabTerm projection none
        if ← withoutModifyingState (try read *> pure true catch _ => pure false) then return true
    hidesField copies owner
  | _ => return false

def Lean.Name.prefixes : Name → List Name
  | n@(.str owner _) => n :: owner.prefixes
  | _ => []

/-- Reads a statement that names the file's definitions. The environment is the library's. -/
def elaborateWithCopies (file : Environment) (declarations : Array Declaration) (parsed : Syntax) (levels : List Name) :
    MetaM (Expr × Copies) := do
  let library ← getEnv
  let resolve (n : Name) := spelled library file (n.replacePrefix rootNamespace .anonymous)
  let mut (named, parts) := (#[], ({} : NameSet))
  for stx in parsed.topDown do
    if let some (n, _) := resolve stx.getId then named := named.push n
    parts := parts.insertMany stx.getId.components
  let declared := (declarations.flatMap (·.getNames.toArray)).filter (!library.contains ·)
  let fields := declared.filter fun n => n.isStr && parts.contains (.mkSimple n.getString!) && file.contains n.getPrefix && mayBeField library n
  let owners := (named ++ fields).flatMap (·.prefixes.toArray) |>.filter file.contains
  if !owners.isEmpty && (parsed.find? opensNames).isSome then
    throwError "beside the file's definitions, `open` is ambiguous: write full names, or `open scoped`"
  let copies ← copy library file declarations owners
  for n in fields do
    modifyEnv (addAlias · (.str (copies.getD n.getPrefix n.getPrefix) n.getString!) copies[n]!)
  for n in named do
    if ← hidesField copies n then throwError "{n} is both a definition of the file and dot notation: rename the definition"
  let pointed ← parsed.replaceM fun
    | .ident info raw n _ => return (resolve n).map fun (own, fields) => .ident info raw n [.decl copies[own]! fields]
    | _ => return none
  return (← elaborate pointed levels, copies)

def maxUnfolded := 500000

def hasPlainValue (info : ConstantInfo) : Bool :=
  (info matches .defnInfo _ | .thmInfo _) && !info.isUnsafe && !info.isPartial

/-- Replaces each constant that `isHelper` picks with its value, so that none of their names is left. -/
def unfold (isHelper : Name → Bool) (e : Expr) : MetaM Expr := do
  let size ← IO.mkRef 0
  Core.transform e (post := (pure <| .done ·.consumeMData)) (pre := fun e => do
    let .const n levels := e.getAppFn | return .continue
    unless isHelper n do return .continue
    let some info := ((← getEnv).find? n).filter hasPlainValue
      | throwError "it needs {n}, which cannot be unfolded: put that part in a definition, and name it"
    let unfolded := ((info.value! (allowOpaque := true)).instantiateLevelParams info.levelParams levels).beta e.getAppArgs
    size.modify (· + (← unfolded.numObjs))
    if (← size.get) > maxUnfolded then
      throwError "its helpers, or the theorem's, unfold to over {maxUnfolded} terms: put that part in a definition, and name it"
    return .visit unfolded)

/-- The statement in the names of the library and the file. The helpers that Lean made to read it are unfolded. -/
def readStatement (library : Environment) (declarations : Array Declaration) (text : String) (levels : List Name) : MetaM Expr := do
  let file ← getEnv
  let parsed ← parseStatement library text
  withEnv library do
    -- What the library alone can read needs nothing of the file.
    let (statement, copies) ← try pure (← elaborate parsed levels, {})
      catch _ => setEnv library; elaborateWithCopies file declarations parsed levels
    if let some error := (← Core.getMessageLog).toList.find? (·.severity matches .error) then throwError error.data
    let originals : Copies := copies.fold (fun originals n copy => originals.insert copy n) {}
    rename originals (← unfold (fun n => !library.contains n && !originals.contains n) statement)

/-- What the theorem uses unawares, by its name. Unfolding keeps a term's meaning, so a wrong guess only costs a match. -/
def looksGenerated (file : Environment) (n : Name) : Bool :=
  (privateToUserName n).isInternalDetail || isReservedName file n || (n matches .str _ "casesOn" | .str _ "ctorIdx")

def compare (library : Environment) (declarations : Array Declaration) (text : String) (proof : ConstantInfo) : MetaM Json := do
  let file ← getEnv
  let statement ← readStatement library declarations text proof.levelParams
  let named := statement.getUsedConstantsAsSet
  let isHelper (n : Name) := !library.contains n && !named.contains n && (file.find? n).any hasPlainValue && looksGenerated file n
  return json% {same: $(statement.eqv (← unfold isHelper proof.type))}
