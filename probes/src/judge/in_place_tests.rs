use libc::EINVAL;

use super::*;

type Change = fn(&mut Readings);

/// A hardened container with no network, as Docker makes it.
fn container() -> Readings {
    let pipe = |fd| Descriptor { fd, kind: DescriptorKind::Pipe };
    Readings {
        links: Some(vec![Link { index: 1, name: "lo".into(), loopback: true, up: true, kind: None }]),
        addresses: Some(vec![Address { link: 1, address: [127, 0, 0, 1].into(), prefix: 8 }]),
        routes: Some(Vec::new()),
        namespace: Some(Namespace { job: 7, supervisor: 7, sockets: None, procfs_links: vec!["lo".into()] }),
        container: Some(ContainerMarkers { variable: true, runtime: Some("/.dockerenv".into()) }),
        watch: Some(Watch::default()),
        descriptors: Some((0..3).map(pipe).collect()),
        privileges: Some(Privileges {
            inheritable: 0,
            permitted: 0,
            effective: 0,
            bounding: 0xa80425fb,
            ambient: 0,
            no_new_privs: true,
        }),
        filters: Some(Filters { job: 2, supervisor: 1 }),
        canaries: Some(Canaries {
            filter_mark: 2000,
            marked_call: 2000,
            vsock: EAFNOSUPPORT,
            packet_socket: EAFNOSUPPORT,
            other_netlink: EAFNOSUPPORT,
            io_uring: EPERM,
            keyring: EPERM,
            unix_socket: EAFNOSUPPORT,
            unix_datagram_pair: EAFNOSUPPORT,
            inet_socket: EAFNOSUPPORT,
            connect: EBADF,
            landlock_abi: 9,
            landlock_guards_sockets: true,
            before_landlock: 0,
            after_landlock: EACCES,
        }),
        ..Readings::default()
    }
}

fn canaries(readings: &mut Readings) -> &mut Canaries {
    readings.canaries.as_mut().unwrap()
}

fn failed(provider: Provider, readings: &Readings) -> Vec<CheckId> {
    judge(provider, readings).into_iter().filter(|check| !check.passed).map(|check| check.id).collect()
}

#[test]
fn only_the_container_provider_earns_a_claim_from_a_containers_readings() {
    let earned = |provider| NetworkAccess::earned(provider, &container());
    assert_eq!(earned(Provider::Container), NetworkAccess::None);
    assert_eq!(earned(Provider::Namespaces), NetworkAccess::Unknown);
    assert_eq!(earned(Provider::Degraded), NetworkAccess::Unknown);
    assert_eq!(failed(Provider::Degraded, &container()), []);
}

#[test]
fn each_fault_of_a_container_fails_its_own_check() {
    let faults: [(CheckId, Change); 9] = [
        (CheckId::WhoseNamespace, |r| r.container = None),
        (CheckId::WhoseNamespace, |r| r.container.as_mut().unwrap().variable = false),
        (CheckId::WhoseNamespace, |r| r.container.as_mut().unwrap().runtime = None),
        (CheckId::WhoseNamespace, |r| r.namespace.as_mut().unwrap().job = 8),
        (CheckId::WhoseNamespace, |r| r.namespace.as_mut().unwrap().procfs_links.push("eth0".into())),
        // Landlock's rule is for socket files, and a container's abstract sockets are not.
        (CheckId::NoOtherWayOut, |r| canaries(r).unix_socket = EINVAL),
        (CheckId::NoOtherWayOut, |r| canaries(r).unix_datagram_pair = EINVAL),
        // Docker's own filter does not count.
        (CheckId::Filtered, |r| r.filters.as_mut().unwrap().job = 1),
        (CheckId::NoPrivilege, |r| r.privileges.as_mut().unwrap().permitted = 1),
    ];
    for (index, (check, fault)) in faults.into_iter().enumerate() {
        let mut readings = container();
        fault(&mut readings);
        assert_eq!(failed(Provider::Container, &readings), [check], "fault {index}");
    }
}

#[test]
fn a_shared_loopback_needs_a_reading_that_nothing_listens() {
    let failed_with = |listeners| {
        let mut readings = Readings { listeners, ..container() };
        canaries(&mut readings).inet_socket = EINVAL;
        failed(Provider::Container, &readings)
    };
    assert_eq!(failed_with(Some(Vec::new())), []);
    assert_eq!(failed_with(None), [CheckId::NoOtherWayOut]);
    assert_eq!(failed_with(Some(vec!["tcp 127.0.0.1:3128".into()])), [CheckId::NoOtherWayOut]);
}

#[test]
fn a_waived_run_in_namespaces_is_judged_as_such_and_earns_nothing() {
    let mut readings = Readings { container: None, ..container() };
    readings.namespace = readings.namespace.map(|own| Namespace { job: 8, sockets: Some(8), ..own });
    readings.privileges.as_mut().unwrap().bounding = 0;
    canaries(&mut readings).inet_socket = EINVAL;
    assert_eq!(NetworkAccess::earned(Provider::Namespaces, &readings), NetworkAccess::None);
    assert_eq!(NetworkAccess::earned(Provider::Degraded, &readings), NetworkAccess::Unknown);
    canaries(&mut readings).landlock_abi = 0;
    assert_eq!(failed(Provider::Degraded, &readings), [CheckId::Confined]);
}
