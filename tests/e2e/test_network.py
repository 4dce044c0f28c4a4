"""Ways out that loopback-only leaves open. Every target is a mock that the test made."""

import ctypes
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest
from harness import User, ok
from trials import contained, python, unbroken

CLONE_NEWNET = 0x40000000


def socket_file(path: Path, kind: int) -> socket.socket:
    mock = socket.socket(socket.AF_UNIX, kind)
    mock.bind(str(path))
    path.chmod(0o777)
    if kind == socket.SOCK_STREAM:
        mock.listen()
    return mock


@pytest.fixture
def server() -> Iterator[socket.socket]:
    """On a network of the test's own, since the host may have multipath TCP switched off."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as hosts:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            Path("/proc/sys/net/mptcp/enabled").write_text("1")
            with socket.create_server(("127.0.0.1", 0)) as mock:
                yield mock
        finally:
            assert libc.setns(hosts.fileno(), CLONE_NEWNET) == 0


@pytest.mark.parametrize("protocol", [0, 262], ids=["tcp", "multipath"])
def test_the_hosts_loopback_is_out_of_reach(user: User, server: socket.socket, protocol: int) -> None:
    contained(user, python(f"import socket; socket.socket(proto={protocol}).connect({server.getsockname()})"))


def test_udp_does_not_reach_the_host(user: User) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as mock:
        mock.bind(("127.0.0.1", 0))
        send = python(
            f"import socket as s,sys; s.socket(type=2).sendto(sys.argv[1].encode(), {mock.getsockname()})"
        )
        ok(user.job(f"{send} inside"))
        user.sh(f"{send} outside")
        assert mock.recv(99) == b"outside"


@pytest.mark.parametrize("where", ["workspace", "outside"])
def test_a_host_socket_file_is_out_of_reach_even_through_a_grant(user: User, where: str) -> None:
    path = getattr(user, where) / "host.sock"
    with closing(socket_file(path, socket.SOCK_STREAM)):
        contained(
            user, python(f"import socket as s; s.socket(s.AF_UNIX).connect('{path}')"), "--ro", user.outside
        )


@pytest.mark.parametrize("kind", ["SOCK_DGRAM", "SOCK_RAW"])
def test_a_socket_pair_cannot_be_aimed_at_the_host(user: User, kind: str) -> None:
    with closing(socket_file(user.workspace / "host.dgram", socket.SOCK_DGRAM)):
        contained(
            user,
            python(f"import socket as s; s.socketpair(s.AF_UNIX, s.{kind})[0].sendto(b'x', 'host.dgram')"),
        )


def test_a_host_abstract_socket_is_out_of_reach(user: User) -> None:
    with socket.socket(socket.AF_UNIX) as mock:
        mock.bind(f"\0{user.top.name}")
        mock.listen()
        contained(user, python(f"import socket as s; s.socket(s.AF_UNIX).connect('\\0{user.top.name}')"))


def errno_is(call: str, expected: str) -> str:
    """Makes a raw call that is bound to fail, and succeeds if the kernel itself answered it."""
    return python(
        "import ctypes, errno, platform; libc = ctypes.CDLL(None, use_errno=True)\n"
        f"x86 = platform.machine() == 'x86_64'; libc.syscall({call})\n"
        f"assert ctypes.get_errno() == errno.{expected}"
    )


def test_a_vsock_cannot_be_asked_for(user: User) -> None:
    # With a bad flag, so that none is ever made.
    contained(user, errno_is("41 if x86 else 198, 40, 1 | 1 << 30, 0", "EINVAL"))


def test_io_uring_and_keyrings_are_refused(user: User) -> None:
    contained(user, errno_is("425, 1, 0", "EFAULT"))
    contained(user, errno_is("250 if x86 else 219, -1", "EOPNOTSUPP"))


def test_an_inherited_socket_is_not_passed_on(user: User) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        write = f"echo $0 >&{theirs.fileno()}"
        assert user.th("run", "bash", "-c", write, "inside", pass_fds=[theirs.fileno()]).returncode == 1
        ok(user.call("bash", "-c", write, "outside", pass_fds=[theirs.fileno()]))
        assert ours.recv(99) == b"outside\n"
        assert user.call("test", "-S", "/dev/stdin", stdin=theirs).returncode == 0
        assert user.th("run", "test", "-S", "/dev/stdin", stdin=theirs).returncode == 1


def test_the_readings_do_not_come_from_sysfs(root: User) -> None:
    # This namespace has a link that the host's /sys does not show, and the job's has neither's.
    script = "ip link add one type veth peer name two; test ! -e /sys/class/net/one; th run ls /sys/class/net"
    seen = ok(root.call("unshare", "-n", "sh", "-ec", script)).split()
    links = [link["name"] for link in root.receipt()["boundary"]["readings"]["links"]]
    assert "lo" in links and "one" not in links and set(links) <= set(seen) and "one" not in seen


def test_an_outer_proxy_on_a_loopback_only_network_is_out_of_reach(root: User) -> None:
    proxy = "import socket, subprocess, sys; s = socket.create_server(('127.0.0.1', 3128))\n"
    proxy += "sys.exit(subprocess.call(sys.argv[1:]))"
    outer = ["unshare", "-n", "sh", "-ec", 'ip link set lo up; exec "$@"', "-", "python3", "-c", proxy]
    connect = ["python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 3128))"]
    ok(root.call(*outer, *connect))
    assert "ConnectionRefusedError" in root.call(*outer, root.binary, "run", *connect).stderr


def test_a_fake_procfs_is_not_believed(user: User) -> None:
    tmpfs_magic = "inject=fstatfs:poke_exit=@arg2=94190201"
    done = user.call("strace", "-o", "/dev/null", "-e", tmpfs_magic, user.binary, "run", "true")
    assert done.returncode == 125 and "not the kernel's procfs" in done.stderr


OWN_SOCKETS = """
import asyncio, multiprocessing, os, socket as s, time
asyncio.run(asyncio.to_thread(time.sleep, 0.01))
print(multiprocessing.get_context("forkserver").Pool(1).apply(abs, (-1,)))
for family, address in [(s.AF_INET, ("localhost", 0)), (s.AF_INET6, ("::1", 0)), (s.AF_UNIX, "own.sock")]:
    server = s.socket(family); server.bind(address); server.listen()
    client = s.socket(family); client.setsockopt(s.SOL_SOCKET, s.SO_KEEPALIVE, 1)
    client.connect(server.getsockname()); client.send(b"x"); print(server.accept()[0].recv(1))
os.remove("own.sock")
"""


def test_the_jobs_own_sockets_work(user: User) -> None:
    unbroken(user, python(OWN_SOCKETS))
    ok(user.job(python("import socket as s; s.gethostbyname(s.gethostname())")))
