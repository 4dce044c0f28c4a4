//! Runs the compiled program in an interpreter of our own, against the plain lists.

use libc::*;

use super::program::AUDIT_ARCH;
use super::{Filter, UnixSockets, errno};
use crate::syscalls::*;

const FILTER: Filter = Filter {
    mark: 2000,
    unix_sockets: UnixSockets::Any,
    loopback: true,
    ipc: true,
    memory_files: true,
    announce_renames: false,
    set_id_folders: false,
    truncation: true,
    init: Some(1),
};

fn interpret(program: &[seccompiler::sock_filter], arch: u32, number: i64, args: &[i64]) -> u32 {
    let mut data = [0; 16];
    (data[0], data[1]) = (number as u32, arch);
    for (index, argument) in args.iter().enumerate() {
        (data[4 + 2 * index], data[5 + 2 * index]) = (*argument as u32, (*argument >> 32) as u32);
    }
    let (mut next, mut value) = (0, 0);
    loop {
        let step = &program[next];
        let branch = |taken| usize::from(if taken { step.jt } else { step.jf });
        next += 1;
        match u32::from(step.code) {
            BPF_RET => return step.k,
            code if code == BPF_LD | BPF_ABS => value = data[step.k as usize / 4],
            code if code == BPF_ALU | BPF_AND => value &= step.k,
            BPF_JMP => next += step.k as usize,
            code if code == BPF_JMP | BPF_JEQ => next += branch(value == step.k),
            code if code == BPF_JMP | BPF_JGE => next += branch(value >= step.k),
            code => panic!("unknown instruction {code:#x}"),
        }
    }
}

fn answer(filter: Filter, number: i64, args: &[i32]) -> u32 {
    let program = filter.compile();
    let [plain, dirty] = [0, 0x5555 << 32]
        .map(|upper| args.iter().map(|argument| i64::from(*argument as u32) | upper).collect::<Vec<_>>());
    let answer = interpret(&program, AUDIT_ARCH, number, &plain);
    assert_eq!(
        interpret(&program, AUDIT_ARCH, number, &dirty),
        answer,
        "the upper halves changed the answer"
    );
    answer
}

#[test]
fn every_number_gets_the_answer_of_its_list() {
    let program = FILTER.compile();
    let by_argument: Vec<_> = FILTER.argument_rules().iter().map(|(calls, _)| calls[0]).collect();
    for number in (0..2048).chain([0x3fff_ffff, 0x7fff_ffff, 0xffff_ffff]) {
        let lists = [ALLOWED, ALLOWED_OLD_FORMS, IPC, REFUSED, &[MARKED_CALL], &by_argument];
        let lists: Vec<_> =
            (0..).zip(lists).filter(|(_, list)| list.contains(&number)).map(|(index, _)| index).collect();
        let expected = match lists[..] {
            [] => errno(ENOSYS),
            [0..=2] => SECCOMP_RET_ALLOW,
            [3] => errno(EPERM),
            [4] => errno(FILTER.mark),
            [5] => continue,
            _ => panic!("call {number} is in two lists"),
        };
        assert_eq!(interpret(&program, AUDIT_ARCH, number, &[]), expected, "call {number}");
    }
}

#[test]
fn the_32_bit_and_x32_conventions_get_nothing() {
    const X32: i64 = 0x4000_0000;
    const AUDIT_ARCH_I386: u32 = 0x4000_0003;
    let program = FILTER.compile();
    for number in 0..600 {
        assert_eq!(interpret(&program, AUDIT_ARCH, X32 | number, &[]), errno(ENOSYS));
        assert_eq!(interpret(&program, AUDIT_ARCH_I386, number, &[]), errno(ENOSYS));
    }
}

#[test]
fn only_four_socket_families_can_be_made() {
    for family in 0..64 {
        let allowed =
            answer(FILTER, SYS_socket, &[family, SOCK_STREAM | SOCK_CLOEXEC, 0]) == SECCOMP_RET_ALLOW;
        assert_eq!(allowed, [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK].contains(&family), "family {family}");
        assert_eq!(
            answer(FILTER, SYS_socketpair, &[family, SOCK_DGRAM]) == SECCOMP_RET_ALLOW,
            family == AF_UNIX
        );
    }
    for protocol in 1..32 {
        assert_eq!(answer(FILTER, SYS_socket, &[AF_NETLINK, SOCK_RAW, protocol]), errno(EAFNOSUPPORT));
    }
}

#[test]
fn without_landlocks_help_no_unix_socket_can_be_aimed() {
    let pairs = Filter { unix_sockets: UnixSockets::Pairs, loopback: false, ..FILTER };
    let mediated = Filter { unix_sockets: UnixSockets::Mediated, ..FILTER };
    for kind in 0..16 {
        let connected = [SOCK_STREAM, SOCK_SEQPACKET].contains(&kind);
        let allowed =
            |filter, call, family| answer(filter, call, &[family, kind | SOCK_NONBLOCK]) == SECCOMP_RET_ALLOW;
        assert_eq!(allowed(pairs, SYS_socketpair, AF_UNIX), connected);
        assert_eq!(allowed(mediated, SYS_socketpair, AF_UNIX), connected);
        assert_eq!(allowed(mediated, SYS_socket, AF_UNIX), connected);
        assert!(!allowed(pairs, SYS_socket, AF_UNIX) && !allowed(pairs, SYS_socket, AF_INET));
    }
    assert_eq!(answer(mediated, SYS_connect, &[]), SECCOMP_RET_USER_NOTIF);
}

#[test]
fn arguments_decide_namespaces_modes_terminals_and_the_inits_limits() {
    let cases: &[(i64, &[i32], bool)] = &[
        (SYS_clone, &[CLONE_VM | CLONE_THREAD | SIGCHLD], true),
        (SYS_clone, &[CLONE_NEWUSER], false),
        (SYS_unshare, &[CLONE_FS], true),
        (SYS_unshare, &[CLONE_NEWNET], false),
        (SYS_ioctl, &[0, TCGETS as i32], true),
        (SYS_ioctl, &[0, TIOCSTI as i32], false),
        (SYS_fchmod, &[3, 0o1777], true),
        (SYS_fchmod, &[3, 0o4755], false),
        (SYS_fchmodat, &[3, 0, 0o2755], false),
        (SYS_openat, &[3, 0, O_CREAT, 0o644], true),
        (SYS_openat, &[3, 0, O_DIRECTORY, 0o7777], true),
        (SYS_openat, &[3, 0, O_CREAT, 0o4755], false),
        (SYS_openat, &[3, 0, O_TMPFILE, 0o2755], false),
        (SYS_prlimit64, &[0], true),
        (SYS_prlimit64, &[1], false),
        (SYS_seccomp, &[1, 0], true),
        (SYS_seccomp, &[1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32], false),
    ];
    for (call, args, allowed) in cases {
        let expected = if *allowed { SECCOMP_RET_ALLOW } else { errno(EPERM) };
        assert_eq!(answer(FILTER, *call, args), expected, "call {call} with {args:?}");
    }
}

#[test]
fn every_filter_fits_and_answers_as_its_table_says() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut below = |bound: usize| random.usize(..bound);
    for variant in 0..3 << 7 {
        let on = |bit: usize| variant >> bit & 1 == 1;
        let filter = Filter {
            unix_sockets: [UnixSockets::Any, UnixSockets::Mediated, UnixSockets::Pairs][variant >> 7],
            loopback: on(0),
            ipc: on(1),
            memory_files: on(2),
            announce_renames: on(3),
            set_id_folders: on(4),
            truncation: on(5),
            init: on(6).then_some(1),
            ..FILTER
        };
        let program = filter.compile();
        for (calls, rule) in filter.argument_rules() {
            let conditions = rule.cases.concat();
            let telling: Vec<_> =
                conditions.iter().flat_map(|one| [one.value, one.mask]).chain([0, 7]).collect();
            for _ in 0..20 {
                let args = [(); 4].map(|()| telling[below(telling.len())]);
                let holds = |one: &super::Condition| args[usize::from(one.argument)] & one.mask == one.value;
                let is_matched = rule.cases.iter().any(|case| case.iter().all(holds));
                let answer = interpret(&program, AUDIT_ARCH, calls[0], &args.map(i64::from));
                assert_eq!(
                    answer,
                    if is_matched { rule.matched } else { rule.otherwise },
                    "{calls:?} {args:?}"
                );
            }
        }
    }
}
