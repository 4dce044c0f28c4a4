"""A sandbox that was built ahead shows a job what a cold one would, and serves it alone."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from agents import OPT_IN, Server, held_jobs, proc_text, serving
from harness import User, wait_until

SPARES = 2


def stocked(server: Server) -> list[int]:
    """The processes that wait for the next calls."""
    return wait_until(lambda: len(held := held_jobs(server.process.pid)) == SPARES and held)


def passes(server: Server, script: str) -> bool:
    return server.run("sh", "-c", script)["execution"]["status"] == "passed"


def test_each_job_gets_a_waiting_sandbox_of_its_own_with_its_own_readings(user: User) -> None:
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


@contextmanager
def serving_with_own_mounts(root: User) -> Iterator[Server]:
    argv = ["unshare", "--mount", "--propagation", "private", str(root.binary), "mcp"]
    with root.start(*argv, env=OPT_IN, stdin=subprocess.PIPE, text=False) as process:
        server = Server(process)
        server.greet()
        yield server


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
