"""`th sandbox-status`, its finding, and `th workspace init`."""

import hashlib
import json
import re
from pathlib import Path

from harness import User, ok
from receipts import problems, statement

STATUS_FIELDS = """schemaVersion platform available provider processSandbox networkIsolation
    filesystemIsolation canAttestNetworkNone reason notes"""
FINDING_FIELDS = """schemaVersion runId title summary createdAt status localOnly networkAccess replay
    measurement artifacts tags limitations warnings"""


def test_it_prints_each_check_and_stores_nothing(user: User) -> None:
    page = ok(user.th("sandbox-status"))
    assert page.startswith("networkAccess: none\n")
    assert page.count("  pass  ") == 8
    status = json.loads(ok(user.th("code", "sandbox-status", "--json", cwd=user.home)))
    assert list(status) == STATUS_FIELDS.split()
    assert (status["available"], status["provider"], status["canAttestNetworkNone"]) == (True, "custom", True)
    assert not list(user.workspace.iterdir())


def test_write_stores_the_finding_its_twin_and_a_receipt_for_both(user: User) -> None:
    reply = json.loads(ok(user.th("sandbox-status", "--write", "--json")))
    assert list(reply) == ["status", "written", "result"]
    assert list(reply["result"]) == ["record", "jsonPath", "markdownPath", "markdown"]
    record, path = reply["result"]["record"], Path(reply["result"]["jsonPath"])
    assert list(record) == FINDING_FIELDS.split()
    assert re.fullmatch("sandbox_run_[0-9a-f]{16}", record["runId"])
    assert path.name == f"{record['createdAt'][:10]}-{record['runId']}-sandbox-run.json"
    assert json.loads(path.read_text()) == record
    assert record["measurement"] == reply["status"]
    tags = ["code-run-sandbox", "custom", "enforced", "network-none-attested", "passed", "sandbox-evidence"]
    assert record["tags"] == tags
    assert '""' not in json.dumps(record)

    (receipt,) = user.workspace.glob(".truth-harness/th/receipts/*")
    assert str(receipt.relative_to(user.workspace)) in record["measurement"]["notes"][-1]
    assert not problems(user, receipt, "--require-sandbox")
    subjects = {each["name"]: each["digest"]["sha256"] for each in statement(receipt.read_text())["subject"]}
    names = record["artifacts"].values()
    assert subjects == {
        name: hashlib.sha256((user.workspace / name).read_bytes()).hexdigest() for name in names
    }


def test_a_failed_measurement_writes_no_finding(ordinary: User) -> None:
    script = "echo 0 > /proc/sys/user/max_net_namespaces; th sandbox-status --write --json"
    done = ordinary.call("unshare", "--map-root-user", "sh", "-c", script)
    reply = json.loads(done.stdout)
    assert (done.returncode, reply["written"], reply["status"]["available"]) == (1, False, False)
    assert not list(ordinary.workspace.glob(".truth-harness/findings/*"))
    (receipt,) = ordinary.workspace.glob(".truth-harness/th/receipts/*")
    assert [problem["kind"] for problem in problems(ordinary, receipt, "--require-sandbox")] == [
        "not-sandboxed"
    ]


def test_write_follows_no_planted_link(user: User) -> None:
    for link in (".truth-harness", ".truth-harness/findings", ".truth-harness/th/receipts"):
        user.sh(f'rm -rf .truth-harness; mkdir -p $(dirname {link}); ln -s "$OUTSIDE" {link}')
        done = user.th("sandbox-status", "--write")
        assert (done.returncode, "symbolic link" in done.stderr) == (2, True), done.stderr
        assert not list(user.outside.iterdir())


def test_init_is_idempotent(user: User) -> None:
    ok(user.th("workspace", "init", "--name", "Local Math Lab"))
    path = user.workspace / ".truth-harness/project.json"
    first = path.read_text()
    project = json.loads(first)
    assert project["displayName"] == "Local Math Lab"
    assert re.fullmatch("th_[0-9a-f]{16}", project["projectId"])
    (user.workspace / ".truth-harness/vault").rmdir()
    ok(user.th("workspace", "init", ".", "--name", "Another"))
    assert path.read_text() == first
    assert [(user.workspace / folder).is_dir() for folder in project["directories"].values()] == [True] * 29


def test_what_root_writes_belongs_to_the_workspaces_owner(root: User, ordinary: User) -> None:
    ok(root.th("sandbox-status", "--write", "--workspace", ordinary.workspace))
    assert {path.stat().st_uid for path in ordinary.workspace.rglob("*")} == {ordinary.account.pw_uid}
