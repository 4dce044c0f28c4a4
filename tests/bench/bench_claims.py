"""Claims, the audit and the reviewer's pack."""

import json
import subprocess
from pathlib import Path

import clients
from bench import Bench, checkout, row
from measure import Command


def make_claims(bench: Bench, workspace: Path, count: int) -> Path:
    """Each has a file of its own, and is met."""
    th, place = bench.th, f"--workspace={checkout(workspace)}"
    for number in range(count):
        file = workspace / f"{number}.smt2"
        file.write_text(f"(set-logic QF_LIA)(declare-const x Int)(assert (> x {number}))(check-sat)")
        need = (f"--smt={file}", "--expect=sat", "--solver=cvc5")
        Command(th, "claim", "add", place, f"x can pass {number}", *need).run()
    Command(th, "claim", "check", place).run()
    return workspace


@row("claims/review")
def review(bench: Bench) -> None:
    count = bench.size(20)
    make_claims(bench, Path.cwd(), count)
    listed = json.loads(subprocess.check_output([bench.th, "claim", "list", "--json"]))
    commands = ["claim list", "claim show", "claim check", "workspace run-next", "workspace release-audit"]
    extra = {"claim show": [listed["claims"][0]["claimId"]]}
    calls = {
        f"`th {words}`, {count} claims": Command(bench.th, *words.split(), *extra.get(words, []))
        for words in commands
    }
    with clients.web(bench) as web:
        bench.alone(30, calls | {f"`GET /api/claims`, {count} claims": web.get("/api/claims")})
    bench.once("`th workspace credibility-pack`", Command(bench.th, "workspace", "credibility-pack", "pack"))
    bench.alone(30, {"`th verify` of the pack": Command(bench.th, "verify", "pack")})
    bench.once("`th claim add`", Command(bench.th, "claim", "add", "again", "--smt=0.smt2", "--expect=sat"))
