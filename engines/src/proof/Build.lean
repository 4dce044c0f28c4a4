/-! Prints Lean's version on one line, then `Stage.lean` compiled. -/

def main : IO UInt32 := do
  let built ← IO.Process.output { cmd := (← IO.appPath).toString, args := #["-o", "Stage.olean", "Stage.lean"] }
  IO.eprint (built.stdout ++ built.stderr)
  if built.exitCode == 0 then
    IO.println Lean.versionString
    (← IO.getStdout).write (← IO.FS.readBinFile "Stage.olean")
  return built.exitCode
