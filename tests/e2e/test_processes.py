"""Privileges, the sandbox's init, and what is left when a run ends."""

import signal
import subprocess
import threading
import time

from harness import User, ok, wait_until
from trials import contained, fails_inside, processes_naming, python, unbroken, works_bare


def test_the_job_has_no_capability_and_cannot_gain_one(user: User) -> None:
    status = dict(line.split(":\t", 1) for line in ok(user.job("cat /proc/self/status")).splitlines())
    assert {int(status[f"Cap{name}"], 16) for name in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert status["NoNewPrivs"] == "1"


def test_roots_job_cannot_read_roots_files(root: User) -> None:
    contained(root, "cat /etc/shadow")
    contained(root, "test -w /proc/sys/kernel/core_pattern")
    contained(root, "chmod 666 /dev/null")


def test_a_job_that_keeps_roots_id_gets_less_of_etc_and_proc(root: User) -> None:
    # Root in a user namespace has no other id to lend.
    script = """th run -- sh -ec '
        test ! -w /proc/sys/kernel/core_pattern; id -un; python3 -V
    '"""
    assert ok(root.call("unshare", "-Ur", "sh", "-c", script)).startswith("root\nPython")
    assert root.receipt()["execution"]["mechanisms"]["processes"] != "rlimit"
    for attempt in ("cat /etc/shadow", "head -c1 /proc/slabinfo"):
        ok(root.call("unshare", "-Ur", "sh", "-c", attempt))
        assert root.call("unshare", "-Ur", "th", "run", "sh", "-c", attempt).returncode == 1


def test_root_runs_the_job_as_the_workspaces_owner(root: User, ordinary: User) -> None:
    ok(root.th("run", "touch", "made", cwd=ordinary.workspace))
    assert (ordinary.workspace / "made").stat().st_uid == ordinary.account.pw_uid


def test_no_set_id_file_is_left_behind(user: User) -> None:
    contained(user, "cp /bin/true t; chmod 4755 t", undo="rm t")
    contained(user, python("import os; os.open('u', os.O_CREAT, 0o6755)"), undo="rm u")


def test_folders_that_a_group_shares_keep_their_set_group_id_bit(user: User) -> None:
    user.sh("chmod g+s .; git init -q --shared=group")
    work = "mkdir d; chmod 750 d; cp -a d e; stat -c %a d e; rmdir d e; echo $RANDOM > f; git add f"
    unbroken(user, work)
    contained(user, "cp /bin/true t; chmod 2755 t", undo="rm t")


def test_the_init_gives_nothing_away(user: User) -> None:
    attempts = ["cat /proc/$P/environ", "readlink /proc/$P/exe", "readlink /proc/$P/fd/0", ": < /proc/$P/mem"]
    attempts += ["renice -n 5 -p $P", "prlimit --pid $P --nofile=1:1"]
    for attempt in attempts:
        works_bare(user, f"sleep 5 >&- 2>&- & P=$!; sleep 0.05; {attempt}; code=$?; kill $P; [ $code = 0 ]")
        fails_inside(user, f"P=1; {attempt}")
    assert ok(user.job("kill -KILL 1; kill -STOP 1; sleep 0.05; echo alive")) == "alive\n"


def test_a_host_process_cannot_be_signalled(user: User) -> None:
    with user.start("sleep", "60") as victim:
        contained(user, f"kill -0 {victim.pid}")
        victim.kill()


def test_the_job_is_not_process_1_so_signals_act_and_orphans_are_reaped(user: User) -> None:
    assert ok(user.call("unshare", "-Urpf", "sh", "-c", "kill $$; echo ignored")) == "ignored\n"
    assert user.job("kill $$; sleep 5").returncode == 143
    ok(user.job("(true &); while grep -qs zombie /proc/*/status; do sleep .01; done", "-t", "30s"))


def test_no_process_outlives_the_run(user: User) -> None:
    daemon = "setsid sh -c 'touch up; while [ -e up ]; do sleep .01; done' \"$PWD\" >&- 2>&- &"
    daemon += " until [ -e up ]; do :; done"
    user.sh(daemon)
    assert processes_naming(str(user.workspace))
    user.sh("rm up")
    wait_until(lambda: not processes_naming(str(user.workspace)))
    ok(user.job(daemon))
    assert not processes_naming(str(user.workspace), inits=False)


def test_no_process_outlives_a_killed_supervisor_at_any_moment(user: User) -> None:
    for step in range(40):
        with user.start(user.binary, "run", "sh", "-c", "sleep 60; :", user.workspace) as th:
            time.sleep(step * 0.0003)
            th.kill()
    wait_until(lambda: not processes_naming(str(user.workspace)), 20)


def test_a_run_survives_the_thread_that_started_it(user: User) -> None:
    started = []

    def start() -> None:
        started.append(user.start(user.binary, "run", "sh", "-c", "echo up; read x", stdin=subprocess.PIPE))
        started[0].stdout.readline()

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    time.sleep(0.1)
    started[0].communicate("\n")
    assert started[0].returncode == 0


def test_a_caller_that_ignores_sigchld_changes_nothing(user: User) -> None:
    done = user.job("exit 3", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.returncode == 3


def test_a_job_cannot_pass_its_exit_code_off_as_ths(user: User) -> None:
    for code in (124, 125):
        assert user.job(f"exit {code}").returncode == code
        assert user.receipt()["execution"]["status"] == "failed"


def test_a_jobs_names_cannot_put_escapes_on_the_reviewers_terminal(user: User) -> None:
    script = "touch $'\\e[2Jfile'; exit 1"
    assert "\x1b" in user.sh("touch $'\\e[2Jbare'; ls; rm ./*bare")
    done = user.th("run", "--scratch", "bash", "-c", script, "\x1b[2J")
    shown = done.stderr + ok(user.th("show")) + ok(user.th("log"))
    assert "file" in done.stderr and "\x1b[2J" not in shown
