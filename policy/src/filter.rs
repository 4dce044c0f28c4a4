//! What the seccomp filter answers to each call.

mod program;

use std::slice::from_ref;

use libc::{SECCOMP_RET_ALLOW as ALLOW, SECCOMP_RET_USER_NOTIF as NOTIFY};
use seccompiler::BpfProgram;
use serde::{Deserialize, Serialize};

use self::program::{Answer, Condition};
use crate::syscalls::*;

const NEW_NAMESPACE: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;
const SOCKET_TYPE: i32 = 0xf;
const SET_ID_BITS: i32 = (libc::S_ISUID | libc::S_ISGID) as i32;

/// Which Unix sockets a job may make. It depends on what else keeps it from the host's socket files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnixSockets {
    /// Landlock refuses the host's.
    Any,
    /// Stream and seqpacket, with every `connect` made by the sandbox's init, which learns the
    /// job's own socket files at `listen`.
    Mediated,
    /// Only stream and seqpacket pairs.
    Pairs,
}

/// What differs between one sandbox's filter and another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    /// The errno of [`MARKED_CALL`].
    pub mark: i32,
    pub unix_sockets: UnixSockets,
    /// IPv4, IPv6 and route-netlink sockets can be made.
    pub loopback: bool,
    /// The job has an IPC namespace of its own.
    pub ipc: bool,
    /// Memory files can be made. They hold memory that only a cgroup can count.
    pub memory_files: bool,
    /// The sandbox's init prepares each rename on a scratch workspace.
    pub announce_renames: bool,
    /// The sandbox's init sets set-id bits for the job, on folders only.
    pub set_id_folders: bool,
    /// Mounts or Landlock keep the job from truncating what it cannot write.
    pub truncation: bool,
    /// The process id of the sandbox's init, whose resource limits the job must not lower. Without a
    /// private process table there is none, and a process may touch only its own.
    pub init: Option<i32>,
}

type Answers = Vec<(&'static [i64], Answer)>;

impl Filter {
    /// Whether some call waits for the sandbox's init, which then needs a listener.
    pub fn notifies(&self) -> bool {
        self.announce_renames || self.set_id_folders || self.unix_sockets == UnixSockets::Mediated
    }

    pub fn compile(&self) -> BpfProgram {
        let mut answers = self.plain_answers();
        answers.extend(self.argument_rules());
        program::compile(&answers, errno(libc::ENOSYS))
    }

    fn plain_answers(&self) -> Answers {
        let answers: [(bool, &[i64], u32); _] = [
            (true, ALLOWED, ALLOW),
            (true, ALLOWED_OLD_FORMS, ALLOW),
            (true, REFUSED, errno(libc::EPERM)),
            (true, &[MARKED_CALL], errno(self.mark)),
            (self.ipc, IPC, ALLOW),
            (!self.truncation, &[libc::SYS_truncate], errno(libc::EPERM)),
            (!self.memory_files, &[libc::SYS_memfd_create], errno(libc::ENOSYS)),
            (self.unix_sockets == UnixSockets::Mediated, &[libc::SYS_connect, libc::SYS_listen], NOTIFY),
            (self.announce_renames, RENAME, NOTIFY),
        ];
        let always = |action| Answer { cases: Vec::new(), matched: action, otherwise: action };
        answers
            .into_iter()
            .filter(|(applies, ..)| *applies)
            .map(|(_, calls, action)| (calls, always(action)))
            .collect()
    }

    fn argument_rules(&self) -> Answers {
        let forbidden = errno(libc::EPERM);
        let only = |cases, otherwise| Answer { cases, matched: ALLOW, otherwise };
        let never = |cases| Answer { cases, matched: forbidden, otherwise: ALLOW };
        let masked = |argument, mask, value| Condition { argument, mask, value };
        let is = |argument, value| masked(argument, !0, value);
        let lacks = |argument, bits| masked(argument, bits, 0);

        let unix = |kind| vec![is(0, libc::AF_UNIX), masked(1, SOCKET_TYPE, kind)];
        let pairs = match self.unix_sockets {
            UnixSockets::Any => vec![vec![is(0, libc::AF_UNIX)]],
            _ => vec![unix(libc::SOCK_STREAM), unix(libc::SOCK_SEQPACKET)],
        };
        let mut sockets = if self.unix_sockets == UnixSockets::Pairs { Vec::new() } else { pairs.clone() };
        if self.loopback {
            sockets.push(vec![is(0, libc::AF_INET)]);
            sockets.push(vec![is(0, libc::AF_INET6)]);
            sockets.push(vec![is(0, libc::AF_NETLINK), is(2, libc::NETLINK_ROUTE)]);
        }
        let limits = match self.init {
            Some(init) => never(vec![vec![is(0, init)]]),
            None => only(vec![vec![is(0, 0)]], forbidden),
        };
        let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as i32;

        let mut rules: Answers = vec![
            (&[libc::SYS_socket], only(sockets, errno(libc::EAFNOSUPPORT))),
            (&[libc::SYS_socketpair], only(pairs, errno(libc::EAFNOSUPPORT))),
            (&[libc::SYS_clone], only(vec![vec![lacks(0, NEW_NAMESPACE)]], forbidden)),
            (
                &[libc::SYS_unshare],
                only(vec![vec![lacks(0, NEW_NAMESPACE | libc::CLONE_NEWTIME)]], forbidden),
            ),
            (&[libc::SYS_prlimit64], limits),
            // A listener of the job's own could answer a mediated call in our place.
            (&[libc::SYS_seccomp], only(vec![vec![lacks(1, listener)]], forbidden)),
            // These type into a terminal.
            (
                &[libc::SYS_ioctl],
                never(vec![vec![is(1, libc::TIOCSTI as i32)], vec![is(1, libc::TIOCLINUX as i32)]]),
            ),
        ];
        for (calls, otherwise) in
            [(CREATE, forbidden), (CHANGE_MODE, if self.set_id_folders { NOTIFY } else { forbidden })]
        {
            let plain = |mode| only(vec![vec![lacks(mode, SET_ID_BITS)]], otherwise);
            rules.extend(calls.iter().map(|(call, mode)| (from_ref(call), plain(*mode))));
        }
        for (call, flags) in OPEN {
            let keeps_to_plain_modes = lacks(flags + 1, SET_ID_BITS);
            let creates_nothing = lacks(*flags, libc::O_CREAT | (libc::O_TMPFILE & !libc::O_DIRECTORY));
            let mut cases = vec![vec![creates_nothing], vec![keeps_to_plain_modes]];
            if !self.truncation {
                // `O_TRUNC` empties even a file that is opened for reading.
                let opens = |mode| masked(*flags, libc::O_ACCMODE, mode);
                let harmless = [lacks(*flags, libc::O_TRUNC), opens(libc::O_WRONLY), opens(libc::O_RDWR)];
                cases = cases.iter().flat_map(|case| harmless.map(|one| vec![case[0], one])).collect();
            }
            rules.push((from_ref(call), only(cases, forbidden)));
        }
        rules
    }
}

fn errno(code: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | code as u32
}

#[cfg(test)]
mod tests;
