"""Limits hold for the whole tree: through cgroups for root, and by the fallback for an ordinary user.

Every hog is bounded by itself too, in case a limit fails.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from harness import User, ok, wait_until
from leftovers import none_left
from trials import processes_naming, python, works_bare


def limited(user: User, script: str, *flags: str) -> tuple[int, str, dict[str, Any]]:
    """Runs a job, and checks that it leaves no process, mount or cgroup."""
    with user.start(user.binary, "run", *flags, "bash", "-c", script, user.workspace) as th:
        stdout, _ = th.communicate()
    assert not processes_naming(str(user.workspace), inits=False) and not cgroups_of(th.pid)
    wait_until(lambda: not processes_naming(str(user.workspace)))
    assert str(user.top) not in Path("/proc/self/mountinfo").read_text()
    return th.returncode, stdout, user.receipt()["execution"]


def cgroups_of(pid: int) -> list[Path]:
    # Not `glob`, which raises when another test's group goes under it.
    groups = (Path(path) for path, _, _ in os.walk("/sys/fs/cgroup"))
    return [group for group in groups if group.name.startswith(f"th-job-{pid}-")]


def hog(mebibytes: int) -> str:
    return python(f"import time; held = b'x' * ({mebibytes} << 20); time.sleep(20)")


def test_a_timeout_ends_a_job_that_ignores_signals(user: User) -> None:
    code, _, execution = limited(user, "trap '' TERM; setsid sleep 60 & sleep 60", "-t", "200ms")
    assert (code, execution["status"], execution["limitHit"]) == (124, "timed-out", "timeout")


def test_cpu_time_adds_up_over_short_lived_processes(user: User) -> None:
    script = "for n in $(seq 300); do timeout 0.1 sh -c 'while :; do :; done'; done"
    _, _, execution = limited(user, script, "--cpu-time", "300ms")
    assert execution["status"] == "cpu-limit" and 300 <= execution["cpuTimeMs"] < 3000


def test_memory_adds_up_over_processes_where_an_rlimit_would_not(user: User) -> None:
    brief = hog(40).replace("20)'", "0.1)'")
    works_bare(user, f"ulimit -v 100000; {brief} & {brief} & {brief} && wait")
    _, _, execution = limited(user, f"for n in 1 2 3 4; do {hog(40)} & done; wait", "-m", "100M")
    assert (execution["status"], execution["limitHit"]) == ("out-of-memory", "memory")
    assert execution["mechanisms"]["memory"] in ("cgroup-v1", "cgroup-v2", "sampling")
    assert execution["peakMemoryBytes"] > 90 << 20


HOARDS = {
    "tmp": "head -c 200M /dev/zero > /tmp/full; rm /tmp/nothing",
    "home-and-shm": "head -c 40M /dev/zero > ~/a; head -c 40M /dev/zero > /dev/shm/b; sleep 20",
    "shared-mapping": python(
        "import mmap, time; m = mmap.mmap(-1, 200 << 20)\n"
        "for _ in range(200): m.write(b'x' * 2**20)\ntime.sleep(20)"
    ),
    "shared-but-not-resident": python(
        "import mmap, time; held = [mmap.mmap(-1, 8 << 20) for _ in range(25)]\n"
        "for m in held: m.write(b'x' * (8 << 20)); m.madvise(mmap.MADV_DONTNEED)\ntime.sleep(20)"
    ),
    "name-that-is-not-utf8": python(
        "import ctypes, time; ctypes.CDLL(None).prctl(15, b'\\xff')\n"
        "held = b'x' * (200 << 20); time.sleep(20)"
    ),
    "shared-beside-a-name-that-is-not-utf8": python(
        "import mmap, os, time; f = open(b'/tmp/\\xff', 'w+b'); f.truncate(1)\n"
        "named = mmap.mmap(f.fileno(), 1)\n"
        "held = [mmap.mmap(-1, 8 << 20) for _ in range(25)]\n"
        "for m in held: m.write(b'x' * (8 << 20)); m.madvise(mmap.MADV_DONTNEED)\ntime.sleep(20); os._exit(0)"
    ),
    "system-v": python(
        "import ctypes as c, time; l = c.CDLL(None); l.shmat.restype = c.c_void_p\n"
        "for _ in range(20): a = l.shmat(l.shmget(0, 10 << 20, 0o600), 0, 0); c.memset(a, 1, 10 << 20); "
        "l.shmdt(c.c_void_p(a))\ntime.sleep(20)"
    ),
}


@pytest.mark.parametrize("hoard", HOARDS)
def test_memory_that_no_process_owns_counts_too(user: User, hoard: str) -> None:
    assert limited(user, HOARDS[hoard], "-m", "64M")[2]["status"] == "out-of-memory"


def test_reserved_and_shared_memory_is_not_held_against_a_job(user: User) -> None:
    code = """import mmap, os, time
reserved = mmap.mmap(-1, 64 << 30, flags=mmap.MAP_PRIVATE, prot=0); held = b'x' * (40 << 20)
os.fork(); os.fork(); time.sleep(0.3)"""
    assert user.call("bash", "-c", f"ulimit -v 100000; {python(code)}").returncode != 0
    assert limited(user, python(code), "-m", "100M")[2]["status"] == "passed"


FORKS = """import os, time
made = 0
try:
    while made < 200:
        if not os.fork():
            time.sleep(20); os._exit(0)
        made += 1
except BlockingIOError:
    time.sleep(1)
print(made)"""


def test_a_fork_bomb_stops_at_the_process_limit(user: User) -> None:
    _, stdout, execution = limited(user, f"exec {python(FORKS)}", "--max-processes", "20")
    assert (stdout, execution["limitHit"]) == ("19\n", "max-processes")


def test_the_default_process_limit_is_in_force(user: User) -> None:
    assert int(ok(user.job("ulimit -Hu"))) <= 4097


def test_endless_output_ends_at_the_limit(user: User) -> None:
    code, stdout, execution = limited(user, "trap '' PIPE; yes; sleep 60", "--max-output", "100K")
    assert (code, len(stdout), execution["status"]) == (137, 100 << 10, "output-limit")
    assert user.receipt()["stdout"]["truncated"]
    assert limited(user, "printf 1234", "--max-output", "4")[:2] == (0, "1234")


def test_cgroups_lie_beneath_the_callers_and_a_killed_runs_are_removed_later(root: User) -> None:
    with none_left(), root.start(root.binary, "run", "-m", "100M", "sh", "-c", "echo up; sleep 60") as th:
        th.stdout.readline()
        made = cgroups_of(th.pid)
        assert all(str(th.pid) in (group.parent / "cgroup.procs").read_text().split() for group in made)
        th.kill()
    mechanism = limited(root, "true", "-m", "100M")[2]["mechanisms"]["memory"]
    assert mechanism == "sampling" or not cgroups_of(th.pid)
    assert bool(made) == mechanism.startswith("cgroup")


@pytest.mark.parametrize("limit", ["1", "1K", "100K"])
def test_a_limit_that_nothing_fits_in_is_out_of_memory(user: User, limit: str) -> None:
    code, _, execution = limited(user, "sleep 20", "-m", limit)
    assert (code, execution["status"], execution["limitHit"]) == (137, "out-of-memory", "memory")


@contextmanager
def outer_cgroup(root: User, controller: str, settings: dict[str, str]) -> Iterator[list[str]]:
    """A launcher that puts `th` in a group with those of the settings that its version has."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    own = [f"{controller}{path}" for _, names, path in lines if controller in names.split(",")]
    group = Path("/sys/fs/cgroup", *own, f"{root.top.name}.scope")
    group.mkdir()
    try:
        for name in settings.keys() & {file.name for file in group.iterdir()}:
            (group / name).write_text(settings[name])
        yield ["sh", "-ec", f'echo 0 > {group}/cgroup.procs; exec "$@"', "-"]
    finally:
        wait_until(lambda: not any(file.read_text() for file in group.rglob("cgroup.procs")))
        for file in sorted(group.rglob("cgroup.procs"), key=lambda file: -len(file.parts)):
            file.parent.rmdir()


def execution_under(launcher: list[str], root: User, flag: str, script: str) -> dict[str, Any]:
    root.call(*launcher, root.binary, "run", flag, "--timeout=100s", "--", "bash", "-c", script)
    return root.receipt()["execution"]


def test_a_memory_limit_above_the_jobs_is_not_blamed_on_the_job(root: User) -> None:
    settings = {"memory.max": "100M", "memory.limit_in_bytes": "100M"}
    with outer_cgroup(root, "memory", settings | {"memory.swap.max": "0", "memory.swappiness": "0"}) as outer:
        execution = execution_under(outer, root, "--memory=1G", hog(200))
    assert (execution["status"], execution.get("limitHit")) == ("error", None)
    assert "the cgroup that th is in, ran out of memory" in execution["reason"]


def test_a_process_limit_above_the_jobs_is_not_blamed_on_the_job(root: User) -> None:
    script = python(FORKS.replace("print(made)", "assert 0 < made < 20"))
    with outer_cgroup(root, "pids", {"pids.max": "20"}) as outer:
        execution = execution_under(outer, root, "--max-processes=100", script)
    assert (execution["status"], execution.get("limitHit")) == ("passed", None)
    assert execution["mechanisms"]["processes"].startswith("cgroup")


def test_a_job_is_killed_at_its_limit_where_the_caller_would_wait(root: User) -> None:
    with outer_cgroup(root, "memory", {"memory.oom_control": "1"}) as outer:
        execution = execution_under(outer, root, "--memory=50M", hog(100))
    assert execution["status"] == "out-of-memory" and execution["mechanisms"]["memory"].startswith("cgroup")
