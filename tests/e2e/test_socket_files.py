"""A job reaches its own sockets and never the host's, whether Landlock or the init sees to that.

Each test runs on this kernel as it is, and on one that claims an older Landlock ABI.
"""

import os
import select
import socket
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from harness import Done, User, landlock_abi, ok

PRELUDE = """
import ctypes, errno, os, signal, socket, struct, subprocess, threading, time
libc = ctypes.CDLL(None, use_errno=True)
def unix(kind=socket.SOCK_STREAM):
    return socket.socket(socket.AF_UNIX, kind)
def server(address, backlog=16, kind=socket.SOCK_STREAM):
    made = unix(kind) if isinstance(address, str) else socket.socket()
    made.bind(address)
    made.listen(backlog)
    return made
def result(client, address):
    return errno.errorcode.get(client.connect_ex(address), "connected")
def raw(fd, address, length):
    return errno.errorcode[ctypes.get_errno()] if libc.connect(fd, address, length) else "connected"
def full(address):
    made = server(address, 0)
    first = socket.socket(made.family)
    first.connect(made.getsockname())
    return made, first
"""

Python = Callable[[str], Done]


def claiming(abi: int) -> list[str]:
    """A prefix under which `th` takes the Landlock ABI for `abi`. A process asks twice, then makes rules."""
    call = "landlock_create_ruleset"
    tracer = "strace -f -qq --seccomp-bpf -o /dev/null".split()
    return [*tracer, "-e", f"trace={call}", "-e", f"inject={call}:retval={abi}:when=1..2"]


@pytest.fixture(params=[None, 2] if landlock_abi() >= 9 else [None], ids=lambda abi: f"abi-{abi or 'own'}")
def prefix(request: pytest.FixtureRequest) -> list[str]:
    return claiming(request.param) if request.param else []


def program(source: str) -> list[str]:
    return ["python3", "-S", "-c", PRELUDE + textwrap.dedent(source)]


@pytest.fixture
def python(user: User, prefix: list[str]) -> Python:
    return lambda source: user.call(*prefix, "th", "run", "--", *program(source))


@pytest.fixture
def mock(user: User) -> Iterator[socket.socket]:
    """A server of the host's in the workspace, which is reachable without the sandbox."""
    path = user.workspace / "host.sock"
    with socket.socket(socket.AF_UNIX) as made:
        made.bind(str(path))
        made.listen()
        os.chown(path, user.account.pw_uid, user.account.pw_gid)
        ok(user.call(*program("unix().connect('host.sock')")))
        made.accept()[0].close()
        yield made
        assert not select.select([made], [], [], 0)[0], "the job reached the host's socket"


def way_out(user: User) -> str:
    checks = user.receipt()["boundary"]["checks"]
    return str(next(check["detail"] for check in checks if check["id"] == "no-other-way-out"))


def test_the_receipt_names_what_guards_socket_files(user: User, prefix: list[str]) -> None:
    ok(user.call(*prefix, "th", "run", "true"))
    receipt, abi = user.receipt(), 2 if prefix else landlock_abi()
    assert receipt["networkAccess"] == "none"
    assert receipt["boundary"]["readings"]["canaries"]["landlockAbi"] == abi
    assert ("Landlock refuses" if abi >= 9 else "th makes every connection") in way_out(user)


@pytest.mark.usefixtures("mock")
def test_no_name_leads_to_a_host_socket(python: Python) -> None:
    done = python("""
        os.symlink("host.sock", "link")
        os.link("host.sock", "hard")
        own = server("own")
        os.unlink("own")
        os.link("host.sock", "own")
        held = os.open("host.sock", os.O_PATH)
        for name in "host.sock", os.path.abspath("host.sock"), "link", "hard", "own", f"/dev/fd/{held}":
            print(result(unix(), name))
    """)
    assert ok(done).split() == ["EACCES"] * 6


@pytest.mark.usefixtures("mock")
def test_a_name_that_keeps_changing_leads_only_to_the_jobs_socket(python: Python) -> None:
    done = python("""
        own, seen = server("own"), set()
        def swap():
            while True:
                for target in "own", "host.sock":
                    os.symlink(target, "next")
                    os.rename("next", "name")
        threading.Thread(target=swap, daemon=True).start()
        for attempt in range(20000):
            seen.add(outcome := result(unix(), "name"))
            if outcome == "connected":
                own.accept()
            if attempt > 200 and seen >= {"connected", "EACCES"}:
                break
        print(*seen)
    """)
    assert {"connected", "EACCES"} <= set(ok(done).split())


AS_THE_KERNEL_DOES = {
    "names": """
        os.mkdir("deep")
        servers = [server(name) for name in ("deep/a", "\\0" + os.getcwd(), "x" * 107)]
        packets = server("p", kind=socket.SOCK_SEQPACKET)
        os.rename("deep/a", "deep/b")
        os.symlink("deep/b", "link")
        folder = os.open("deep", os.O_PATH)
        names = "deep/b", "deep/../link", os.path.abspath("link"), f"/proc/self/fd/{folder}/b", "x" * 107
        for name in *names, "\\0" + os.getcwd():
            print(result(client := unix(), name), client.getpeername())
        print(result(unix(socket.SOCK_SEQPACKET), "p"), result(unix(), "p"))
        os.chdir("deep")
        thread = threading.Thread(target=lambda: print(result(unix(), "b")))
        thread.start()
        thread.join()
        libc.prctl(4, 0)  # Not dumpable, as ssh-agent makes itself.
        print(result(unix(), "b"))
    """,
    "errors": """
        own, closed, quiet, client = server("own"), server("closed"), unix(), unix()
        closed.close()
        quiet.bind("quiet")
        open("file", "w").close()
        os.symlink("loop", "loop")
        for name in "closed", "quiet", "file", ".", "absent", "file/x", "own/", "loop", "\\0" + os.getcwd():
            print(result(unix(), name))
        print(result(client, "own"), result(client, "own"))
        address, fresh, tcp = struct.pack("H200s", socket.AF_UNIX, b"own"), unix(), socket.socket()
        print(raw(-1, address, 6), raw(1, address, 6), raw(tcp.fileno(), address, 16))
        print(raw(fresh.fileno(), None, 6))
        print([raw(fresh.fileno(), address, length) for length in (-1, 0, 2, 111, 129, 5)])
        print(libc.listen(-1, 0), ctypes.get_errno(), libc.listen(1, 0), ctypes.get_errno())
    """,
    "loopback": """
        tcp, client, udp = server(("127.0.0.1", 0)), socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
        client.setblocking(False)
        print(result(socket.socket(), tcp.getsockname()), result(client, tcp.getsockname()))
        print(result(udp, tcp.getsockname()), raw(udp.fileno(), bytes(16), 16))
        unheard = socket.socket()
        unheard.bind(("127.0.0.1", 0))
        print(result(socket.socket(), unheard.getsockname()))
    """,
    "peer": """
        own, client = server("own"), unix()
        client.connect("own")
        for end in client, own.accept()[0]:
            _, *ids = struct.unpack("iII", end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            print(ids == [os.getuid(), os.getgid()])
    """,
    "backlog": """
        class Rang(Exception): pass
        def ring(*_): raise Rang
        signal.signal(signal.SIGALRM, ring)
        for address in "own", ("127.0.0.1", 0):
            busy, first = full(address)
            address = busy.getsockname()
            hasty, timed, woken = (socket.socket(busy.family) for _ in range(3))
            hasty.setblocking(False)
            timed.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", 0, 50000))
            print(result(hasty, address), result(timed, address))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                woken.connect(address)
            except Rang:
                print("interrupted")
        busy, first = full("slow")
        waiter = threading.Thread(target=lambda: print(result(unix(), "slow")))
        waiter.start()
        time.sleep(0.1)
        other = server("other")
        print(result(unix(), "other"), waiter.is_alive())
        busy.accept()
        waiter.join()
    """,
}


@pytest.mark.parametrize("case", AS_THE_KERNEL_DOES)
def test_connect_behaves_as_without_a_sandbox(user: User, python: Python, case: str) -> None:
    expected = ok(user.call(*program(AS_THE_KERNEL_DOES[case])))
    user.sh("rm -rf ./*")
    assert ok(python(AS_THE_KERNEL_DOES[case])) == expected != ""


def test_a_stale_file_of_an_earlier_run_is_seen_to_be_stale(python: Python) -> None:
    ok(python("server('old')"))
    assert ok(python("print(result(unix(), 'old'))")) == "ECONNREFUSED\n"


def test_the_job_borrows_no_capability(python: Python) -> None:
    done = python("""
        os.mkdir("closed")
        servers = server("closed/own"), server("own")
        os.chmod("closed", 0)
        os.chmod("own", 0)
        route = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)
        print(result(unix(), "closed/own"), result(unix(), "own"), result(route, (0, 1)))
    """)
    assert ok(done).split() == ["EACCES", "EACCES", "EPERM"]


def test_a_waiting_connect_does_not_hold_up_the_timeout(user: User, prefix: list[str]) -> None:
    stuck = program("busy = full('own'); print('waits', flush=True); unix().connect('own')")
    done = user.call(*prefix, "th", "run", "--timeout", "5s", "--", *stuck)
    assert (done.returncode, done.stdout) == (124, "waits\n")


def test_tmux_and_a_forkserver_work(python: Python) -> None:
    done = python("""
        import multiprocessing
        print(multiprocessing.get_context("forkserver").Pool(1).apply(abs, (-1,)), flush=True)
        subprocess.run("tmux new -d -s mine cat && tmux ls -F '#S'", shell=True, check=True)
    """)
    assert ok(done) == "1\nmine\n"


def test_signals_from_the_job_do_not_disturb_the_init(user: User) -> None:
    """Landlock scopes signals only from ABI 6. Not under strace, which would deliver SIGSTOP itself."""
    attempts = program("""
        own = server("own")
        for number in signal.SIGALRM, signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM, signal.SIGCHLD:
            libc.kill(1, number)
            print(result(unix(), "own"))
    """)
    assert ok(user.th("run", "--", *attempts)).split() == ["connected"] * 5


def test_files_that_are_read_only_cannot_be_truncated(user: User, prefix: list[str]) -> None:
    """Landlock has a rule for that only from ABI 3."""
    kept = user.write(user.outside / "kept", "text")
    attempt = f"import os; os.truncate({str(kept)!r}, 0)"
    done = user.call(*prefix, "th", "run", "--ro", user.outside, "--", "python3", "-Sc", attempt)
    assert "Read-only file system" in done.stderr and kept.read_text() == "text"


HOLD_THE_LISTENER = """
    allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    libc.prctl(38, 1, 0, 0, 0)
    seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    os.set_inheritable(libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))), True)
    import sys
    os.execvp(sys.argv[1], sys.argv[1:])
"""


def test_under_an_outer_listener_only_pairs_are_left(user: User) -> None:
    outer: list[str | Path] = [*program(HOLD_THE_LISTENER), *(claiming(6) if landlock_abi() >= 9 else [])]
    done = user.call(*outer, "th", "run", "--", *program("socket.socketpair(); print('pair'); unix()"))
    assert done.stdout == "pair\n" and "not supported" in done.stderr
    assert "only as connected pairs" in way_out(user)
    refused = user.call(*outer, "th", "run", "--scratch", "true")
    assert refused.returncode == 125 and "seccomp listener" in refused.stderr
