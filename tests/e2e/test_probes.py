"""Every check of the attestation rule can fail, in the binary that users get.

A layer is removed from outside, by a tracer that makes its system call do nothing and report success.
The network is changed from outside too, in the namespace that this test's `th` made.
"""

import os
import signal
import subprocess

import pytest
from harness import User, ok, wait_until
from trials import init_of

# Addresses from the ranges for documentation. Nothing is ever sent to them.
CHANGES = {
    "link": ("link add one type veth peer name two", "loopback-only"),
    "ipv4-address": ("address add 192.0.2.1/32 dev lo", "loopback-only"),
    "ipv6-address": ("address add 2001:db8::1/128 dev lo", "loopback-only"),
    "ipv4-route": ("route add 0.0.0.0/0 dev lo", "no-default-route"),
    "ipv6-route": ("route add ::/0 dev lo", "no-default-route"),
    "ipv4-route-in-another-table": ("route add 0.0.0.0/0 dev lo table 4711", "no-default-route"),
    "ipv6-route-in-another-table": ("route add ::/0 dev lo table 4711", "no-default-route"),
    "gateway": ("route add 192.0.2.0/24 via 127.0.0.2", "no-default-route"),
    "multipath": ("route add 192.0.2.0/24 nexthop via 127.0.0.2 nexthop via 127.0.0.3", "no-default-route"),
    # It reads as a blackhole, and the object can then be aimed elsewhere with no route event.
    "next-hop-object": ("nexthop add id 1 blackhole\nroute add 0.0.0.0/0 nhid 1", "no-default-route"),
}


def ip(init: int, *commands: str) -> None:
    assert os.stat(f"/proc/{init}/ns/net").st_ino != os.stat("/proc/self/ns/net").st_ino
    enter = ["nsenter", f"--net=/proc/{init}/ns/net", "ip", "-batch", "-"]
    subprocess.run(enter, input="\n".join(commands), text=True, check=True)


def failed_checks(user: User) -> set[str]:
    receipt = user.receipt()
    assert receipt["networkAccess"] == "unknown"
    return {check["id"] for check in receipt["boundary"]["checks"] if not check["passed"]}


def start_waiting_job(user: User) -> tuple[subprocess.Popen[str], int]:
    th = user.start(
        user.binary, "run", "--", "sh", "-c", "echo up; read x; touch late", stdin=subprocess.PIPE
    )
    assert th.stdout.readline() == "up\n"
    return th, init_of(th.pid)


def start_before_the_plan(user: User) -> tuple[subprocess.Popen[str], int]:
    """`th` makes its namespaces first, and then waits for `$OUTSIDE/policy`."""
    user.sh('mkfifo "$OUTSIDE/policy"')
    th = user.start(user.binary, "run", "-p", user.outside / "policy", "--", "touch", "ran")
    init = init_of(th.pid)
    wait_until(lambda: os.stat(f"/proc/{init}/ns/net").st_ino != os.stat("/proc/self/ns/net").st_ino)
    ip(init, "link set lo up")
    return th, init


def test_a_sound_run_passes_all_eight_checks(user: User) -> None:
    ok(user.th("run", "--", "true"))
    receipt = user.receipt()
    assert receipt["networkAccess"] == "none"
    assert [check["passed"] for check in receipt["boundary"]["checks"]] == [True] * 8


@pytest.mark.parametrize(
    ("faked", "check", "title"),
    [
        ("landlock_restrict_self:retval=0", "confined", "Confined"),
        ("seccomp:retval=0", "filtered", "Filtered"),
        ("seccomp:retval=0", "no-other-way-out", "No other way out"),
        ("close_range:retval=0", "no-other-way-out", "No other way out"),
        ("capset:retval=0", "no-privilege", "No privilege"),
    ],
)
def test_a_missing_layer_refuses_the_run(user: User, faked: str, check: str, title: str) -> None:
    tracer = ["strace", "-f", "-o", "/dev/null", "-e", f"inject={faked}"]
    done = user.call(*tracer, user.binary, "run", "--", "touch", "ran")
    assert done.returncode == 125 and f'"{title}" failed' in done.stderr and "Fix:" in done.stderr
    assert check in failed_checks(user)
    assert not (user.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("broken", "check"),
    [
        ("ioctl:error=EPERM", "whose-namespace"),
        # The first socket raises loopback and then reads the tables, and the second hears of changes.
        ("bind:error=EPERM:when=2", "stayed-so"),
        ("bind:retval=0:when=2", "stayed-so"),
        ("getsockname:retval=0:when=2", "stayed-so"),
        ("sendto:error=EPERM:when=2", "loopback-only"),
        ("sendto:retval=0:when=4", "no-default-route"),
    ],
)
def test_a_missing_reading_refuses_the_run(user: User, broken: str, check: str) -> None:
    done = user.call(
        "strace", "-o", "/dev/null", "-e", f"inject={broken}", user.binary, "run", "touch", "ran"
    )
    assert done.returncode == 125 and check in failed_checks(user)
    assert not (user.workspace / "ran").exists()


@pytest.mark.parametrize("change", CHANGES)
def test_a_network_that_was_changed_before_the_job_refuses_it(user: User, change: str) -> None:
    command, check = CHANGES[change]
    th, init = start_before_the_plan(user)
    ip(init, command)
    (user.outside / "policy").write_text("")
    assert th.wait() == 125 and check in failed_checks(user)
    assert not (user.workspace / "ran").exists()


def test_a_dump_that_fills_its_datagrams_to_the_byte_is_whole(user: User) -> None:
    th, init = start_before_the_plan(user)
    # Each takes 64 bytes of a dump.
    ip(init, *(f"route add 127.1.{n // 256}.{n % 256}/32 dev lo mtu 1500" for n in range(600)))
    (user.outside / "policy").write_text("")
    assert th.wait() == 0, th.stderr.read()
    assert len(user.receipt()["boundary"]["readings"]["routes"]) > 600


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_during_the_job_kills_it(user: User, change: str) -> None:
    th, init = start_waiting_job(user)
    ip(init, CHANGES[change][0])
    assert th.wait() == 125 and failed_checks(user) == {"stayed-so"}
    assert user.receipt()["execution"]["status"] == "error"
    assert not (user.workspace / "late").exists()


def test_a_change_that_was_undone_still_counts(user: User) -> None:
    th, init = start_waiting_job(user)
    th.send_signal(signal.SIGSTOP)
    ip(init, "route add 0.0.0.0/0 dev lo", "route del 0.0.0.0/0 dev lo")
    th.send_signal(signal.SIGCONT)
    assert th.wait() == 125 and failed_checks(user) == {"stayed-so"}


def test_a_harmless_change_is_seen_and_let_be(user: User) -> None:
    th, init = start_waiting_job(user)
    ip(init, "address add 127.0.0.9/32 dev lo")
    th.communicate("\n")
    receipt = user.receipt()
    assert (th.returncode, receipt["networkAccess"]) == (0, "none")
    assert receipt["boundary"]["readings"]["watch"]["events"] > 0


def test_lost_events_kill_the_job(user: User) -> None:
    th, init = start_waiting_job(user)
    th.send_signal(signal.SIGSTOP)
    ip(init, *(f"route add 127.1.{n // 256}.{n % 256}/32 dev lo" for n in range(20_000)))
    th.send_signal(signal.SIGCONT)
    assert th.wait() == 125 and failed_checks(user) == {"stayed-so"}
    assert user.receipt()["boundary"]["readings"]["watch"]["lost"]


def test_without_a_network_namespace_the_job_does_not_run(user: User) -> None:
    # The limit belongs to the user namespace that this test makes, not to the host.
    script = "echo 0 > /proc/sys/user/max_net_namespaces; th run -- touch ran"
    done = user.call("unshare", "-Ur", "sh", "-ec", script)
    assert done.returncode == 125 and "user.max_net_namespaces" in done.stderr
    assert user.receipt()["execution"]["status"] == "refused"
    assert not (user.workspace / "ran").exists()
