/- Reads `--statement`, and compares it with a theorem's type. -/

/-- Code in a statement could print the comparison in our place. Tactics are found wherever they stand. -/
def mayRunCode : Syntax → Bool
  | .atom _ word => ["by", "by_elab", "include_str", "set_option", "unsafe"].contains word || (word != "%" && word.endsWith "%")
  | other => (`Lean.Parser.Tactic).isPrefixOf other.getKind

def parseStatement (library : Environment) (text : String) : MetaM Syntax := do
  let parsed ← ofExcept (Parser.runParserCategory library `term text "--statement")
  if (parsed.find? mayRunCode).isSome then
    throwError "a statement cannot use tactics, `by_elab`, `unsafe`, `include_str`, `set_option` or a `name%` form"
  return parsed

def elaborate (parsed : Syntax) (levels : List Name) : MetaM Expr := do
  Core.resetMessageLog
  let statement ← Elab.Term.TermElabM.run' (s := { levelNames := levels }) <| Elab.Term.withoutErrToSorry do
    instantiateMVars (← Elab.Term.withSynthesize (Elab.Term.elabTermEnsuringType parsed (some (.sort .zero))))
  if let some error := (← Core.getMessageLog).toList.find? (·.severity matches .error) then throwError error.data
  if statement.hasMVar || statement.hasSorry then
    throwError "it has a hole: write every type and universe, and no `let rec`. The theorem's universes are {levels}"
  return statement

/-- Lean's messages name the copies, and know nothing of what the file declared besides terms. -/
def explain (copies : Copies) (problem : Exception) : MetaM α := do
  let text := copies.fold (init := ← problem.toMessageData.toString) fun text n copy =>
    text.replace copy.toString (privateToUserName n).toString
  throwError "{text.take 600}\nThe file's instances, classes, `open`s and structure syntax do not apply here: \
    use full names, constructors, `@` and `letI := anInstance; …`"

def maxUnfolded := 500000

def hasPlainValue (info : ConstantInfo) : Bool :=
  (info matches .defnInfo _ | .thmInfo _) && !info.isUnsafe && !info.isPartial

/-- Replaces each constant that `isHelper` picks with its value, so that none of their names is left. -/
def unfold (isHelper : Name → Bool) (e : Expr) : MetaM Expr := do
  let size ← IO.mkRef 0
  -- In a theorem's type, Lean turns a `let` into a `have` where it can.
  let plain : Expr → Expr | .letE n type value body _ => .letE n type value body false | other => other.consumeMData
  Core.transform e (post := (pure <| .done <| plain ·)) (pre := fun e => do
    let .const n levels := e.getAppFn | return .continue
    unless isHelper n do return .continue
    let some info := ((← getEnv).find? n).filter hasPlainValue
      | throwError "it needs {n}, which cannot be unfolded: put that part in a definition, and name it"
    let unfolded := ((info.value! (allowOpaque := true)).instantiateLevelParams info.levelParams levels).beta e.getAppArgs
    size.modify (· + (← unfolded.numObjs))
    if (← size.get) > maxUnfolded then
      throwError "its helpers, or the theorem's, unfold to over {maxUnfolded} terms: put that part in a definition, and name it"
    return .visit unfolded)

/-- What a value of this type is a value of, unless it takes an explicit argument first. -/
def typeName (type : Expr) : MetaM (Option Name) :=
  Meta.forallTelescopeReducing type (whnfType := true) fun binders result => do
    if ← binders.anyM (BinderInfo.isExplicit <$> ·.fvarId!.getBinderInfo) then return none
    return result.getAppFn.constName?

/-- Each variable of a pattern, with the name of its type. -/
def patternVariables (statement : Expr) : MetaM (Array (String × Name)) := do
  let found ← IO.mkRef (#[] : Array (String × Name))
  Meta.forEachExpr statement fun e => do
    let some matcher := e.getAppFn.constName?.bind (Meta.getMatcherInfoCore? (← getEnv)) | return
    for count in matcher.altNumParams, branch in e.getAppArgs.extract matcher.getFirstAltPos do
      Meta.lambdaBoundedTelescope branch count fun bound _ => bound.forM fun binder => do
        let .str .anonymous name ← Expr.fvarId! binder |>.getUserName | return
        if let some type ← typeName (← Meta.inferType binder) then found.modify (·.push (name, type))
  found.get

/-- Under the file's `open` or `match_pattern`, `some red` asks for one colour. Here it would match them all. -/
def File.vetPatternVariable (file : File) (name : String) (type : Name) : MetaM Unit := withEnv file.env do
  let namesakes := file.names.toList.flatMap fun (shown, constants) => if shown.getString! == name then constants else []
  for n in (if (file.env.find? (.str type name)).any (·.isCtor) then [.str type name] else []) ++ namesakes do
    if (← typeName (← getConstInfo n).type) == type then
      throwError "the pattern variable {name} looks like {privateToUserName n}: rename the variable, or write a constructor in full"

/-- The statement in the names of the library and the file, and all of the file that had a say in it. -/
def File.read (file : File) (text : String) (levels : List Name) : MetaM (Expr × Array Name) := withEnv file.library do
  let parsed ← parseStatement file.library text
  -- What the library alone can read needs nothing of the file.
  let (statement, { copies, named, .. }) ← try pure (← elaborate parsed levels, ({ parsed } : Pointed)) catch _ =>
    setEnv file.library
    let pointed ← file.point parsed
    try pure (← elaborate pointed.parsed levels, pointed) catch problem => explain pointed.copies problem
  let originals : Copies := copies.fold (fun originals n copy => originals.insert copy n) {}
  for (name, type) in ← patternVariables statement do file.vetPatternVariable name (originals.getD type type)
  -- Lean derives a `SizeOf` for each type unasked, and the copies have none.
  if !copies.isEmpty && statement.getUsedConstants.contains ``instSizeOfDefault then
    throwError "`sizeOf` would be 0 on a type of the file: give its instance, as in `letI := T._sizeOf_inst; …`"
  let statement ← rename originals (← unfold (fun n => !file.library.contains n && !originals.contains n) statement)
  let used := statement.getUsedConstants.filter copies.contains
  -- A definition that only gives a type can leave no trace in the term.
  let copied := copies.keysArray.filter fun n => !(file.env.find? n matches some (.recInfo _))
  return (statement, (used ++ named ++ copied.qsort Name.lt).map privateToUserName)

def isProjection : Expr → Bool
  | .lam _ _ body _ => isProjection body
  | body => body matches .proj _ _ (.bvar 0)

/-- What a term uses unawares. Unfolding keeps its meaning, so a wrong guess can only cost a match. -/
def File.isHelper (file : File) (n : Name) : Bool :=
  !file.library.contains n && (file.env.find? n).any fun info => hasPlainValue info &&
    ((privateToUserName n).isInternalDetail || isReservedName file.env n ||
      (n matches .str _ "casesOn" | .str _ "ctorIdx") || info.value?.any isProjection)

def File.compare (file : File) (text : String) (proof : ConstantInfo) : MetaM Json := do
  let (statement, definitions) ← file.read text proof.levelParams
  let same := (← unfold file.isHelper statement).eqv (← unfold file.isHelper proof.type)
  return json% {same: $(same), definitions: $(definitions)}
