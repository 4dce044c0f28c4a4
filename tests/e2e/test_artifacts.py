"""`--input`, `--artifact` and `th replay`: what a run read and made, and whether it does so again."""

import hashlib
import json
from operator import methodcaller
from pathlib import Path

import pytest
from harness import User, ok
from receipts import Json, edited, lines, problems, statement

BUILD = "mkdir out; tr a-z A-Z < in.txt > out/upper.txt; echo built; echo note >&2"
FLAGS = ("--input", "in.txt", "--artifact", "out/upper.txt", "--receipt", "r.json")


def subjects(user: User) -> list[str]:
    return [
        each["name"] for each in statement(lines(user)[-1])["subject"] if not each["name"].startswith("run_")
    ]


def unmatched(user: User, *args: str | Path) -> dict[str, str]:
    """What a replay found different or could not compare. Its exit code must agree."""
    done = user.th("replay", "--json", *args)
    compared = json.loads(done.stdout)["compared"]
    found = {each["what"]: each["detail"] for each in compared if each["verdict"] != "same"}
    assert compared
    assert done.returncode == (1 if found else 0), done.stderr
    return found


def test_only_what_the_run_made_or_changed_is_a_subject(user: User) -> None:
    user.sh("mkdir out; for name in old touched same edited gone; do echo $name > out/$name; done")
    script = (
        "cd out; touch touched; echo same > same; echo 2 >> edited; rm gone; echo new > new; ln -s old link"
    )
    ok(user.job(f"{script}; mkfifo fifo; cat old", "--artifact", "out", "--receipt", "r.json"))
    assert subjects(user) == ["out/edited", "out/new"]
    user.sh("cp out/new renamed; touch empty")
    assert not problems(user, "r.json", "--artifact", "out/edited", "--artifact", "renamed")
    for path in ("out/old", "out/touched", "out/same", "out", "empty"):
        assert [problem["kind"] for problem in problems(user, "r.json", "--artifact", path)] == [
            "artifact"
        ], path


def test_a_folder_verifies_only_as_the_run_left_it(ordinary: User) -> None:
    ok(ordinary.job("mkdir -p out/sub; echo a > out/a; echo b > out/sub/b", "--artifact", "out"))
    assert not problems(ordinary, "--artifact", "out")
    for change in ("rm a", "echo c > c", "echo x >> a", "mv a t; mv sub/b a; mv t sub/b", "ln -s a link"):
        ordinary.sh(f"rm -rf copy; cp -r out copy; cd copy; {change}")
        assert problems(ordinary, "--artifact", "copy"), change


def test_no_planted_link_or_secret_is_hashed(user: User) -> None:
    user.sh('echo secret | tee "$OUTSIDE/file" > .env')
    script = f"ln -s {user.outside}/file a; ln -s {user.outside} b"
    ok(user.job(script, "--artifact", "a", "--artifact", "b/file", "--artifact", ".", "--input", "."))
    before = user.receipt()["inputs"]["paths"]
    assert subjects(user) == []
    for flag, path in (
        ("--input", "a"),
        ("--input", "b/file"),
        ("--input", ".env"),
        ("--artifact", "/usr/x"),
    ):
        assert user.job("touch ran", flag, path).returncode == 125, path
    assert user.job("touch ran", "--input", "absent").returncode == 125
    assert not (user.workspace / "ran").exists()
    user.sh("rm a b; echo other > .env; th run --input . -- true")
    assert user.receipt()["inputs"]["paths"] == before
    assert hashlib.sha256(b"secret\n").hexdigest() not in str([statement(line) for line in lines(user)])


def test_a_scratch_runs_artifact_is_hashed_before_it_is_dropped(user: User) -> None:
    ok(user.job("echo made > out", "--scratch", "--artifact", "out"))
    assert not (user.workspace / "out").exists()
    assert not problems(user, "--artifact", user.write("mine", "made\n"))


def test_a_replay_makes_the_artifact_again_and_touches_no_real_file(user: User) -> None:
    user.write("in.txt", "text\n")
    ok(user.job(BUILD, *FLAGS))
    assert not unmatched(user, "r.json")
    assert not unmatched(user, statement(lines(user)[0])["predicate"]["runId"])
    user.write("in.txt", "other\n")
    assert list(unmatched(user, "r.json")) == ["input in.txt", "artifact out/upper.txt"]
    assert (user.workspace / "out/upper.txt").read_text() == "TEXT\n"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("echo '# edited' >> tool", "executable"),
        ("echo 'echo 1 > out; echo more' > steps", "stdout"),
        ("echo 'echo 1 > out; echo more >&2' > steps", "stderr"),
        ("echo 'echo 1 > out; exit 3' > steps", "exit code"),
        ("echo true > steps", "artifact out"),
        ("rm tool", "the run"),
    ],
)
def test_each_mismatch_is_named(ordinary: User, change: str, named: str) -> None:
    ordinary.sh("printf '#!/bin/sh\\n. ./steps\\n' > tool; chmod +x tool; echo 'echo 1 > out' > steps")
    ok(ordinary.th("run", "--artifact", "out", "--receipt", "r.json", "--", "./tool"))
    assert not unmatched(ordinary, "r.json")
    ordinary.sh(change)
    assert named in unmatched(ordinary, "r.json")


def test_an_edit_in_place_replays_only_from_the_file_as_it_was(ordinary: User) -> None:
    ordinary.write("log", "a\n")
    ok(ordinary.job("echo b >> log", "--artifact", "log"))
    edit = ordinary.receipt()["runId"]
    assert ordinary.th("replay", edit).returncode == 1
    ordinary.write("log", "a\n")
    ok(ordinary.th("replay", edit))


def test_merged_output_odd_arguments_and_a_read_only_workspace_replay(ordinary: User) -> None:
    ordinary.sh(r"""mkdir -p sub out; cd sub
        th run --receipt ../1.json --workspace .. -- sh -c 'pwd; echo "$0" >&2; pwd' $'\xff' &> /dev/null
        cd ..; th run --receipt 2.json --read-only --rw out --artifact out -- sh -c 'echo 1 > out/a'
        th run --receipt 3.json --read-only -- sh -c '! touch a'""")
    assert [unmatched(ordinary, f"{number}.json") for number in (1, 2, 3)] == [{}] * 3


def test_a_replay_that_matches_says_that_stdin_was_not_compared(ordinary: User) -> None:
    ok(ordinary.job("cat > /dev/null", "--receipt", "r.json", input="unrecorded"))
    assert "Stdin was not compared" in ok(ordinary.th("replay", "r.json"))


def test_what_a_receipt_cannot_repeat_fails(ordinary: User) -> None:
    ok(ordinary.job("echo $MODE", "-e", "MODE=fast", "--receipt", "r.json"))
    assert "-e MODE=VALUE" in unmatched(ordinary, "r.json")["the run"]
    assert not unmatched(ordinary, "r.json", "-e", "MODE=fast")
    ordinary.th("run", "--receipt", "refused.json", "--", "no-such-command")
    assert "refused" in unmatched(ordinary, "refused.json")["the run"]
    ordinary.write("forged.json", edited(lines(ordinary)[0], lambda run: run["command"].update(args=[])))
    count = len(lines(ordinary))
    assert (ordinary.th("replay", "forged.json").returncode, len(lines(ordinary))) == (1, count)


def test_someone_elses_receipt_grants_nothing(root: User, ordinary: User) -> None:
    ordinary.sh('echo data > "$OUTSIDE/file"; th key > key.pem')
    flags: list[str | Path] = ["--ro", ordinary.outside, "-e", "TOKEN", "--receipt", "r.json"]
    ok(ordinary.job(f"cat {ordinary.outside}/file; echo ${{#TOKEN}}", *flags, env={"TOKEN": "abc"}))
    theirs: list[str | Path] = [ordinary.workspace / "r.json", "--key", ordinary.workspace / "key.pem"]
    root.env["TOKEN"] = "xyz"
    assert f"--ro {ordinary.outside} -e TOKEN" in unmatched(root, *theirs)["the run"]
    assert not root.state.exists()
    assert not unmatched(root, *theirs, "--ro", ordinary.outside, "-e", "TOKEN")
    assert root.receipt()["policy"]["workspace"] == str(root.workspace)


def test_no_path_in_a_receipt_leads_a_replay_outside(root: User, ordinary: User) -> None:
    root.sh("th run -- true; th key > key.pem")
    ordinary.sh('echo secret > "$OUTSIDE/file"; ln -s "$OUTSIDE" door')
    key = ordinary.write("key.pem", ok(root.th("key")))
    for path in (f"{ordinary.outside}/file", "../outside/file", "door/file"):
        made = {
            "path": "made",
            "absentBefore": path,
            "changed": [{"path": path, "before": None, "after": "0"}],
        }
        changes: list[Json] = [{"inputs": {"paths": [{"path": path, "sha256": "0"}]}}, {"artifacts": [made]}]
        for change in [*changes, {"artifacts": [{"path": path}]}]:
            forged = edited(lines(root)[0], methodcaller("update", change), root.state / "signing-key.pem")
            found = unmatched(ordinary, ordinary.write("r.json", forged), "--key", key)
            assert found, change
            assert hashlib.sha256(b"secret\n").hexdigest() not in str(found)
    assert (ordinary.outside / "file").read_text() == "secret\n"


def test_a_file_in_two_artifacts_is_one_subject(ordinary: User) -> None:
    ok(ordinary.job("mkdir o; echo 1 > o/a", "--artifact", "o", "--artifact", "o/a"))
    assert subjects(ordinary) == ["o/a"]
