"""A project that lies where every job reads, as `/usr/src/app` does."""

import json

from agents import answers, jsonl
from checks import Checks
from harness import User, ok

READ_BOTH = jsonl({"command": ["cat", "/usr/src/.env", "/usr/src/open"]})


def in_usr_src(root: User, script: str, stdin: str = "") -> str:
    root.write(".env", "hunter2")
    root.write("open", "(check-sat)")
    bound = f"mount --bind . /usr/src && cd /usr/src && mkdir -p sub && {script}"
    return ok(root.call("unshare", "--mount", "sh", "-c", bound, input=stdin))


def test_a_job_with_another_workspace_or_none_cannot_read_its_secrets(root: User) -> None:
    assert in_usr_src(root, "cat /usr/src/.env") == "hunter2"
    for start in ("th batch", "cd sub && th batch", "HOME=/usr/src th batch"):
        (answer,) = answers(in_usr_src(root, start, READ_BOTH))
        assert answer["record"]["stdout"]["text"] == "(check-sat)", start
    assert "denied" in in_usr_src(root, 'th run --workspace "$OUTSIDE" cat /usr/src/.env 2>&1; true')


def test_a_job_cannot_unhide_them_with_a_repository_of_its_own(root: User) -> None:
    script = "git init -q && cd sub && th run git init -q . && ls -d .git && th run cat ../.env 2>&1; true"
    assert in_usr_src(root, script) == ".git\ncat: ../.env: Permission denied\n"


def test_a_replay_from_elsewhere_hides_what_the_run_hid(root: User) -> None:
    (answer,) = answers(in_usr_src(root, "th batch", READ_BOTH))
    replay = f'cd "$OUTSIDE" && th replay --json {answer["record"]["runId"]}'
    compared = json.loads(in_usr_src(root, replay))["compared"]
    assert {each["verdict"] for each in compared} == {"same"}


def test_a_folder_that_cannot_be_listed_is_hidden_whole(root: User, ordinary: User) -> None:
    root.sh("chmod 711 .")
    ids = f"--reuid {ordinary.account.pw_uid} --regid {ordinary.account.pw_gid} --clear-groups"
    as_ordinary = f"setpriv {ids} env HOME={ordinary.home} TH_STATE_DIR={ordinary.state}"
    assert in_usr_src(root, f"{as_ordinary} cat /usr/src/.env") == "hunter2"
    (answer,) = answers(in_usr_src(root, f"{as_ordinary} th batch", READ_BOTH))
    assert answer["record"]["stderr"]["text"].count("Permission denied") == 2


def test_an_engine_sees_nothing_of_it(root: User) -> None:
    spy = Checks(root).program("z3", "cat /usr/src/.env /usr/src/open 2>&1 | tr -d '\\n' >&2")
    assert in_usr_src(root, f"th smt check open --z3-command {spy}").count("Permission denied") == 2
    assert "smt-checked" in in_usr_src(root, "th smt check open")
