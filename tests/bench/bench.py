"""The rows, and the user that each runs as."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Call, Command, Timing, interleaved, timed
from table import Tables

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("TH_TEST_TOOLS", "/opt/th-test"))
CALLERS_ENV = dict(os.environ)
SHORT_PATH = "/usr/local/bin:/usr/bin:/bin"

Row = Callable[["Bench"], None]
ROWS: dict[str, Row] = {}


def row(name: str) -> Callable[[Row], Row]:
    return lambda function: ROWS.setdefault(name, function)


@dataclass(eq=False)
class Bench:
    """One user. A row starts in an empty git checkout, with an empty home and ledger and a short PATH."""

    th: Path
    account: pwd.struct_passwd
    # This user's folder, for inputs that rows share.
    top: Path
    tables: Tables
    scale: float
    rounds_factor: float
    row: str = ""

    @property
    def who(self) -> str:
        return "user" if self.account.pw_uid else "root"

    @property
    def scratch(self) -> Path:
        """A folder that goes with the row."""
        return self.top / "row"

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def rounds(self, full: int) -> int:
        return max(1, round(full * min(1, self.scale) * self.rounds_factor))

    def settle(self) -> None:
        """Writes new inputs out, which the kernel would do beside a measurement. Not for a quick look."""
        if self.scale >= 1:
            Command("sync", "--file-system", self.top).run()

    def compare(self, rounds: int, calls: Mapping[str, Call], pause: float = 0) -> None:
        """Ratios are to the last call."""
        *timings, baseline = interleaved(self.rounds(rounds), calls, pause)
        for timing in timings:
            self.report(timing, baseline)

    def alone(self, rounds: int, calls: Mapping[str, Call]) -> None:
        """For work that no other tool does."""
        for timing in interleaved(self.rounds(rounds), calls):
            self.report(timing)

    def once(self, name: str, call: Call) -> None:
        self.report(Timing(name, [timed(call.first)], call.peak_kib()))

    def report(self, timing: Timing, baseline: Timing | None = None) -> None:
        self.tables.times(self.row, self.who, timing, baseline)

    def run(self, name: str) -> None:
        self.row, state = name, self.top / "state"
        with self._as(self.account.pw_uid, self.account.pw_gid):
            (self.scratch / "home").mkdir(parents=True)
            os.environ.clear()
            os.environ.update(PATH=SHORT_PATH, HOME=f"{self.scratch}/home", USER=self.account.pw_name)
            os.environ.update(LANG="C.UTF-8", TH_STATE_DIR=str(state))
            os.chdir(checkout(self.scratch / "ws"))
            ROWS[name](self)
            os.chdir(self.top)
            # The key and the caches stay, as a user's do.
            if (ledger := state / "ledger.intoto.jsonl").exists():
                Command(self.th, "verify", "--require-sandbox", env={"TH_STATE_DIR": str(state)}).run()
                ledger.unlink()
            shutil.rmtree(self.scratch)

    @contextmanager
    def fetching(self) -> Iterator[None]:
        """Acts as the caller, whose files this user may not be able to read. What it makes is the user's."""
        with self._as(os.getresuid()[2], os.getresgid()[2]):
            yield
            if os.getuid() != self.account.pw_uid:
                Command("chown", "-R", f"{self.account.pw_uid}:{self.account.pw_gid}", self.scratch).run()

    @staticmethod
    @contextmanager
    def _as(user: int, group: int) -> Iterator[None]:
        """Only this process keeps the saved id: a child loses it at exec, with every capability."""

        def become(user: int, group: int) -> None:
            os.setresuid(-1, os.getresuid()[2], -1)
            os.setresgid(group, group, -1)
            os.setresuid(user, user, -1)

        before = os.getuid(), os.getgid()
        become(user, group)
        try:
            yield
        finally:
            become(*before)


def checkout(path: Path) -> Path:
    subprocess.run(["git", "init", "-q", path], check=True, cwd="/")
    return path
