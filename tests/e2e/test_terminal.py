"""A person at a real terminal: tmux, with an interactive bash in it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import pytest
from harness import User, ok, wait_until
from trials import python


@dataclass
class Terminal:
    user: User

    def tmux(self, *args: str) -> str:
        return ok(self.user.call("tmux", "-S", self.user.outside / "tmux", *args))

    def screen(self) -> str:
        return self.tmux("capture-pane", "-pJ")

    def see(self, line: str) -> None:
        """Waits for a line that starts so."""
        try:
            wait_until(lambda: any(shown.startswith(line) for shown in self.screen().splitlines()))
        except AssertionError:
            pytest.fail(f"no {line!r} in:\n{self.screen()}")

    def enter(self, line: str, then: str = "") -> None:
        self.tmux("send-keys", "-l", line + "\n")
        self.see(then)

    def press(self, key: str, then: str = "") -> None:
        self.tmux("send-keys", key)
        self.see(then)


@pytest.fixture
def terminal(user: User) -> Iterator[Terminal]:
    made = Terminal(user)
    made.tmux("new-session", "-d", "-x", "120", "-y", "40", "env PS1='$ ' bash --norc")
    try:
        made.see("$")
        yield made
    finally:
        made.tmux("kill-server")


def test_the_job_has_a_terminal_with_its_size_and_ctrl_c(terminal: Terminal) -> None:
    # Not a shell: bash can forget an interrupt that comes just as its child exits, even with a trap.
    script = """import os, signal as s, subprocess
s.signal(s.SIGINT, s.SIG_DFL); s.pthread_sigmask(s.SIG_BLOCK, [s.SIGWINCH])
subprocess.run("tty; stty size < /dev/tty", shell=True)
while s.sigwait([s.SIGWINCH]): print(*reversed(os.get_terminal_size()))"""
    terminal.user.write("job.py", script)
    terminal.enter("stty -g > before; th run python3 job.py", then="40 120")
    terminal.see("/dev/pts/0")
    terminal.tmux("resize-window", "-x", "100", "-y", "30")
    terminal.see("30 100")
    terminal.press("C-c", then="^C")
    wait_until(lambda: terminal.screen().rstrip().endswith("$"))
    terminal.enter("echo code $?; stty -g | cmp - before && echo restored", then="code 130")
    terminal.see("restored")


def test_ctrl_z_stops_the_whole_job_and_fg_resumes_it(terminal: Terminal) -> None:
    terminal.enter("th run sh -c 'echo ready; read x; echo got $x'", then="ready")
    terminal.press("C-z", then="[1]+  Stopped")
    terminal.enter("fg", then="th run sh")
    terminal.enter("word", then="got word")


def test_a_shell_in_the_job_has_job_control(terminal: Terminal) -> None:
    terminal.enter("th run -e PS1=inner: bash --norc", then="inner:")
    terminal.enter("sh -c 'echo ready; exec sleep 60'", then="ready")
    terminal.press("C-z", then="[1]+  Stopped")
    terminal.enter("echo in $(hostname)", then="in localhost")


def test_a_pipeline_keeps_its_keys_until_the_job_asks(terminal: Terminal) -> None:
    terminal.enter(
        "th run sh -c 'echo up; sleep 9' | (read u; echo $u; read x < /dev/tty; echo pager $x)", "up"
    )
    terminal.enter("key", then="pager key")
    terminal.press("C-c")
    wait_until(lambda: terminal.screen().rstrip().endswith("$"))
    terminal.enter("th run sh -c 'echo asking; read x; echo got $x' | cat", then="asking")
    terminal.enter("word", then="got word")


def test_a_background_job_runs_and_waits_for_fg_to_read(terminal: Terminal) -> None:
    terminal.enter(
        "set -b; th run sh -c 'sleep .1; echo; echo working; read x; echo got $x' &", then="working"
    )
    wait_until(lambda: "Stopped" in terminal.screen())
    terminal.enter("fg", then="th run sh")
    terminal.enter("word", then="got word")


def test_the_job_cannot_reach_the_callers_terminal(terminal: Terminal) -> None:
    # A process that holds the terminal can take what is typed, and on most kernels type into it.
    which = python("import os, sys; print(sys.argv[1], os.fstat(0).st_dev == int(sys.argv[2]))")
    device = "$(stat -Lc %d /proc/$$/fd/0)"
    terminal.enter(f"{which} bare {device}; th run {which} inside {device}", then="bare True")
    terminal.see("inside False")
    typing = shlex.quote("import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')")
    terminal.enter(f"th run python3 -c {typing}", then="PermissionError")


def test_vim_edits_and_suspends(terminal: Terminal) -> None:
    terminal.enter("th run vim -u NONE note", then='"note" [New')
    terminal.enter("ihello\x1b:w", then='"note" [New File] 1 line')
    terminal.press("C-z", then="[1]+  Stopped")
    terminal.enter("fg; echo code $?", then="hello")
    terminal.enter(":q", then="code 0")
    assert (terminal.user.workspace / "note").read_text() == "hello\n"
