"""Other tools read what `th` writes, and `th` reads what its first version wrote."""

import json
import shutil
from pathlib import Path

import pytest
from checks import Checks
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf.json_format import Parse
from harness import CHECKOUT, User, ok
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from jsonschema import Draft202012Validator
from receipts import edited, ledger, lines, listed, problems, run_id, statement
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

FIRST = CHECKOUT / "tests/fixtures/0.1.0"
SCHEMA = Draft202012Validator(json.loads((CHECKOUT / "docs/schemas/receipt.schema.json").read_text()))


def test_securesystemslib_and_in_toto_accept_a_receipt(ordinary: User) -> None:
    ordinary.sh("th run -- true; th run --artifact out -- sh -c 'echo 1 > out'")
    public = json.loads(ok(ordinary.th("key", "--json")))
    key = SSlibKey.from_crypto(load_pem_public_key(public["pem"].encode()), keyid=public["keyId"])
    for line in lines(ordinary):
        envelope = Envelope.from_dict(json.loads(line))
        assert list(envelope.verify([key], 1)) == [key.keyid]
        Statement.copy_from_pb(Parse(envelope.payload, statement_pb2.Statement())).validate()
        with pytest.raises(VerificationError):
            Envelope.from_dict(json.loads(edited(line, lambda run: run.update(title="x")))).verify([key], 1)


def test_the_schema_describes_every_kind_of_receipt(checks: Checks) -> None:
    user = checks.user
    user.env |= {f"TRUTH_HARNESS_{name}": "/absent" for name in ("LEAN", "MAXIMA")}
    user.env |= {"TH_STATE_DIR": str(user.state), "GITHUB_ACTIONS": "true"}
    user.sh("""echo '(check-sat)' > a.smt2; ! th run -- no-such-command; ! th run -t 10ms -- sleep 5
        th run --scratch --input a.smt2 --artifact out -e A=1 -- touch out; th run -- touch .mcp.json
        th claim add Trivial --smt a.smt2 --expect sat; th claim check; th engines verify --write
        th sandbox-status --write; th workspace credibility-pack pack; th log archive old.jsonl""")
    statements = [
        statement(line) for line in (user.workspace / "old.jsonl").read_text().splitlines() + lines(user)
    ]
    for each in statements:
        SCHEMA.validate(each)
    described = {rule["if"]["properties"]["predicateType"]["const"] for rule in SCHEMA.schema["allOf"]}
    assert {each["predicateType"] for each in statements} == described
    statements[0]["predicate"]["networkAccess"] = "full"
    assert not SCHEMA.is_valid(statements[0])


def test_the_first_versions_files_still_open(root: User) -> None:
    shutil.copytree(FIRST / "state", root.state)
    (root.state / "signing-key.pem").chmod(0o600)
    old = lines(root)
    assert ok(root.th("key")) in (FIRST / "keys.pem").read_text()
    assert all(entry["verified"] for entry in listed(root, "--all"))
    for line in old:
        SCHEMA.validate(statement(line))
        assert "NOT VERIFIED" not in ok(root.th("show", run_id(line)))

    ok(root.th("run", "--", "true"))
    assert not problems(root, FIRST / "archive.intoto.jsonl", ledger(root))
    assert not problems(
        root, FIRST / "run.json", "--key", FIRST / "keys.pem", "--artifact", root.write("out", "42\n")
    )
    (pack,) = json.loads(ok(root.th("verify", "--json", Path(FIRST / "pack"), "--require-sandbox")))["packs"]
    assert [claim["label"] for claim in pack["audit"]["claims"]] == ["smt-checked", "cross-checked", "proved"]
