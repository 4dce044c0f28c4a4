use super::*;

const MARK: i32 = 2000;

fn link(index: u32, name: &str, kind: Option<&str>, up: bool) -> Link {
    Link { index, name: name.into(), loopback: index == 1, up, kind: kind.map(Into::into) }
}

fn address(link: u32, address: &str) -> Address {
    Address { link, address: address.parse().unwrap(), prefix: 8 }
}

fn route(destination: &str, prefix: u8, link: Option<u32>) -> Route {
    let destination = destination.parse().unwrap();
    Route { table: 254, kind: "unicast".into(), destination, prefix, link, indirect: false }
}

/// What a sound `namespaces` sandbox reads like.
pub(crate) fn sound() -> Readings {
    let kinds = [DescriptorKind::Pipe, DescriptorKind::Terminal, DescriptorKind::Pipe, DescriptorKind::Hold];
    Readings {
        links: Some(vec![link(1, "lo", None, true)]),
        addresses: Some(vec![address(1, "127.0.0.1"), address(1, "::1")]),
        routes: Some(vec![route("127.0.0.0", 8, Some(1))]),
        namespace: Some(Namespace {
            job: 2,
            supervisor: 1,
            sockets: Some(2),
            procfs_links: vec!["lo".into()],
        }),
        watch: Some(Watch::default()),
        descriptors: Some((0..).zip(kinds).map(|(fd, kind)| Descriptor { fd, kind }).collect()),
        privileges: Some(Privileges {
            inheritable: 0,
            permitted: 0,
            effective: 0,
            bounding: 0,
            ambient: 0,
            no_new_privs: true,
        }),
        filters: Some(Filters { job: 1, supervisor: 0 }),
        canaries: Some(Canaries {
            filter_mark: MARK,
            marked_call: MARK,
            vsock: EAFNOSUPPORT,
            packet_socket: EAFNOSUPPORT,
            other_netlink: EAFNOSUPPORT,
            io_uring: EPERM,
            keyring: EPERM,
            unix_socket: libc::EINVAL,
            unix_datagram_pair: libc::EINVAL,
            inet_socket: libc::EINVAL,
            connect: libc::EBADF,
            landlock_abi: 9,
            landlock_guards_sockets: true,
            before_landlock: 0,
            after_landlock: EACCES,
        }),
        ..Readings::default()
    }
}

/// The checks that fail once `change` is made. The claim has to go with them.
fn failing(change: impl FnOnce(&mut Readings)) -> Vec<CheckId> {
    let mut readings = sound();
    change(&mut readings);
    let checks = judge(Provider::Namespaces, &readings);
    let failed: Vec<_> = checks.iter().filter(|check| !check.passed).map(|check| check.id).collect();
    assert_eq!(
        NetworkAccess::earned(Provider::Namespaces, &readings) == NetworkAccess::None,
        failed.is_empty()
    );
    failed
}

fn with<T>(reading: &mut Option<T>) -> &mut T {
    reading.as_mut().unwrap()
}

fn add_link(readings: &mut Readings, link: Link) {
    with(&mut readings.namespace).procfs_links.push(link.name.clone());
    with(&mut readings.links).push(link);
}

type Change = fn(&mut Readings);

fn each_fails(check: CheckId, changes: &[Change]) {
    for (index, change) in changes.iter().enumerate() {
        assert!(failing(change).contains(&check), "change {index} passed {check:?}");
    }
}

#[test]
fn sound_readings_earn_none_except_when_degraded() {
    assert_eq!(failing(|_| {}), []);
    assert_eq!(NetworkAccess::earned(Provider::Degraded, &sound()), NetworkAccess::Unknown);
}

#[test]
fn without_readings_every_check_fails() {
    assert_eq!(failing(|readings| *readings = Readings::default()).len(), 8);
}

#[test]
fn only_loopback_and_idle_fallback_tunnels_pass() {
    for (name, kind) in FALLBACK_TUNNELS {
        assert_eq!(failing(|r| add_link(r, link(2, name, Some(kind), false))), []);
    }
    each_fails(
        CheckId::LoopbackOnly,
        &[
            |r| r.addresses = None,
            |r| r.links = Some(Vec::new()),
            |r| add_link(r, link(2, "eth0", Some("veth"), false)),
            |r| add_link(r, link(2, "sit0", Some("sit"), true)),
            |r| add_link(r, link(2, "sit0", Some("veth"), false)),
            |r| add_link(r, link(2, "sit1", Some("sit"), false)),
            |r| add_link(r, link(2, "lo", None, true)),
            |r| with(&mut r.addresses).push(address(1, "192.0.2.1")),
            |r| {
                add_link(r, link(2, "sit0", Some("sit"), false));
                with(&mut r.addresses).push(address(2, "127.0.0.2"));
            },
        ],
    );
}

#[test]
fn no_route_may_leave_or_be_a_default() {
    for kind in ["unreachable", "blackhole", "prohibit", "throw"] {
        assert_eq!(
            failing(|r| with(&mut r.routes).push(Route { kind: kind.into(), ..route("::", 0, None) })),
            []
        );
    }
    each_fails(
        CheckId::NoDefaultRoute,
        &[
            |r| r.routes = None,
            |r| with(&mut r.routes).push(route("0.0.0.0", 0, Some(1))),
            |r| with(&mut r.routes).push(route("2001:db8::", 32, Some(2))),
            |r| with(&mut r.routes).push(route("192.0.2.0", 24, None)),
            |r| with(&mut r.routes)[0].indirect = true,
            |r| {
                with(&mut r.routes)[0] =
                    Route { kind: "blackhole".into(), indirect: true, ..route("::", 0, None) }
            },
        ],
    );
}

#[test]
fn a_change_or_a_gap_in_the_watch_fails() {
    each_fails(
        CheckId::StayedSo,
        &[
            |r| r.watch = None,
            |r| with(&mut r.watch).lost = true,
            |r| with(&mut r.watch).breach = Some("a link".into()),
        ],
    );
}

#[test]
fn every_other_way_out_fails() {
    each_fails(
        CheckId::NoOtherWayOut,
        &[
            |r| with(&mut r.canaries).vsock = libc::EINVAL,
            |r| with(&mut r.canaries).packet_socket = libc::EINVAL,
            |r| with(&mut r.canaries).other_netlink = libc::EINVAL,
            |r| with(&mut r.canaries).io_uring = libc::EFAULT,
            |r| with(&mut r.canaries).keyring = libc::EOPNOTSUPP,
            |r| with(&mut r.canaries).landlock_abi = 8,
            |r| with(&mut r.canaries).landlock_guards_sockets = false,
            |r| r.descriptors = None,
            |r| r.descriptors = Some(Vec::new()),
            |r| _ = with(&mut r.descriptors).remove(1),
            |r| with(&mut r.descriptors)[0].kind = DescriptorKind::Foreign,
            |r| with(&mut r.descriptors)[2].kind = DescriptorKind::Hold,
            |r| with(&mut r.descriptors)[3].kind = DescriptorKind::Pipe,
        ],
    );
}

#[test]
fn before_abi_9_sockets_must_be_pairs_or_mediated_and_never_datagrams() {
    let passes = |unix_socket, unix_datagram_pair, connect| {
        let old = |canaries: &Canaries| Canaries {
            landlock_abi: 6,
            landlock_guards_sockets: false,
            unix_socket,
            unix_datagram_pair,
            connect,
            ..canaries.clone()
        };
        failing(|r| r.canaries = r.canaries.as_ref().map(old)).is_empty()
    };
    assert!(passes(EAFNOSUPPORT, EAFNOSUPPORT, libc::EBADF));
    assert!(passes(libc::EINVAL, EAFNOSUPPORT, MARK));
    assert!(!passes(libc::EINVAL, EAFNOSUPPORT, libc::EBADF));
    assert!(!passes(libc::EINVAL, EAFNOSUPPORT, EPERM));
    assert!(!passes(EAFNOSUPPORT, libc::EINVAL, libc::EBADF));
    assert!(!passes(libc::EINVAL, libc::EINVAL, MARK));
}

#[test]
fn any_capability_fails() {
    each_fails(
        CheckId::NoPrivilege,
        &[
            |r| with(&mut r.privileges).inheritable = 1,
            |r| with(&mut r.privileges).permitted = 1,
            |r| with(&mut r.privileges).effective = 1,
            |r| with(&mut r.privileges).bounding = 1 << 40,
            |r| with(&mut r.privileges).ambient = 1,
            |r| with(&mut r.privileges).no_new_privs = false,
        ],
    );
}

#[test]
fn an_outer_filter_does_not_pass_for_ours() {
    each_fails(
        CheckId::Filtered,
        &[
            |r| with(&mut r.filters).supervisor = 1,
            |r| with(&mut r.canaries).marked_call = MARK + 1,
            |r| (with(&mut r.canaries).marked_call, with(&mut r.canaries).filter_mark) = (EPERM, EPERM),
        ],
    );
}

#[test]
fn the_canary_has_to_open_first_and_be_refused_after() {
    each_fails(
        CheckId::Confined,
        &[
            |r| with(&mut r.canaries).landlock_abi = 0,
            |r| with(&mut r.canaries).before_landlock = EACCES,
            |r| with(&mut r.canaries).after_landlock = 0,
            |r| with(&mut r.canaries).after_landlock = libc::ENOENT,
        ],
    );
}

#[test]
fn the_dumps_must_be_of_a_namespace_that_th_made() {
    each_fails(
        CheckId::WhoseNamespace,
        &[
            |r| with(&mut r.namespace).supervisor = 2,
            |r| with(&mut r.namespace).sockets = Some(3),
            |r| with(&mut r.namespace).sockets = None,
            |r| with(&mut r.namespace).procfs_links.push("eth0".into()),
            |r| with(&mut r.namespace).procfs_links[0] = "eth0".into(),
            |r| {
                with(&mut r.links).push(link(1, "lo", None, true));
                with(&mut r.namespace).procfs_links.push("eth0".into());
            },
        ],
    );
}

#[test]
fn a_detail_tells_apart_what_shares_a_check() {
    let detail = |id, change: Change| {
        let mut readings = sound();
        change(&mut readings);
        judge(Provider::Namespaces, &readings).into_iter().find(|check| check.id == id).unwrap().detail
    };
    let cases: [(CheckId, Change, &str); 4] = [
        (CheckId::NoDefaultRoute, |r| with(&mut r.routes)[0].prefix = 0, "is a default route"),
        (CheckId::NoDefaultRoute, |r| with(&mut r.routes)[0].link = None, "does not stay on loopback"),
        (CheckId::NoPrivilege, |_| {}, "all five capability sets empty"),
        (CheckId::NoOtherWayOut, |_| {}, "Landlock refuses host socket files"),
    ];
    for (id, change, words) in cases {
        assert!(detail(id, change).contains(words), "{words}");
    }
}
