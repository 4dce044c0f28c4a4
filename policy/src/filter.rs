//! Compiles the syscall table into a seccomp program.
//!
//! The kernel's cost of installing a filter follows its shape: a chain of 300 numbers takes 1.9 ms,
//! and a binary search over ranges 0.07 ms. So a search comes first, and leads to the argument rules
//! that `seccompiler` compiles.

use std::collections::BTreeMap;

use libc::{BPF_ABS, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use seccompiler::SeccompAction::{Allow, Errno};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};
use serde::{Deserialize, Serialize};

use crate::syscalls::*;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

/// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;

const NEW_NAMESPACE: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;
/// `seccompiler` has no action that notifies, so this one stands in for it until the program is whole.
const NOTIFY: seccompiler::SeccompAction = seccompiler::SeccompAction::Trace(0);
const SOCKET_TYPE: u64 = 0xf;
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

type Conditions = Vec<(u8, SeccompCmpOp, u64)>;

/// An answer that depends on the arguments: `matched` if all conditions of any one case hold.
struct ArgumentRule {
    call: i64,
    cases: Vec<Conditions>,
    matched: seccompiler::SeccompAction,
    otherwise: seccompiler::SeccompAction,
}

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Return(u32),
    /// The index of an argument rule.
    Ask(usize),
}

impl Filter {
    /// Whether some call waits for the sandbox's init, which then needs a listener.
    pub fn notifies(&self) -> bool {
        self.announce_renames || self.set_id_folders || self.unix_sockets == UnixSockets::Mediated
    }

    pub fn compile(&self) -> Result<BpfProgram, BackendError> {
        let rules = self.argument_rules();
        let unknown = errno(libc::ENOSYS);
        let mut answers = self.plain_answers();
        answers.extend(rules.iter().enumerate().map(|(index, rule)| (rule.call, Answer::Ask(index))));

        // Where each run of equal answers starts. The last run is endless, and takes in the x32 calls.
        let mut ranges: Vec<(u32, Answer)> = Vec::new();
        for number in 0..=answers.keys().last().map_or(0, |last| last + 1) {
            let answer = answers.get(&number).copied().unwrap_or(Answer::Return(unknown));
            if ranges.last().is_none_or(|(_, last)| *last != answer) {
                ranges.push((number as u32, answer));
            }
        }

        let mut program = vec![
            statement(BPF_LD | BPF_W | BPF_ABS, ARCH),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            statement(BPF_RET | BPF_K, unknown),
            statement(BPF_LD | BPF_W | BPF_ABS, NUMBER),
        ];
        let mut asks = Vec::new();
        search(&ranges, &mut program, &mut asks);
        for (site, rule) in asks {
            program[site].k = (program.len() - site - 1) as u32;
            program.extend(rules[rule].compile()?);
        }
        for step in program.iter_mut().filter(|step| **step == statement(BPF_RET | BPF_K, NOTIFY.into())) {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
        Ok(program)
    }

    fn plain_answers(&self) -> BTreeMap<i64, Answer> {
        let mut answers = BTreeMap::new();
        let mut answer =
            |calls: &[i64], action| answers.extend(calls.iter().map(|call| (*call, Answer::Return(action))));
        answer(ALLOWED, libc::SECCOMP_RET_ALLOW);
        answer(ALLOWED_OLD_FORMS, libc::SECCOMP_RET_ALLOW);
        answer(REFUSED, errno(libc::EPERM));
        answer(&[MARKED_CALL], errno(self.mark));
        if self.ipc {
            answer(IPC, libc::SECCOMP_RET_ALLOW);
        }
        if !self.truncation {
            answer(&[libc::SYS_truncate], errno(libc::EPERM));
        }
        if !self.memory_files {
            answer(&[libc::SYS_memfd_create], errno(libc::ENOSYS));
        }
        if self.unix_sockets == UnixSockets::Mediated {
            answer(&[libc::SYS_connect, libc::SYS_listen], libc::SECCOMP_RET_USER_NOTIF);
        }
        if self.announce_renames {
            answer(RENAME, libc::SECCOMP_RET_USER_NOTIF);
        }
        answers
    }

    fn argument_rules(&self) -> Vec<ArgumentRule> {
        let only = |call, cases, refusal: i32| ArgumentRule {
            call,
            cases,
            matched: Allow,
            otherwise: Errno(refusal as u32),
        };
        let never =
            |call, cases| ArgumentRule { call, cases, matched: Errno(libc::EPERM as u32), otherwise: Allow };
        let is = |index, value: i32| (index, Eq, value as u64);
        let has = |index, bit: u32| (index, MaskedEq(bit.into()), u64::from(bit));
        let lacks = |index, bits: i32| (index, MaskedEq(bits as u64), 0);

        let unix = |kind: i32| vec![is(0, libc::AF_UNIX), (1, MaskedEq(SOCKET_TYPE), kind as u64)];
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

        let mut rules = vec![
            only(libc::SYS_socket, sockets, libc::EAFNOSUPPORT),
            only(libc::SYS_socketpair, pairs, libc::EAFNOSUPPORT),
            only(libc::SYS_clone, vec![vec![lacks(0, NEW_NAMESPACE)]], libc::EPERM),
            only(libc::SYS_unshare, vec![vec![lacks(0, NEW_NAMESPACE | libc::CLONE_NEWTIME)]], libc::EPERM),
            only(
                libc::SYS_prlimit64,
                vec![vec![self.init.map_or(is(0, 0), |init| (0, Ne, init as u64))]],
                libc::EPERM,
            ),
            // A listener of the job's own could answer a mediated call in our place.
            never(libc::SYS_seccomp, vec![vec![has(1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)]]),
            // These type into a terminal.
            never(
                libc::SYS_ioctl,
                vec![vec![is(1, libc::TIOCSTI as i32)], vec![is(1, libc::TIOCLINUX as i32)]],
            ),
        ];
        let plain_modes =
            |(call, mode): &(i64, u8)| only(*call, vec![vec![lacks(*mode, SET_ID_BITS)]], libc::EPERM);
        rules.extend(CREATE.iter().map(plain_modes));
        rules.extend(CHANGE_MODE.iter().map(plain_modes).map(|rule| match self.set_id_folders {
            true => ArgumentRule { otherwise: NOTIFY, ..rule },
            false => rule,
        }));
        for (call, flags) in OPEN {
            let keeps_to_plain_modes = lacks(flags + 1, SET_ID_BITS);
            let creates_nothing = lacks(*flags, libc::O_CREAT | (libc::O_TMPFILE & !libc::O_DIRECTORY));
            let mut cases = vec![vec![creates_nothing], vec![keeps_to_plain_modes]];
            if !self.truncation {
                // `O_TRUNC` empties even a file that is opened for reading.
                let opens = |mode: i32| (*flags, MaskedEq(libc::O_ACCMODE as u64), mode as u64);
                let harmless = [lacks(*flags, libc::O_TRUNC), opens(libc::O_WRONLY), opens(libc::O_RDWR)];
                let with_each = |case: &Conditions| harmless.clone().map(|one| [&case[..], &[one]].concat());
                cases = cases.iter().flat_map(with_each).collect();
            }
            rules.push(only(*call, cases, libc::EPERM));
        }
        rules
    }
}

impl ArgumentRule {
    fn compile(&self) -> Result<BpfProgram, BackendError> {
        if self.cases.is_empty() {
            return Ok(vec![statement(BPF_RET | BPF_K, self.otherwise.clone().into())]);
        }
        // The kernel reads each of these arguments as 32 bits, so the upper half must not matter.
        let condition = |(index, comparison, value): &(u8, SeccompCmpOp, u64)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, comparison.clone(), *value)
        };
        let case = |conditions: &Conditions| {
            SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
        };
        let cases = self.cases.iter().map(case).collect::<Result<_, _>>()?;
        let arch = std::env::consts::ARCH.try_into()?;
        SeccompFilter::new([(self.call, cases)].into(), self.otherwise.clone(), self.matched.clone(), arch)?
            .try_into()
    }
}

/// Appends a binary search over `ranges`, and notes each jump that has yet to be aimed at its rule.
fn search(ranges: &[(u32, Answer)], program: &mut BpfProgram, asks: &mut Vec<(usize, usize)>) {
    match ranges {
        [(_, Answer::Return(action))] => program.push(statement(BPF_RET | BPF_K, *action)),
        [(_, Answer::Ask(rule))] => {
            asks.push((program.len(), *rule));
            program.push(statement(BPF_JMP | BPF_JA, 0));
        }
        _ => {
            let (lower, upper) = ranges.split_at(ranges.len() / 2);
            let lower_length =
                u8::try_from(2 * lower.len() - 1).expect("the table has fewer than 256 ranges");
            program.push(jump(BPF_JGE, upper[0].0, lower_length, 0));
            search(lower, program, asks);
            search(upper, program, asks);
        }
    }
}

fn errno(code: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | code as u32
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | comparison | BPF_K) as u16, jt, jf, k }
}

#[cfg(test)]
mod tests;
