"""A sandbox that was built ahead shows a job what a cold one would, and serves it alone."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from agents import OPT_IN, Server, answers, held_jobs, jsonl, proc_text, serving
from harness import User, ok, wait_until

SPARES = 2


def stocked(server: Server) -> list[int]:
    """The processes that wait for the next calls."""
    return wait_until(lambda: len(held := held_jobs(server.process.pid)) == SPARES and held)


def passes(server: Server, script: str) -> bool:
    return server.run("sh", "-c", script)["execution"]["status"] == "passed"


def test_each_job_gets_a_waiting_sandbox_of_its_own_with_its_own_readings(user: User) -> None:
    user.sh("git init -q .; echo key > .env")
    with serving(user) as server:

        def takes_a_spare() -> bool:
            waiting = {os.readlink(f"/proc/{pid}/ns/net") for pid in stocked(server)}
            record = server.run("sh", "-c", "readlink /proc/self/ns/net; ls /tmp; touch /tmp/left")
            namespace = f"net:[{record['boundary']['readings']['namespace']['job']}]"
            assert record["stdout"]["text"] == f"{namespace}\n"
            return namespace in waiting

        for _ in range(4):
            # Any mount on the host, such as another test's, empties the pool.
            wait_until(takes_a_spare)


@pytest.mark.parametrize(
    ("before", "meanwhile", "attempt"),
    [
        ("true", "echo key > .env", "cat .env"),
        ("echo old > .env", "echo new > next && mv next .env", "cat .env"),
        ("echo old > .env", "ln .env same && rm .env && mv same .env", "cat .env"),
        ("true", "git init -q .", "touch .git/hooks/pre-commit"),
        ("git init -q .", "git config user.name other", "echo >> .git/config"),
        ("true", "mkdir .truth-harness", "touch .truth-harness/forged"),
    ],
)
def test_what_appeared_while_it_waited_is_hidden_or_protected(
    user: User, before: str, meanwhile: str, attempt: str
) -> None:
    user.sh(before)
    with serving(user) as server:
        stocked(server)
        user.sh(meanwhile)
        for _ in range(SPARES + 1):
            assert not passes(server, attempt)
    user.sh(attempt)
    assert not list(user.workspace.rglob("*.th-moved-*")), "an unused sandbox moved the user's own file aside"


def test_a_file_that_lost_its_cover_during_a_build_stays_hidden(user: User) -> None:
    secret, aside = user.write(".env", "key\n"), user.workspace / "same"
    with serving(user) as server:
        # Each call starts a build, and the delays are spread over its length.
        for step in range(60):
            time.sleep(step * 0.0002)
            aside.hardlink_to(secret)
            secret.unlink()
            aside.rename(secret)
            for _ in range(SPARES):
                assert server.run("cat", ".env")["stdout"]["text"] == ""


@contextmanager
def serving_with_own_mounts(root: User) -> Iterator[Server]:
    argv = ["unshare", "--mount", "--propagation", "private", str(root.binary), "mcp"]
    with root.start(*argv, env=OPT_IN, stdin=subprocess.PIPE, text=False) as process:
        server = Server(process)
        server.greet()
        yield server


def settle(server: Server, script: str) -> None:
    """Gives the server the time to remember the view in which `script` passes."""
    for _ in range(3):
        assert passes(server, script)
        time.sleep(0.05)


TRACKED = "git init -q .; echo public > .env; git add .env"
HOOKS = "printf '[core]\\nhooksPath = hooks\\n'"
# Each name makes two events, and a queue holds 16,384 by default.
FLOOD = "seq 9000 | (cd ~; xargs touch)"


@pytest.mark.parametrize(
    ("before", "meanwhile", "attempt"),
    [
        ("echo key > $OUTSIDE/key", "ln $OUTSIDE/key .env", "! test -e .env || cat .env"),
        (f"{TRACKED}; ln .env $OUTSIDE/same", "echo key >> $OUTSIDE/same", "cat .env"),
        (TRACKED, "git rm -q --cached .env", "cat .env"),
        ("echo a=b > real; ln -s real .npmrc", "echo _authToken=key >> real", "cat .npmrc"),
        ("echo a=b > .npmrc", f"{FLOOD}; echo _authToken=key >> .npmrc", "cat .npmrc"),
        (
            "git init -q .; mkdir hooks; git config --global include.path ~/later/config",
            f"mkdir ~/later; {HOOKS} > ~/later/config",
            "touch hooks/pre-commit",
        ),
    ],
    ids=["linked", "edited-elsewhere", "untracked", "token", "lost-events", "included"],
)
def test_a_remembered_view_is_dropped_after_a_change(
    root: User, before: str, meanwhile: str, attempt: str
) -> None:
    root.sh(before)
    # Another test's mount would drop the view too.
    with serving_with_own_mounts(root) as server:
        settle(server, attempt)
        root.sh(meanwhile)
        assert not passes(server, attempt)
    root.sh(attempt)


def test_a_server_without_inotify_sees_changes_too(ordinary: User) -> None:
    ordinary.write(".npmrc", "a=b\n")
    ids = [f"--map-user={ordinary.account.pw_uid}", f"--map-group={ordinary.account.pw_gid}"]
    # The limit is that of the new user namespace.
    script = 'echo 0 > /proc/sys/user/max_inotify_instances && exec setpriv --ambient-caps=-all "$@"'
    argv = ["unshare", *ids, "--keep-caps", "sh", "-c", script, "sh", "th", "mcp"]
    with ordinary.start(*argv, env=OPT_IN, stdin=subprocess.PIPE, text=False) as process:
        server = Server(process)
        server.greet()
        settle(server, "cat .npmrc")
        ordinary.write(".npmrc", "_authToken=key\n")
        assert not passes(server, "cat .npmrc")


def test_a_pool_that_may_work_in_place_serves_and_ends(user: User) -> None:
    jobs = jsonl(*[{"command": ["true"]}] * 8)
    done = answers(ok(user.th("batch", "--allow-degraded", input=jobs, timeout=120)))
    assert [answer["record"]["execution"]["status"] for answer in done] == ["passed"] * 8


def test_a_mount_that_came_or_went_while_it_waited_is_seen(root: User) -> None:
    root.write("data/under", "")
    root.write(root.outside / "over", "")
    with serving_with_own_mounts(root) as server:
        inside = f"nsenter --mount --target {server.process.pid}"
        for change, seen in [("mount --bind $OUTSIDE", "over"), ("umount", "under")]:
            stocked(server)
            root.sh(f"{inside} {change} $PWD/data")
            assert server.run("ls", "data")["stdout"]["text"] == f"{seen}\n"


def test_a_spare_whose_network_changed_is_never_released(root: User) -> None:
    with serving(root) as server:
        for pid in stocked(server):
            root.sh(f"nsenter --net --target {pid} ip link add one type veth peer name two")
        for _ in range(SPARES + 1):
            record = server.run("cat", "/proc/net/dev")
            assert "lo:" in record["stdout"]["text"] and "one:" not in record["stdout"]["text"]
            assert record["networkAccess"] == "none"


def test_a_spare_that_died_costs_no_call(user: User) -> None:
    with serving(user) as server:
        spares = stocked(server)
        for pid in spares:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(proc_text(pid, "cmdline") for pid in spares))
        assert passes(server, "true")
