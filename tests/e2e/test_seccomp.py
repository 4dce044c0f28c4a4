"""The filter on the real kernel. policy/src/filter/tests.rs checks every number."""

import platform

from harness import User
from trials import contained, python, unbroken

RAW = "import ctypes, errno, os; libc = ctypes.CDLL(None, use_errno=True); wide = ctypes.c_long\n"

THIRTY_TWO_BITS = """
int main(void) {
    long pid;
    __asm__ volatile("int $0x80" : "=a"(pid) : "a"(20) : "memory");
    return pid > 0 ? 0 : 1;
}
"""


def test_unlisted_calls_and_clone3_give_enosys_and_kill_nobody(user: User) -> None:
    # clone3 and fsopen, with arguments that the kernel refuses.
    for number in (435, 430):
        call = python(RAW + f"libc.syscall({number}, 0, 0); print(errno.errorcode[ctypes.get_errno()])")
        assert user.sh(call) != "ENOSYS\n"
        assert user.job(call).stdout == "ENOSYS\n"


def test_the_32_bit_convention_is_refused(user: User) -> None:
    assert platform.machine() == "x86_64", "this test needs the 32-bit convention of its architecture"
    user.write("a.c", THIRTY_TWO_BITS)
    user.sh("cc a.c")
    contained(user, "./a.out")


def test_a_dirty_upper_half_does_not_hide_an_argument(user: User) -> None:
    number = {"x86_64": 41, "aarch64": 198}[platform.machine()]
    # A generic netlink socket, with rubbish where the kernel does not look.
    contained(
        user, python(RAW + f"assert libc.syscall({number}, wide(7 << 32 | 16), 3, wide(7 << 32 | 16)) > 0")
    )


def test_flags_in_memory_are_never_trusted(user: User) -> None:
    # openat2 keeps its mode where a filter cannot look.
    how = "(ctypes.c_uint64 * 3)(os.O_CREAT, 0o4755, 0)"
    contained(user, python(RAW + f"assert libc.syscall(437, -100, b'made', {how}, 24) > 0"), undo="rm made")


def test_no_new_namespace_can_be_made(user: User) -> None:
    contained(user, "unshare -U true")


def test_ptrace_and_personality_work_inside(user: User) -> None:
    unbroken(user, 'strace -e trace=none true 2>&1; setarch "$(uname -m)" -R echo fixed')
