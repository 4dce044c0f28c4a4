"""A user who has the engines, and the checks that the tests ask for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import TOOLS, Done, User

ENGINE_VARIABLES = {
    "TRUTH_HARNESS_PYTHON": str(TOOLS / "sympy/bin/python"),
    "TRUTH_HARNESS_LEAN": str(TOOLS / "lean/bin/lean"),
    # It has its own opt-in tests, and takes seconds to start.
    "TRUTH_HARNESS_SAGE": "/absent/sage",
}
# The flags that ask about a Lean file's `goal`, and the header of a file that uses Lean's own API.
GOAL = ("--declaration", "goal")
META = "import Lean\nopen Lean\n"


@dataclass
class Checks:
    user: User

    @property
    def folder(self) -> Path:
        return self.user.workspace

    def run(self, *args: str, code: int = 0) -> Done:
        done = self.user.th(*args)
        assert done.returncode == code, f"{args} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args: str, code: int = 0) -> dict[str, Any]:
        return json.loads(self.run(*args, "--json", code=code).stdout)

    def smt(self, text: str, *flags: str, code: int = 0) -> dict[str, Any]:
        (self.folder / "a.smt2").write_bytes(text.encode())
        return self.json("smt", "check", "a.smt2", *flags, code=code)

    def proof(self, text: str, *flags: str, code: int = 0) -> dict[str, Any]:
        (self.folder / "A.lean").write_bytes(text.encode())
        return self.json("proof", "check", "A.lean", *flags, code=code)

    def cas(self, operation: str, expression: str, result: str, *flags: str, code: int = 0) -> dict[str, Any]:
        question = ("--operation", operation, "--expression", expression, "--result", result)
        return self.json("cas", "check", *question, *flags, code=code)

    def program(self, name: str, script: str) -> str:
        """A shell script to name in place of an engine."""
        path = self.user.write(self.user.outside / name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)
