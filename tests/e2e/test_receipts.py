"""Every run and refusal gets a signed receipt, and `th verify` believes only what is earned."""

import base64
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import User, ok
from receipts import Json, edited, ledger, lines, listed, problems, signed_bytes, statement, with_payload


def test_a_run_is_shown_and_verified(user: User) -> None:
    commit = user.sh(
        "git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty; git rev-parse @"
    )
    ok(user.th("run", "--receipt", "r.json", "--", "echo", "hello"))
    record = user.receipt()
    assert (record["schemaVersion"], record["networkAccess"]) == ("th.run.v1", "none")
    assert record["execution"]["status"] == "passed"
    assert record["stdout"]["sha256"] == hashlib.sha256(b"hello\n").hexdigest()
    assert record["inputs"]["gitCommit"] == commit.strip()
    program = Path(record["command"]["resolvedPath"]).read_bytes()
    assert record["command"]["sha256"] == hashlib.sha256(program).hexdigest()
    assert [link["name"] for link in record["boundary"]["readings"]["links"] if link["up"]] == ["lo"]
    assert (user.workspace / "r.json").read_text() == lines(user)[0]
    assert problems(user) == problems(user, "r.json", "--require-sandbox") == []
    assert "Loopback only" in ok(user.th("show", record["runId"]))
    assert ok(user.th("show", "r.json", "--envelope")) == lines(user)[0]
    assert user.state.stat().st_mode & 0o777 == 0o700


def test_the_commit_is_found_when_packed_detached_or_in_a_worktree(ordinary: User) -> None:
    commit = ordinary.sh(
        """git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty; git rev-parse @
        git worktree add -q "$OUTSIDE/branch"; git worktree add -q --detach "$OUTSIDE/loose"
        git pack-refs --all"""
    )
    for folder in (ordinary.workspace, ordinary.outside / "branch", ordinary.outside / "loose"):
        ok(ordinary.th("run", "--", "true", cwd=folder))
        assert ordinary.receipt()["inputs"]["gitCommit"] == commit.strip(), folder


def test_a_planted_pointer_leads_to_no_commit_outside_the_workspace(ordinary: User) -> None:
    ordinary.sh(f'git init -q; echo {"a" * 40} | tee "$OUTSIDE/secret" > .git/refs/heads/own')
    for plant, commit in [
        ("echo 'ref: refs/heads/own' > .git/HEAD", "a" * 40),
        ("echo 'ref: refs/../../../outside/secret' > .git/HEAD", None),
        ('ln -s "$OUTSIDE" .git/refs/away; echo "ref: refs/away/secret" > .git/HEAD', None),
        ('ln -sf "$OUTSIDE/secret" .git/HEAD', None),
        ("rm .git/HEAD; mkfifo .git/HEAD", None),
    ]:
        ordinary.sh(plant)
        ok(ordinary.th("run", "--", "true"))
        assert ordinary.receipt()["inputs"].get("gitCommit") == commit, plant


def test_openssl_alone_verifies_the_signature(ordinary: User) -> None:
    ok(ordinary.th("run", "--", "true"))
    envelope = json.loads(lines(ordinary)[0])
    ordinary.write("key.pem", ok(ordinary.th("key")))
    (ordinary.workspace / "signature").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    check = [
        "openssl",
        "pkeyutl",
        "-verify",
        "-pubin",
        "-inkey",
        "key.pem",
        "-rawin",
        "-sigfile",
        "signature",
    ]
    for tail, code in ((b"", 0), (b" ", 1)):
        message = signed_bytes(base64.b64decode(envelope["payload"]) + tail)
        (ordinary.workspace / "message").write_bytes(message)
        assert ordinary.call(*check, "-in", "message").returncode == code


def test_every_changed_byte_of_the_payload_fails(ordinary: User) -> None:
    ok(ordinary.th("run", "--", "true"))
    line = lines(ordinary)[0]
    payload = base64.b64decode(json.loads(line)["payload"])
    flipped = [payload[:at] + bytes([byte ^ 1]) + payload[at + 1 :] for at, byte in enumerate(payload)]
    ordinary.write("changed.jsonl", "".join(with_payload(line, each) for each in [payload, *flipped]))
    done = ordinary.th("verify", "--json", "changed.jsonl")
    (summary,) = json.loads(done.stdout)["files"]
    assert (done.returncode, summary["entries"], summary["accepted"]) == (1, len(payload) + 1, 1)


def test_only_chosen_keys_are_trusted(root: User, ordinary: User) -> None:
    ok(ordinary.th("run", "--", "true"))
    theirs, mine = (
        root.write("theirs.pem", ok(ordinary.th("key"))),
        root.write("mine.pem", ok(root.th("key"))),
    )
    envelope = json.loads(lines(ordinary)[0])
    envelope["signatures"][0] |= {"keyid": "only a hint", "publicKey": theirs.read_text()}
    root.write("r.json", json.dumps(envelope))
    assert [problem["kind"] for problem in problems(root, "r.json")] == ["untrusted"]
    assert problems(root, "r.json", "--key", mine)
    assert not problems(root, "r.json", "--key", mine, "--key", theirs)
    assert "NOT VERIFIED" in ok(root.th("show", "r.json"))


UNEARNED: dict[str, Callable[[Json], object]] = {
    "no boundary": lambda record: record.update(boundary=None),
    "no routes": lambda record: record["boundary"]["readings"].pop("routes"),
    "degraded": lambda record: record["boundary"].update(provider="degraded"),
    "lost events": lambda record: record["boundary"]["readings"]["watch"].update(lost=True),
    "a link": lambda record: record["boundary"]["readings"]["links"].append(
        {"index": 99, "name": "eth0", "loopback": False, "up": True}
    ),
    "an unattested run": lambda record: record.update(runs=[{"networkAccess": "unknown"}]),
}


@pytest.mark.parametrize("change", UNEARNED)
def test_a_signed_none_that_the_readings_do_not_earn_fails(ordinary: User, change: str) -> None:
    ok(ordinary.th("run", "--", "true"))
    line, key = lines(ordinary)[0], ordinary.state / "signing-key.pem"
    assert not problems(ordinary, ordinary.write("same.json", edited(line, lambda _: None, key)))
    forged = ordinary.write("forged.json", edited(line, UNEARNED[change], key))
    assert [problem["kind"] for problem in problems(ordinary, forged)] == ["unearned"]
    assert [entry["networkAccess"] for entry in listed(ordinary, "--file", forged)] == ["unknown"]


def test_no_variables_value_is_in_any_receipt(user: User) -> None:
    env = {"PASSED": "secret-1", "DROPPED": "secret-2", "RUSTFLAGS": "secret-3"}
    ok(user.job("echo $PASSED $SET", "-e", "PASSED", "-e", "SET=secret-4", env=env))
    assert user.th("run", "-e", "SET=secret-5", "--", "no-such-command", env=env).returncode == 127
    assert user.th("run", "-e", "BAD NAME=secret-6", "--", "true", env=env).returncode == 125
    assert user.th("run", "-p", user.write("p.toml", 'env = "SET=secret-7"'), "--", "true").returncode == 125
    records = [statement(line)["predicate"] for line in lines(user)]
    assert [record["execution"]["status"] for record in records] == ["passed", *["refused"] * 3]
    assert {"PASSED", "SET"} <= set(records[0]["policy"]["variables"])
    assert "secret-" not in json.dumps(records)
    assert [problem["kind"] for problem in problems(user, "--require-sandbox")] == ["not-sandboxed"] * 3


def test_many_first_runs_share_one_key_and_one_chain(user: User) -> None:
    runs = [user.start(user.binary, "run", "--", "true") for _ in range(24)]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0)] * 24
    assert [statement(line)["predicate"]["ledger"]["sequence"] for line in lines(user)] == list(range(1, 25))
    assert not problems(user)


@pytest.mark.parametrize(
    "setting",
    [
        "TH_STATE_DIR=/proc/nowhere th run",
        'chmod 400 "$TH_STATE_DIR"/ledger*; th run',
        'chmod 644 "$TH_STATE_DIR"/signing-key.pem; th run',
        "ulimit -f 8; th run",
        "TH_SIGNING_KEY=mangled th run",
        "th run --receipt absent/r.json",
        "th run --receipt /usr/r.json",
        'th run --receipt "$TH_STATE_DIR/signing-key.pem"',
    ],
)
def test_a_job_does_not_start_if_its_receipt_cannot_be_stored(ordinary: User, setting: str) -> None:
    ok(ordinary.th("run", "--", "true"))
    done = ordinary.call("bash", "-c", f"{setting} -- touch ran")
    assert (done.returncode, "did not start" in done.stderr) == (125, True), done.stderr
    assert not (ordinary.workspace / "ran").exists()


def test_a_receipt_is_never_written_through_a_link_that_the_job_planted(user: User) -> None:
    user.sh('mkdir out; echo kept > "$OUTSIDE/r.json"')
    ok(user.job(f"ln -s {user.outside}/r.json r.json", "--receipt", "r.json"))
    assert not problems(user, "r.json")
    during = user.job(f"rmdir out; ln -s {user.outside} out", "--receipt", "out/r.json")
    later = user.job("true", "--receipt", "out/r.json")
    assert [(done.returncode, "symbolic link" in done.stderr) for done in (during, later)] == [
        (125, True)
    ] * 2
    assert (user.outside / "r.json").read_text() == "kept\n"


def test_a_receipt_can_go_to_a_descriptor(user: User) -> None:
    assert user.sh("th run --receipt /dev/fd/3 -- true 3>&1 | cat") == lines(user)[0]
    user.sh("th run --receipt /dev/stdout -- true > r.json")
    assert (user.workspace / "r.json").read_text() == lines(user)[1]


def test_a_supplied_key_signs_and_no_job_can_read_it(ordinary: User) -> None:
    public = ordinary.sh(
        "openssl genpkey -algorithm ed25519 | tee key.pem | openssl pkey -pubout | tee pub.pem"
    )
    text = {"TH_SIGNING_KEY": (ordinary.workspace / "key.pem").read_text()}
    assert ok(ordinary.th("key", env=text)) == public
    assert "PRIVATE" not in ok(ordinary.job("env", env=text))
    done = ordinary.job("cat key.pem", env={"TH_SIGNING_KEY": "key.pem"})
    assert (done.returncode, done.stdout, "--hide" in done.stderr) == (125, "", True)
    ok(ordinary.job("! cat key.pem", "--hide", "key.pem", env={"TH_SIGNING_KEY": "key.pem"}))
    assert not problems(ordinary, "--key", "pub.pem")
    assert not (ordinary.state / "signing-key.pem").exists()


def test_receipts_of_a_rotated_key_still_verify(ordinary: User) -> None:
    ordinary.sh("th run -- true; th key > old.pem; th key rotate > new.pem; th run -- true")
    assert not problems(ordinary)
    assert [problem["place"] for problem in problems(ordinary, "--key", "old.pem")] == [
        f"{ledger(ordinary)}:2"
    ]
    assert [problem["place"] for problem in problems(ordinary, "--key", "new.pem")] == [
        f"{ledger(ordinary)}:1"
    ]


def test_files_verify_as_people_save_them(ordinary: User) -> None:
    ordinary.sh("th run -- true; th run -- true")
    key, (first, second) = ok(ordinary.th("key")), lines(ordinary)

    def saved(name: str, text: str, encoding: str = "utf-8-sig") -> str:
        (ordinary.workspace / name).write_text(f"\n{text}\n\n", encoding, newline="\r\n")
        return name

    for text in (second, json.dumps(json.loads(second), indent=2), f"{first}\n{second}"):
        assert not problems(ordinary, saved("r.json", text), "--key", saved("key.pem", key))
    for args in ([saved("wide.json", first, "utf-16")], ["--key", saved("wide.pem", key, "utf-16")]):
        done = ordinary.th("verify", *args)
        assert (done.returncode, "UTF-16" in done.stderr) == (2, True)


def test_show_explains_a_failed_job(user: User) -> None:
    user.sh('echo A=1 > .env; echo data > "$OUTSIDE/data"; git init -q')
    assert user.th("run", "--", "cat", user.outside / "data", env={"API_TOKEN": "x"}).returncode == 1
    page = ok(user.th("show"))
    for expected in (
        f"--ro {user.outside}/data",
        f"{user.workspace}/.env",
        ".git/hooks",
        "API_TOKEN",
        "-e NAME",
    ):
        assert expected in page
    ok(user.job("touch made", "--scratch"))
    assert "added    made" in ok(user.th("show"))
    ok(user.job("touch .mcp.json"))
    assert ".mcp.json is now" in ok(user.th("show"))


def test_escapes_in_a_receipt_show_as_text(ordinary: User) -> None:
    hostile = "\x1b]0;x\x07\x9b2J\u202e\nSignature   verified"
    ok(ordinary.th("run", "--scratch", "--", "touch", hostile))
    for args in (["show"], ["show", "--json"], ["log"], ["log", "--json"]):
        printed = ok(ordinary.th(*args))
        assert printed.replace("\n", "").isprintable(), args
        assert printed.count("\nSignature") <= 1
    assert ordinary.receipt()["command"]["args"] == [hostile]
