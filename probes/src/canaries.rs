//! Forbidden calls that the held job tries on itself.
//!
//! Each has arguments that the bare kernel rejects with another errno than our filter gives. So
//! none can create anything, and none passes when the filter is missing.

use libc::{AF_INET, AF_NETLINK, AF_PACKET, AF_UNIX, AF_VSOCK, SOCK_DGRAM, SOCK_RAW, SOCK_STREAM};
use th_policy::syscalls::{FILTER_MARKS, MARKED_CALL};

use crate::Canaries;

/// A socket flag that the kernel answers with `EINVAL` before it looks at the family.
const BAD_FLAG: i32 = 1 << 30;

/// A system call whose arguments are all plain numbers: no pointer but null.
pub struct Attempt {
    number: i64,
    args: [i32; 3],
}

impl Attempt {
    pub fn number(&self) -> i64 {
        self.number
    }

    pub fn args(&self) -> [i64; 3] {
        self.args.map(i64::from)
    }
}

/// What enforcing Landlock did.
pub struct Confinement {
    pub abi: u32,
    pub guards_sockets: bool,
    /// The errno of opening the canary file on either side of it.
    pub before: i32,
    pub after: i32,
}

/// Whether the caller is itself a job of `th`.
pub fn filtered_by_th(call: impl Fn(Attempt) -> i32) -> bool {
    FILTER_MARKS.contains(&call(Attempt { number: MARKED_CALL, args: [0; 3] }))
}

/// Tries every canary through `call`, which returns the errno, or 0.
pub fn try_all(filter_mark: i32, landlock: Confinement, call: impl Fn(Attempt) -> i32) -> Canaries {
    let errno = |number, args| call(Attempt { number, args });
    let socket = |family, kind, protocol| errno(libc::SYS_socket, [family, kind | BAD_FLAG, protocol]);
    Canaries {
        filter_mark,
        marked_call: errno(MARKED_CALL, [0; 3]),
        vsock: socket(AF_VSOCK, SOCK_STREAM, 0),
        packet_socket: socket(AF_PACKET, SOCK_RAW, 0),
        other_netlink: socket(AF_NETLINK, SOCK_RAW, libc::NETLINK_GENERIC),
        io_uring: errno(libc::SYS_io_uring_setup, [0; 3]),
        keyring: errno(libc::SYS_keyctl, [-1, 0, 0]),
        unix_socket: socket(AF_UNIX, SOCK_STREAM, 0),
        unix_datagram_pair: errno(libc::SYS_socketpair, [AF_UNIX, SOCK_DGRAM | BAD_FLAG, 0]),
        inet_socket: socket(AF_INET, SOCK_STREAM, 0),
        connect: errno(libc::SYS_connect, [-1, 0, 0]),
        landlock_abi: landlock.abi,
        landlock_guards_sockets: landlock.guards_sockets,
        before_landlock: landlock.before,
        after_landlock: landlock.after,
    }
}
