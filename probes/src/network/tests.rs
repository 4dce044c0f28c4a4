use std::os::fd::AsFd;

use netlink_packet_route::AddressFamily::{Inet, Inet6, Mpls};
use netlink_packet_route::link::{InfoKind, LinkFlags};
use netlink_packet_route::route::{RouteAddress, RouteAttribute};
use rtnetlink::packet_core::{NLM_F_DUMP, NLM_F_REQUEST};

use super::*;
use crate::judge::tests::sound;
use crate::netlink::tests::{address, bytes, impostor, link, route};

fn is_harmless(event: Message) -> bool {
    harmless(&sound().links.unwrap(), &NetlinkPayload::InnerMessage(event)).is_ok()
}

#[test]
fn each_event_is_judged_as_a_dump_would_be() {
    use RouteAttribute::{Encap, Gateway, MultiPath, NhId, Oif};
    for event in [
        link(1, "lo", LinkFlags::Loopback | LinkFlags::Up, InfoKind::Dummy),
        link(2, "sit0", LinkFlags::empty(), InfoKind::SitTun),
        address(1, "127.0.0.2", "127.0.0.2"),
        route(Inet, 8, vec![Oif(1)]),
        route(Inet6, 128, vec![Oif(1)]),
        Message::DelLink(<_>::default()),
        Message::DelAddress(<_>::default()),
        Message::DelRoute(<_>::default()),
    ] {
        assert!(is_harmless(event.clone()), "{event:?}");
    }
    for event in [
        link(2, "sit0", LinkFlags::Up, InfoKind::SitTun),
        link(2, "sit0", LinkFlags::empty(), InfoKind::Veth),
        address(1, "127.0.0.2", "192.0.2.1"),
        address(1, "192.0.2.1", "127.0.0.2"),
        address(2, "127.0.0.2", "127.0.0.2"),
        Message::NewAddress(<_>::default()),
        route(Inet, 0, vec![Oif(1)]),
        route(Inet, 8, vec![Oif(2)]),
        route(Inet, 8, vec![Oif(1), Gateway(RouteAddress::Inet([127, 0, 0, 2].into()))]),
        route(Inet, 8, vec![Oif(1), MultiPath(Vec::new())]),
        route(Inet, 8, vec![Oif(1), NhId(1)]),
        route(Inet, 8, vec![Oif(1), Encap(Vec::new())]),
        route(Mpls, 8, vec![Oif(1)]),
        Message::NewRule(<_>::default()),
    ] {
        assert!(!is_harmless(event.clone()), "{event:?}");
    }
    assert!(harmless(&[], &NetlinkPayload::Noop).is_err());
}

#[test]
fn a_route_is_recorded_with_its_table_and_destination() {
    for (family, destination) in [(Inet, "192.0.2.0"), (Inet6, "2001:db8::")] {
        let destination: std::net::IpAddr = destination.parse().unwrap();
        let attributes = vec![RouteAttribute::Table(4711), RouteAttribute::Destination(destination.into())];
        let read = entries::route(&route(family, 24, attributes)).unwrap();
        assert_eq!((read.table, read.kind.as_str(), read.destination), (4711, "unicast", destination));
    }
}

#[test]
fn the_kernels_tables_are_read_and_all_five_groups_joined() {
    let Network { readings, events } = Network::read_own();
    assert!(readings.links.unwrap().iter().any(|link| link.loopback && link.name == "lo"));
    assert!(readings.addresses.is_some() && readings.routes.is_some() && readings.watch.is_some());
    let name = rustix::net::getsockname(events.unwrap()).unwrap();
    assert_eq!(rustix::net::netlink::SocketAddrNetlink::try_from(name).unwrap().groups(), 0x551);
}

#[test]
fn sockets_of_another_kind_give_no_readings() {
    let mut network = Network::read(impostor().1.into(), impostor().0);
    assert!(!network.still_holds());
    assert_eq!(network.readings.errors.len(), 4);
    assert_eq!(Readings { errors: Vec::new(), ..network.readings }, Readings::default());
}

#[test]
fn a_breach_is_final() {
    let socket = RouteSocket::bind(RouteSocket::open().unwrap(), 0).unwrap();
    let mut network = Network { readings: sound(), events: Some(socket) };
    assert!(network.still_holds());
    // The kernel's answer stands in for events. If nothing else, its last message is of an unknown kind.
    let request = NetlinkPayload::InnerMessage(Message::GetLink(<_>::default()));
    let socket = network.events.as_ref().unwrap().as_fd();
    rustix::io::write(socket, &bytes(request, NLM_F_REQUEST | NLM_F_DUMP)).unwrap();
    assert!(!network.still_holds() && !network.still_holds());
    let watch = network.readings.watch.unwrap();
    assert!(watch.events > 0 && watch.breach.is_some() && !watch.lost);
}
