"""Runs a command under ptrace, lists its system calls, and can make one of them fail.

`strace --inject` counts in each process and by name alone, so it cannot single out one call of one
process. Here a call is named by its process, its name, its path if it has one, and how many such
calls came before. That name survives a change in the order of the calls.

Run as root, with a JSON request as the argument. Prints a JSON report.
"""

import ctypes
import errno
import json
import os
import platform
import re
import signal
import struct
import sys
from collections import Counter
from contextlib import suppress
from typing import Any

TRACEME, CONT, SYSCALL = 0, 7, 24
SETOPTIONS, GETEVENTMSG, GETREGSET, SETREGSET, GET_SYSCALL_INFO = 0x4200, 0x4201, 0x4204, 0x4205, 0x420E
# Mark system call stops; follow fork, vfork, clone and exec; kill the tracees when the tracer ends.
OPTIONS = 0x1F | 1 << 20
NEW_PROCESS, EXEC = (1, 2, 3), 4
CRASHES = (signal.SIGSEGV, signal.SIGILL, signal.SIGTRAP)
ENTRY, ALL_CHILDREN, NEW_USER = 1, 0x4000_0000, 0x1000_0000
# The register set and the offset in it, of the call's number and of its result.
NUMBER, RESULT = {"x86_64": ((1, 120), (1, 80)), "aarch64": ((0x404, 0), (1, 0))}[platform.machine()]

# The argument that is a path.
PATHS = dict.fromkeys("open stat lstat statfs access readlink mkdir chdir execve".split(), 0)
PATHS |= dict.fromkeys("openat openat2 newfstatat statx readlinkat faccessat faccessat2 open_tree".split(), 1)

libc = ctypes.CDLL(None)
libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def set_register(pid: int, register: tuple[int, int], value: int) -> None:
    registers = ctypes.create_string_buffer(512)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(registers), len(registers))
    if libc.ptrace(GETREGSET, pid, register[0], vector) == 0:
        struct.pack_into("q", registers, register[1], value)
        libc.ptrace(SETREGSET, pid, register[0], vector)


def path_at(pid: int, address: int) -> str:
    """With `#` for each number, which can differ from run to run."""
    with suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        path = os.pread(memory.fileno(), 256, address).split(b"\0")[0]
        return re.sub(r"[0-9a-f]{8,}|\d+", "#", path.decode(errors="replace"))
    return ""


class Tracer:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.calls: list[str] = []
        self.counts: Counter[str] = Counter()
        # A process is named by its place in the family: `th`, `th.1`, `th.1.1`.
        self.names: dict[int, str] = {}
        self.stopped_once: set[int] = set()
        # The errno that each process's current call is to give.
        self.failing: dict[int, int] = {}
        self.is_released = False
        self.exit_code: int | None = None

    def start(self) -> int:
        request = self.request
        if pid := os.fork():
            os.waitpid(pid, 0)
            assert libc.ptrace(SETOPTIONS, pid, None, OPTIONS) == 0
            self.names[pid] = "th"
            self.stopped_once.add(pid)
            self.resume(pid)
            return pid
        os.dup2(2, 1)
        os.setgroups([])
        os.setgid(request["gid"])
        os.setuid(request["uid"])
        libc.ptrace(TRACEME, 0, None, None)
        os.execv(request["argv"][0], request["argv"])

    def resume(self, pid: int, deliver: int = 0) -> None:
        libc.ptrace(CONT if self.is_released and pid not in self.failing else SYSCALL, pid, None, deliver)

    def at_call(self, pid: int) -> None:
        info = ctypes.create_string_buffer(88)
        if libc.ptrace(GET_SYSCALL_INFO, pid, len(info), info) <= 0:
            return
        stop, number, *args = struct.unpack_from("B23x7Q", info)
        if pid in self.failing:
            set_register(pid, RESULT, -self.failing.pop(pid))
        elif stop == ENTRY and not self.is_released:
            name = self.request["names"].get(str(number), str(number))
            kind = f"{self.names[pid]} {name} {path_at(pid, args[PATHS[name]]) if name in PATHS else ''}"
            self.counts[kind] += 1
            self.calls.append(f"{kind} {self.counts[kind]}")
            if self.calls[-1] == self.request["fail"]:
                self.failing[pid] = self.request["errno"]
            elif self.request["no_namespaces"] and name in ("clone", "unshare") and args[0] & NEW_USER:
                self.failing[pid] = errno.EPERM
            # Linux frees the descriptor even when `close` fails.
            if pid in self.failing and name != "close":
                set_register(pid, NUMBER, -1)

    def adopt(self, parent: int) -> None:
        child = ctypes.c_ulong()
        if libc.ptrace(GETEVENTMSG, parent, None, ctypes.byref(child)) == 0:
            self.counts[self.names[parent]] += 1
            self.names[child.value] = f"{self.names[parent]}.{self.counts[self.names[parent]]}"
            if child.value in self.stopped_once:
                self.resume(child.value)

    def follow(self, first: int) -> None:
        """Returns when no process is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, ALL_CHILDREN)
            except ChildProcessError:
                return
            if not os.WIFSTOPPED(status):
                self.names.pop(pid, None)
                if pid == first:
                    self.exit_code = os.waitstatus_to_exitcode(status)
                continue
            cause, event = os.WSTOPSIG(status), status >> 16
            if pid not in self.stopped_once:
                # It stays stopped until its parent's event has named it.
                self.stopped_once.add(pid)
                if pid not in self.names:
                    continue
            elif cause == signal.SIGTRAP | 0x80:
                self.at_call(pid)
            elif event in NEW_PROCESS:
                self.adopt(pid)
            elif event == EXEC:
                self.is_released = True
            else:
                # A crash ends a namespace's process 1 only when it is not traced.
                self.resume(pid, signal.SIGKILL if cause in CRASHES else cause)
                continue
            self.resume(pid)


def give_up(*_: object) -> None:
    raise TimeoutError


def main() -> None:
    tracer = Tracer(json.loads(sys.argv[1]))
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(tracer.request["seconds"])
    with suppress(TimeoutError):
        tracer.follow(tracer.start())
    report = {"calls": tracer.calls, "started": tracer.is_released, "exit_code": tracer.exit_code}
    print(json.dumps(report | {"left": sorted(tracer.names.values())}))


if __name__ == "__main__":
    main()
