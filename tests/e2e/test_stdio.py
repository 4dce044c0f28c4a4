"""Stdio and signals behave as without a sandbox, though the job never holds the caller's."""

import hashlib
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import User, ok


def test_binary_data_passes_through_and_is_hashed(user: User) -> None:
    data = os.urandom(5 << 20)
    assert user.th("run", "cat", input=data, text=False).stdout == data
    stdout = user.receipt()["stdout"]
    assert (stdout["sha256"], stdout["byteLength"]) == (hashlib.sha256(data).hexdigest(), len(data))


def test_streams_with_one_destination_stay_in_order(user: User) -> None:
    script = "for n in $(seq 500); do echo o$n; echo e$n >&2; done"
    assert user.sh(f"th run bash -c '{script}' 2>&1") == user.sh(f"{{ {script}; }} 2>&1")
    done = user.job("echo out > /dev/stdout; echo err > /dev/stderr")
    assert (done.stdout, done.stderr) == ("out\n", "err\n")


@pytest.mark.parametrize("source", ["cat lines | {{ {} ; }}", "{{ {} ; }} < lines"], ids=["pipe", "file"])
def test_stdin_that_the_job_did_not_read_is_left(user: User, source: str) -> None:
    user.sh("seq 500000 > lines")
    commands = "th run true; th run sh -c 'read a; echo $a'; th run head -c 2000000; cat"
    assert user.sh(source.format(commands)) == (user.workspace / "lines").read_text()


def test_unread_stdin_is_left_in_a_socket_too(user: User) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"a\nb\n")
        ours.shutdown(socket.SHUT_WR)
        assert user.sh("th run sh -c 'read x; echo got $x'; cat", stdin=theirs) == "got a\nb\n"


def test_a_job_cannot_write_back_into_the_callers_stdin(user: User) -> None:
    attack = "echo '{} sh -c \"echo echo injected > /proc/self/fd/0\"' | bash"
    assert user.sh(attack.format("")) == "injected\n"
    assert user.sh(attack.format("th run")) == ""


def test_closed_stdio_is_no_obstacle(user: User) -> None:
    user.sh("th run sh -c 'cat; echo x; touch done' <&- >&- 2>&-; test -e done")


def test_a_reader_that_goes_gives_the_job_sigpipe(user: User) -> None:
    assert ok(user.call("bash", "-c", "th run yes | head -n1; echo ${PIPESTATUS[0]}")) == "y\n141\n"


def test_output_that_cannot_be_written_fails_the_run(user: User) -> None:
    done = user.call("bash", "-c", "th run echo x > /dev/full")
    assert done.returncode == 125 and "No space left" in done.stderr


def test_a_stuck_reader_does_not_hold_off_the_timeout(user: User) -> None:
    with user.start(user.binary, "run", "-t", "300ms", "yes") as th:
        assert th.wait(60) == 124


def test_a_background_child_does_not_hold_the_run(user: User) -> None:
    assert ok(user.job("sleep 600 & echo done", timeout=60)) == "done\n"


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1"])
def test_a_signal_reaches_the_job(user: User, name: str) -> None:
    handle = f"import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [s.SIG{name}]); print(flush=True)"
    with user.start(
        user.binary, "run", "python3", "-c", f"{handle}; s.sigwait([s.SIG{name}]); exit(9)"
    ) as th:
        th.stdout.readline()
        th.send_signal(getattr(signal, f"SIG{name}"))
        assert th.wait() == 9


def test_the_supervisors_memory_does_not_grow_with_output(user: User) -> None:
    script = "head -c 300M /dev/zero; echo >&2; read x"
    with user.start(
        user.binary, "run", "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as th:
        th.stderr.readline()
        peak = Path(f"/proc/{th.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert int(peak) < 10 * 1024
