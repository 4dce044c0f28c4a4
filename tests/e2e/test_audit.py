"""The release audit and the reviewer's pack notice any change, and lead nowhere outside."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from checks import Checks
from harness import User, ok
from receipts import Json, edited, problems, statement, with_payload

HOSTILE = "<script>alert(1)</script> [link](http://example.invalid) | \x1b[2J\n# Heading"
REQUIRED = ("--require-sandbox", "--require-z3")
ONLY_Z3 = {f"TRUTH_HARNESS_{name}": "/absent" for name in ("LEAN", "MAXIMA", "CVC5")}


@pytest.fixture
def stocked(checks: Checks) -> Checks:
    """A workspace with one claim that holds and everything that `REQUIRED` names."""
    checks.user.env |= ONLY_Z3
    checks.user.write("proofs/a.smt2", "(declare-const x Int)(assert (< x 0 x))(check-sat)\n")
    checks.run("claim", "add", HOSTILE, "--smt", "proofs/a.smt2", "--expect", "unsat")
    checks.run("workspace", "release-audit", *REQUIRED, code=1)
    checks.user.sh(checks.run("workspace", "credibility-actions", *REQUIRED).stdout)
    checks.run("workspace", "release-audit", *REQUIRED)
    checks.user.sh('th key > "$OUTSIDE/key.pem"')
    return checks


def each_change(top: Path) -> Iterator[tuple[Path, str]]:
    """Changes each file in turn, in several ways, and puts it back."""
    for path in sorted(path for path in top.rglob("*") if path.is_file()):
        original = path.read_bytes()
        middle = len(original) // 2
        for how, changed in {
            "flipped": original[:middle] + bytes([original[middle] ^ 1]) + original[middle + 1 :],
            "extended": original + b"x",
            "emptied": b"",
            "hint": original.replace(b'"keyid":"', b'"keyid":"0'),
        }.items():
            if changed != original:
                path.write_bytes(changed)
                yield path, how
        path.write_bytes(original)


def gaps(checks: Checks, *flags: str) -> list[tuple[str, str]]:
    done = checks.user.th("workspace", "release-audit", "--json", *flags)
    found = [(gap["kind"], gap["subject"]) for gap in json.loads(done.stdout)["gaps"]]
    assert done.returncode == (1 if found else 0)
    return found


def test_a_flag_requires_what_it_names(checks: Checks) -> None:
    assert gaps(checks) == [("missing", ".truth-harness")]
    checks.run("workspace", "init")
    assert gaps(checks, "--require-sandbox") == [("missing", "the sandbox")]
    checks.run("sandbox-status", "--write")
    assert gaps(checks, "--require-sandbox") == []
    assert gaps(checks, "--require-docker-core") == [("missing", name) for name in ("Z3", "cvc5", "Maxima")]


def test_saved_runs_count_on_a_host_without_engines(stocked: Checks) -> None:
    stocked.user.env["TRUTH_HARNESS_Z3"] = "/absent"
    stocked.run("engines", "verify", "--write", "--require-z3", code=1)
    assert gaps(stocked, *REQUIRED) == []
    assert gaps(stocked, "--require-lean") == [("missing", "Lean")]


def test_a_finding_counts_only_with_its_receipt(stocked: Checks) -> None:
    (receipt,) = stocked.folder.glob(".truth-harness/th/receipts/sandbox_run_*")
    receipt.unlink()
    assert [kind for kind, _ in gaps(stocked, *REQUIRED)] == ["forged", "forged", "missing"]
    stocked.run("workspace", "credibility-pack", "pack", code=1)
    assert not (stocked.folder / "pack").exists()


def test_no_changed_file_of_a_workspace_passes_or_raises_a_label(stocked: Checks) -> None:
    changed = {
        path for path, how in each_change(stocked.folder) if gaps(stocked) or pytest.fail(f"{path} {how}")
    }
    assert len(changed) > 10
    stocked.run("claim", "add", "False", "--smt", "proofs/a.smt2", "--expect", "sat")
    for path, how in each_change(stocked.folder):
        claims = stocked.json("claim", "list")["claims"]
        assert all(claim["label"] == "unverified" for claim in claims if claim["statement"] == "False"), (
            path,
            how,
        )


def test_a_pack_verifies_elsewhere_and_only_whole(stocked: Checks, root: User) -> None:
    ok(stocked.user.job("echo made > out", "--artifact", "out"))
    run_id = stocked.user.receipt()["runId"]
    stocked.run("workspace", "credibility-pack", "pack", "--include", run_id, *REQUIRED)
    stocked.run("workspace", "credibility-pack", "pack", code=2)
    pack = Path(shutil.copytree(stocked.folder / "pack", root.workspace / "moved"))
    key = ("--key", stocked.user.outside / "key.pem")
    assert "smt-checked" in ok(
        root.th("verify", pack, *key, "--require-sandbox", "--artifact", stocked.folder / "out")
    )
    assert not root.state.exists()
    assert problems(root, pack)

    for path, how in each_change(pack):
        assert problems(root, pack, *key), (path, how)
    for path in [path for path in pack.rglob("*") if path.is_file()]:
        aside = path.rename(root.outside / "aside")
        assert problems(root, pack, *key), path
        path.symlink_to(aside)
        assert problems(root, pack, *key), path
        aside.replace(path)
    assert not problems(root, pack, *key)
    (pack / "workspace/.truth-harness/extra").touch()
    assert problems(root, pack, *key)


def test_the_report_shows_text_as_text_and_says_what_is_open(stocked: Checks) -> None:
    stocked.run("claim", "add", "Unproven", "--operation", "expand", "--expression", "x", "--result", "x")
    stocked.run("workspace", "credibility-pack", "pack", code=1)
    page, markdown = [(stocked.folder / f"pack/report.{kind}").read_text() for kind in ("html", "md")]
    for report in (page, markdown):
        assert "did NOT pass" in report
        assert "unverified (open): Unproven" in report
        assert not any(raw in report for raw in ("<script>", "\x1b", "\n# Heading"))
    assert "[link](" not in markdown
    assert "did NOT pass" in stocked.run("verify", "pack").stdout.splitlines()[-1]


def test_a_signed_pack_can_neither_lead_outside_nor_overstate(stocked: Checks) -> None:
    user, key = stocked.user, Path(stocked.user.env["TH_STATE_DIR"]) / "signing-key.pem"
    stocked.run("workspace", "credibility-pack", "pack")
    manifest = stocked.folder / "pack/pack.intoto.jsonl"
    original = manifest.read_text()

    def signed(line: str) -> str:
        """With the key id that `th` writes."""
        hint = json.loads(original)["signatures"][0]["keyid"]
        return line.replace('{"sig"', f'{{"keyid":"{hint}","sig"')

    def overstate(record: Json) -> None:
        record["reported"]["labels"] = dict.fromkeys(record["reported"]["labels"], "proved")

    manifest.write_text(signed(edited(original, lambda _: None, key)))
    assert not problems(user, "pack")
    manifest.write_text(signed(edited(original, overstate, key)))
    assert [problem["kind"] for problem in problems(user, "pack")] == ["unearned"]

    body = statement(original)
    source = next(each for each in body["subject"] if each["name"].endswith("a.smt2"))
    for name in ("../proofs/a.smt2", str(stocked.folder / "proofs/a.smt2")):
        payload = json.dumps(body | {"subject": [*body["subject"], source | {"name": name}]})
        manifest.write_text(signed(with_payload(original, payload.encode(), key)))
        assert [problem["detail"] for problem in problems(user, "pack")] == ["it is missing"]


def test_a_source_behind_a_link_is_not_read_or_packed(stocked: Checks) -> None:
    stocked.user.sh('mv proofs "$OUTSIDE"; ln -s "$OUTSIDE/proofs" proofs; ln -s "$OUTSIDE" door')
    assert [kind for kind, _ in gaps(stocked)] == ["stale"]
    stocked.run("workspace", "credibility-pack", "pack", code=1)
    assert not list((stocked.folder / "pack").rglob("*.smt2"))
    stocked.run("workspace", "credibility-pack", "door/pack", code=2)
