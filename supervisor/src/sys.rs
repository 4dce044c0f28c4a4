//! The raw calls that no library wraps safely. This is all of `th`'s `unsafe` code.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::ptr;

use nix::NixPath;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::Pid;
use th_probes::canaries::Attempt;

/// Proof that this process had one thread when it was made, for as long as it is used at once.
pub struct OneThread(());

impl OneThread {
    /// Fails with `EDEADLK` when there are other threads.
    pub fn check() -> nix::Result<Self> {
        // A task folder has a link for each thread, besides `.` and its parent's.
        match nix::sys::stat::stat("/proc/self/task")?.st_nlink {
            3 => Ok(Self(())),
            _ => Err(Errno::EDEADLK),
        }
    }
}

/// Runs `child` in a copy of this process that holds only stdio and the descriptors in `keep`.
/// `exit_signal` is what the parent gets when it ends. The child may fork in turn. It exits with
/// 125, so that a job that never became its command cannot look as if it had passed.
///
/// `child` must use no other descriptor, and start no thread: the C library is not told of the copy.
pub fn fork(
    _: &OneThread,
    flags: CloneFlags,
    exit_signal: Option<Signal>,
    keep: &[RawFd],
    child: impl FnOnce(&OneThread),
) -> nix::Result<Pid> {
    let shares = CloneFlags::CLONE_VM | CloneFlags::CLONE_FILES | CloneFlags::CLONE_THREAD;
    assert!(!flags.intersects(shares));
    let flags = flags.bits() as libc::c_ulong | exit_signal.map_or(0, |signal| signal as libc::c_ulong);
    // SAFETY: with no stack and nothing shared this is `fork`: the child has its own copy of all
    // memory. There is one thread, so no lock is held in that copy and the child may allocate.
    let pid =
        Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    if pid == 0 {
        let _ = close_all_but(keep).map(|()| catch_unwind(AssertUnwindSafe(|| child(&OneThread(())))));
        // SAFETY: `_exit` runs no handler and no destructor, so none of the parent's values is dropped here.
        unsafe { libc::_exit(125) }
    }
    Ok(Pid::from_raw(pid as i32))
}

fn close_all_but(keep: &[RawFd]) -> nix::Result<()> {
    let mut keep: Vec<_> = keep.iter().map(|fd| *fd as u32).chain([u32::MAX]).collect();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        if first < kept {
            // SAFETY: only a new child calls this. The values that own these descriptors live in the
            // parent's frames, to which the child never returns, and it lends `child` only those in `keep`.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = first.max(kept.saturating_add(1));
    }
    Ok(())
}

/// Gives a signal its default action again.
pub fn reset_signal(signal: Signal) -> nix::Result<()> {
    // SAFETY: the default action runs none of our code, and the old handler is not called.
    unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) }.map(drop)
}

/// The calling thread keeps its share of time, but waits for its turn when it wakes.
pub fn stop_preempting() {
    // SAFETY: the first call takes no pointer. The second only reads a priority, which outlives it.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_BATCH, ptr::from_ref(&0_i32));
        }
    }
}

/// Changes the attributes of a mount, and with `recursive` of all beneath it. Locked flags are kept.
pub fn mount_setattr(
    folder: BorrowedFd,
    path: &Path,
    recursive: bool,
    attributes: &libc::mount_attr,
) -> nix::Result<()> {
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (fd, size) = (folder.as_raw_fd(), size_of_val(attributes));
    // SAFETY: the kernel only reads the path and `size` bytes of `attributes`, which outlive the call.
    let result = path.with_nix_path(|path| unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, path.as_ptr(), flags, ptr::from_ref(attributes), size)
    })?;
    Errno::result(result).map(drop)
}

/// The kernel's Landlock ABI. `ENOSYS` means absent, and `EOPNOTSUPP` switched off.
pub fn landlock_abi() -> nix::Result<u32> {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no attribute, and returns a number, not a descriptor.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0usize, VERSION) };
    Errno::result(abi).map(|abi| abi as u32)
}

/// Makes a canary call and returns its errno, or 0.
pub fn attempt(attempt: Attempt) -> i32 {
    let [first, second, third] = attempt.args();
    // SAFETY: only `probes` can make an `Attempt`, and every pointer argument of those is null.
    let result = unsafe { libc::syscall(attempt.number(), first, second, third, 0usize) };
    // Raw, since the mark is no errno that has a name.
    if result == -1 { Errno::last_raw() } else { 0 }
}

/// The network namespace that a socket belongs to.
pub fn namespace_of(socket: BorrowedFd) -> nix::Result<OwnedFd> {
    const SIOCGSKNS: libc::Ioctl = 0x894c;
    // SAFETY: the argument is null, and the request returns a new descriptor that nothing else owns.
    unsafe {
        Errno::result(libc::ioctl(socket.as_raw_fd(), SIOCGSKNS, 0usize)).map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Has `SIGIO` sent to this process each time that the pipe is read.
pub fn signal_on_reads(pipe: BorrowedFd) -> nix::Result<()> {
    let fd = pipe.as_raw_fd();
    // SAFETY: both commands take an integer and touch no memory.
    unsafe {
        Errno::result(libc::fcntl(fd, libc::F_SETOWN, libc::getpid()))?;
        Errno::result(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK)).map(drop)
    }
}

/// Holds off anyone who would write the file, until it is closed. `EAGAIN` means that one is there.
pub fn lease_for_reading(file: BorrowedFd) -> nix::Result<()> {
    // SAFETY: the command takes an integer and touches no memory.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) }).map(drop)
}

/// Installs a filter whose `USER_NOTIF` calls wait for an answer through the returned listener.
pub fn apply_filter_with_listener(program: &[seccompiler::sock_filter]) -> nix::Result<OwnedFd> {
    let length = program.len().try_into().map_err(|_| Errno::E2BIG)?;
    let program = libc::sock_fprog { len: length, filter: program.as_ptr().cast_mut().cast() };
    // Once the init has taken a call up, only a fatal signal may interrupt it, or it would be made twice.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: both `sock_filter` types are the kernel's `repr(C)` layout, and the kernel only reads
    // them during the call. It returns a new descriptor that nothing else owns.
    unsafe {
        let listener =
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Errno::result(listener).map(|fd| OwnedFd::from_raw_fd(fd as RawFd))
    }
}

/// Takes up the next waiting call.
pub fn next_call(listener: BorrowedFd) -> nix::Result<libc::seccomp_notif> {
    // SAFETY: the struct is plain integers, so zeroes are valid, and the kernel asks for them. The
    // request number encodes its size, so the kernel writes no further.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        Errno::result(libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call))
            .map(|_| call)
    }
}

pub fn answer_call(listener: BorrowedFd, answer: &libc::seccomp_notif_resp) -> nix::Result<()> {
    // SAFETY: the kernel only reads the struct, whose size the request number encodes.
    let result =
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, ptr::from_ref(answer)) };
    Errno::result(result).map(drop)
}

pub fn call_still_waits(listener: BorrowedFd, id: u64) -> bool {
    // SAFETY: the kernel only reads the id, whose size the request number encodes.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

/// The file that a Unix socket is bound to. The kernel tells only those who administer its namespace.
pub fn file_of(unix_socket: BorrowedFd) -> nix::Result<OwnedFd> {
    const SIOCUNIXFILE: libc::Ioctl = 0x89e0;
    assert_eq!(rustix::net::sockopt::socket_domain(unix_socket), Ok(rustix::net::AddressFamily::UNIX));
    // SAFETY: the argument is null, so the kernel touches no memory of ours. On a Unix socket the
    // request returns a new descriptor that nothing else owns.
    unsafe {
        Errno::result(libc::ioctl(unix_socket.as_raw_fd(), SIOCUNIXFILE, 0usize))
            .map(|fd| OwnedFd::from_raw_fd(fd))
    }
}

/// Connects, or gives `EINTR` after a millisecond. `O_NONBLOCK` would not do: it is shared with
/// whoever else holds the socket. For a process with one thread, which otherwise blocks `SIGALRM`.
pub fn connect_briefly(socket: BorrowedFd, address: &[u8]) -> nix::Result<()> {
    extern "C" fn wake(_: libc::c_int) {}
    let tick = |tv_usec| {
        // It repeats, in case the first tick comes before the call.
        let period = libc::timeval { tv_sec: 0, tv_usec };
        let timer = libc::itimerval { it_interval: period, it_value: period };
        // SAFETY: the kernel only reads `timer`, and is given nowhere to write the old one.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0usize)
        })
    };
    let action = SigAction::new(SigHandler::Handler(wake), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing, and the old one is not called.
    unsafe { sigaction(Signal::SIGALRM, &action) }?;
    let alarm = SigSet::from(Signal::SIGALRM);
    tick(1000).and_then(|_| alarm.thread_unblock())?;
    // SAFETY: the kernel only reads the bytes of `address`, and needs no alignment to copy them.
    let connected = Errno::result(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    });
    alarm.thread_block().and(tick(0)).and(connected).map(drop)
}
