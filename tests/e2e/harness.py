"""A user at a shell, with a workspace, a home and a state folder that the test made."""

import ctypes
import json
import os
import pwd
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TOOLS = Path(os.environ.get("TH_TEST_TOOLS", "/opt/th-test"))
CHECKOUT = Path(__file__).resolve().parents[2]
ORDINARY_USER = "th-test"

Done = subprocess.CompletedProcess[str]


@dataclass
class User:
    account: pwd.struct_passwd
    binary: Path
    top: Path
    env: dict[str, str]

    @property
    def workspace(self) -> Path:
        return self.top / "ws"

    @property
    def home(self) -> Path:
        return self.top / "home"

    @property
    def state(self) -> Path:
        return self.top / "state"

    @property
    def outside(self) -> Path:
        """A folder of the user's that no job is granted. `$OUTSIDE` names it in `sh`."""
        return self.top / "outside"

    @property
    def is_root(self) -> bool:
        return self.account.pw_uid == 0

    def _options(self, env: dict[str, str] | None, options: dict[str, Any]) -> dict[str, Any]:
        identity = {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        defaults = {"cwd": self.workspace, "env": self.env | (env or {}), "text": True}
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return identity | defaults | stdin | options

    def call(self, *argv: str | Path, env: dict[str, str] | None = None, **options: Any) -> Done:  # noqa: ANN401
        """Runs a program as this user, outside any sandbox."""
        options = {"capture_output": True, "timeout": 240} | options
        return subprocess.run(argv, **self._options(env, options))

    def start(
        self,
        *argv: str | Path,
        env: dict[str, str] | None = None,
        **options: Any,  # noqa: ANN401
    ) -> subprocess.Popen[Any]:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(argv, **self._options(env, options))

    def th(self, *args: str | Path, **options: Any) -> Done:  # noqa: ANN401
        return self.call(self.binary, *args, **options)

    def sh(self, script: str, **options: Any) -> str:  # noqa: ANN401
        """Runs bash outside the sandbox, with `th` on PATH. It must succeed."""
        return ok(self.call("bash", "-eo", "pipefail", "-c", script, **options))

    def job(self, script: str, *flags: str | Path, **options: Any) -> Done:  # noqa: ANN401
        """Runs bash inside the sandbox."""
        return self.th("run", *flags, "--", "bash", "-c", script, **options)

    def write(self, path: str | Path, text: str) -> Path:
        """Makes a file of this user's. A relative path is in the workspace."""
        file = self.workspace / path
        self.sh(f"mkdir -p {shlex.quote(str(file.parent))}; cat > {shlex.quote(str(file))}", input=text)
        return file

    def receipt(self) -> dict[str, Any]:
        """The predicate of the newest receipt."""
        return json.loads(ok(self.th("show", "--json")))


def ok(done: Done) -> str:
    """The output of a command that has to have succeeded."""
    assert done.returncode == 0, f"{done.args} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout


def wait_until(condition: Callable[[], object], seconds: float = 60) -> Any:  # noqa: ANN401
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def landlock_abi() -> int:
    """The running kernel's, or -1."""
    return int(ctypes.CDLL(None).syscall(444, 0, 0, 1))
