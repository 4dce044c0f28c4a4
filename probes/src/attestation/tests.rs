use std::os::unix::net::UnixDatagram;

use super::*;
use crate::judge::tests::sound;
use crate::netlink::tests::impostor;
use crate::{CheckId, canaries};

/// Whatever is sent from the returned socket spoils the watch.
fn measured(provider: Provider, change: impl FnOnce(&mut Readings)) -> (Box<Measured>, UnixDatagram) {
    let (events, spoiler) = impostor();
    let mut network = Network { readings: sound(), events: Some(events) };
    change(&mut network.readings);
    (Box::new(Measured { provider, network, unenforced: Vec::new(), channels: Vec::new() }), spoiler)
}

fn attested() -> (Watched, UnixDatagram) {
    let (measured, spoiler) = measured(Provider::Namespaces, |_| {});
    (Watched::Attested(measured.verdict().ok().unwrap()), spoiler)
}

fn unattested(provider: Provider, change: impl FnOnce(&mut Readings)) -> Unattested {
    measured(provider, change).0.verdict().err().unwrap()
}

fn failed(boundary: &Boundary) -> Vec<CheckId> {
    assert_eq!(boundary.network_access(), NetworkAccess::Unknown);
    boundary.checks.iter().filter(|check| !check.passed).map(|check| check.id).collect()
}

#[test]
fn a_quiet_watch_keeps_the_claim() {
    let (mut watched, _spoiler) = attested();
    assert!(watched.events().is_some() && watched.still_holds());
    let boundary = watched.conclude();
    assert_eq!((boundary.network_access(), boundary.failures()), (NetworkAccess::None, None));
}

#[test]
fn a_gap_in_the_watch_counts_whenever_it_comes() {
    let (before, spoiler) = measured(Provider::Namespaces, |_| {});
    spoiler.send(b"x").unwrap();
    assert_eq!(failed(&before.verdict().err().unwrap().into_boundary()), [CheckId::StayedSo]);

    let (mut during, spoiler) = attested();
    spoiler.send(b"x").unwrap();
    assert!(!during.still_holds());
    assert_eq!(failed(&during.conclude()), [CheckId::StayedSo]);

    let (at_the_end, spoiler) = attested();
    spoiler.send(b"x").unwrap();
    assert_eq!(failed(&at_the_end.conclude()), [CheckId::StayedSo]);

    let (mut out_of_sight, _spoiler) = attested();
    out_of_sight.lose_sight();
    assert_eq!(failed(&out_of_sight.conclude()), [CheckId::StayedSo]);
}

#[test]
fn stored_checks_are_not_trusted() {
    let mut boundary = attested().0.conclude();
    boundary.readings.routes = None;
    assert_eq!(failed(&boundary), []);
}

#[test]
fn a_refusal_names_the_check_the_cause_and_the_fix() {
    let lost = |readings: &mut Readings| {
        readings.privileges = readings.note("capabilities", Err(std::io::Error::other("why")));
    };
    let text = unattested(Provider::Namespaces, lost).into_boundary().failures().unwrap();
    let check =
        "check \"No privilege\" failed: there is no reading of the capabilities. Fix: run `th` outside";
    assert!(text.starts_with(check) && text.ends_with("\ncannot read the capabilities: why"), "{text}");
}

#[test]
fn a_waiver_lists_what_failed_and_claims_nothing() {
    let mut watched = Watched::Waived(unattested(Provider::Namespaces, |r| r.privileges = None).waive());
    assert!(watched.events().is_none() && watched.still_holds());
    let boundary = watched.conclude();
    assert_eq!((boundary.provider, failed(&boundary)), (Provider::Degraded, vec![CheckId::NoPrivilege]));
    assert_eq!(boundary.unenforced, ["no-privilege: there is no reading of the capabilities"]);
}

#[test]
fn in_place_a_waiver_needs_landlock_and_no_shared_loopback() {
    let is_waivable = |provider, after_landlock, inet_socket| {
        let change = |readings: &mut Readings| {
            readings.canaries = sound().canaries.map(|rest| Canaries { after_landlock, inet_socket, ..rest });
        };
        unattested(provider, change).is_waivable()
    };
    assert!(is_waivable(Provider::Namespaces, 0, libc::EINVAL));
    assert!(is_waivable(Provider::Container, libc::EACCES, libc::EAFNOSUPPORT));
    assert!(!is_waivable(Provider::Container, 0, libc::EAFNOSUPPORT));
    assert!(!is_waivable(Provider::Container, libc::EACCES, libc::EINVAL));
    assert!(!unattested(Provider::Container, |readings| readings.canaries = None).is_waivable());
}

#[test]
fn listeners_are_read_again_at_the_end() {
    let (measured, _spoiler) =
        measured(Provider::Container, |readings| readings.listeners = Some(Vec::new()));
    let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(tcp.local_addr().unwrap()).unwrap();
    let listeners = measured.conclude().readings.listeners.unwrap();
    assert!(listeners.contains(&format!("tcp {}", tcp.local_addr().unwrap())));
    assert!(listeners.contains(&format!("udp {}", udp.local_addr().unwrap())));
    assert!(!listeners.contains(&format!("tcp {}", client.local_addr().unwrap())));
}

#[test]
fn a_process_that_is_not_confined_is_read_and_refused() {
    for provider in [Provider::Namespaces, Provider::Container] {
        let subject = Subject {
            supervisor: Supervisor::read(),
            provider,
            pid: std::process::id() as i32,
            network: measured(provider, |readings| *readings = Readings::default()).0.network,
            sockets_namespace: Some(7),
            canaries: sound().canaries.unwrap(),
            stdio: &[],
            hold: FileId { device: 0, inode: 0, is_folder: false },
            unenforced: Vec::new(),
            channels: Vec::new(),
        };
        let Readings { filters, namespace, privileges, container, listeners, .. } =
            attest(subject).err().unwrap().into_boundary().readings;
        let (filters, namespace) = (filters.unwrap(), namespace.unwrap());
        assert!(filters.job == filters.supervisor && privileges.is_some());
        assert!(namespace.job == namespace.supervisor && namespace.sockets == Some(7));
        assert!(namespace.procfs_links.contains(&"lo".to_owned()));
        assert_eq!([container.is_some(), listeners.is_some()], [provider == Provider::Container; 2]);
    }
}

#[test]
fn no_canary_could_create_anything() {
    let tried = std::cell::RefCell::new(Vec::new());
    let landlock = canaries::Confinement { abi: 1, guards_sockets: false, before: 0, after: 0 };
    canaries::try_all(2000, landlock, |attempt| {
        tried.borrow_mut().push((attempt.number(), attempt.args()));
        0
    });
    assert_eq!(tried.borrow().len(), 10);
    for (number, [first, second, third]) in tried.take() {
        let flags = i64::from(0xf | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        let is_invalid = match number {
            libc::SYS_socket | libc::SYS_socketpair => second & !flags != 0,
            libc::SYS_keyctl | libc::SYS_connect => [first, second, third] == [-1, 0, 0],
            libc::SYS_swapoff | libc::SYS_io_uring_setup => [first, second, third] == [0; 3],
            _ => false,
        };
        assert!(is_invalid, "call {number}");
    }
    assert!(canaries::filtered_by_th(|_| 2000) && !canaries::filtered_by_th(|_| libc::EPERM));
}
