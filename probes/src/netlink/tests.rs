use std::net::IpAddr;
use std::os::unix::net::UnixDatagram;

use netlink_packet_route::AddressFamily;
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{InfoKind, LinkAttribute, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::route::{RouteAttribute, RouteMessage, RouteType};
use rtnetlink::packet_core::{DoneMessage, ErrorMessage};

use super::*;
use crate::judge::tests::sound;
use crate::{NetworkAccess, Provider, entries};

pub fn link(index: u32, name: &str, flags: LinkFlags, kind: InfoKind) -> RouteNetlinkMessage {
    let mut link = LinkMessage::default();
    (link.header.index, link.header.flags) = (index, flags);
    link.attributes =
        vec![LinkAttribute::IfName(name.into()), LinkAttribute::LinkInfo(vec![LinkInfo::Kind(kind)])];
    RouteNetlinkMessage::NewLink(link)
}

pub fn address(link: u32, local: &str, peer: &str) -> RouteNetlinkMessage {
    let [local, peer]: [IpAddr; 2] = [local, peer].map(|end| end.parse().unwrap());
    let mut address = AddressMessage::default();
    (address.header.family, address.header.index, address.header.prefix_len) = (AddressFamily::Inet, link, 8);
    address.attributes = vec![AddressAttribute::Address(peer), AddressAttribute::Local(local)];
    RouteNetlinkMessage::NewAddress(address)
}

pub fn route(family: AddressFamily, prefix: u8, attributes: Vec<RouteAttribute>) -> RouteNetlinkMessage {
    let mut route = RouteMessage::default();
    (route.header.address_family, route.header.destination_prefix_length) = (family, prefix);
    (route.header.kind, route.attributes) = (RouteType::Unicast, attributes);
    RouteNetlinkMessage::NewRoute(route)
}

/// As an outer sandbox would hand it over, with the end that it answers from.
pub fn impostor() -> (RouteSocket, UnixDatagram) {
    let (ours, theirs) = UnixDatagram::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (RouteSocket(ours.into()), theirs)
}

pub fn bytes(payload: NetlinkPayload<RouteNetlinkMessage>, flags: u16) -> Vec<u8> {
    let mut message = Message::new(<_>::default(), payload);
    message.header.flags = flags;
    let mut bytes = Vec::new();
    message.emit(&mut bytes).unwrap();
    bytes
}

fn done(code: i32, flags: u16) -> Vec<u8> {
    bytes(NetlinkPayload::Done(DoneMessage::new(code)), flags)
}

fn rows(entries: &[RouteNetlinkMessage]) -> Vec<u8> {
    entries.iter().flat_map(|entry| bytes(NetlinkPayload::InnerMessage(entry.clone()), 0)).collect()
}

fn read(datagrams: &[&[u8]]) -> io::Result<Vec<RouteNetlinkMessage>> {
    let mut datagrams = datagrams.iter();
    reply(|| datagrams.next().map(|datagram| messages(datagram)).transpose())
}

/// The links, addresses and routes of a namespace with a way out.
fn connected() -> [Vec<RouteNetlinkMessage>; 3] {
    let through = |link, prefix| route(AddressFamily::Inet, prefix, vec![RouteAttribute::Oif(link)]);
    [
        vec![
            link(1, "lo", LinkFlags::Loopback | LinkFlags::Up, InfoKind::Dummy),
            link(2, "eth0", LinkFlags::Up, InfoKind::Veth),
        ],
        vec![address(1, "127.0.0.1", "127.0.0.1"), address(2, "192.0.2.1", "192.0.2.1")],
        vec![through(1, 8), through(2, 0)],
    ]
}

#[test]
fn a_dump_is_whole_or_an_error() {
    let mut refusal = ErrorMessage::default();
    refusal.code = -libc::EPERM;
    for table in connected() {
        let (rows, end) = (rows(&table), done(0, 0));
        let whole = [&rows[..], &end].concat();
        assert_eq!(read(&[&whole]).unwrap(), table);
        assert_eq!(read(&[&rows, &end]).unwrap(), table);
        for length in 0..whole.len() {
            assert!(read(&[&whole[..length]]).is_err(), "cut at {length}");
        }
        for bad in [
            done(-libc::ENOMEM, 0),
            done(0, NLM_F_DUMP_INTR),
            bytes(NetlinkPayload::Done(DoneMessage::empty()), 0),
            bytes(NetlinkPayload::InnerMessage(table[0].clone()), NLM_F_DUMP_INTR),
            bytes(NetlinkPayload::Error(refusal.clone()), 0),
            bytes(NetlinkPayload::Overrun(Vec::new()), 0),
            vec![0; 16],
        ] {
            assert!(read(&[&rows, &bad, &end]).is_err(), "{bad:?}");
        }
    }
}

#[test]
fn mangled_dumps_never_earn_a_claim() {
    fn table<T>(dump: &[u8], entry: fn(&RouteNetlinkMessage) -> Option<T>) -> Option<Vec<T>> {
        read(&[dump]).ok()?.iter().map(entry).collect()
    }
    let whole = connected().map(|table| [rows(&table), done(0, 0)].concat());
    let mut random = fastrand::Rng::with_seed(1);
    let mut all_read = 0;
    for _ in 0..20_000 {
        let mut dumps = whole.clone();
        for dump in &mut dumps {
            let (at, any) = (random.usize(..dump.len()), random.u8(..));
            match random.u8(..8) {
                0 => _ = dump.remove(at),
                1 => dump.insert(at, any),
                2..5 => dump[at] = any,
                _ => dump[at] ^= 1 << (any % 8),
            }
        }
        let mut readings = sound();
        readings.namespace.as_mut().unwrap().procfs_links.push("eth0".into());
        readings.links = table(&dumps[0], entries::link);
        readings.addresses = table(&dumps[1], entries::address);
        readings.routes = table(&dumps[2], entries::route);
        all_read += usize::from(
            readings.links.is_some() && readings.addresses.is_some() && readings.routes.is_some(),
        );
        assert_eq!(
            NetworkAccess::earned(Provider::Namespaces, &readings),
            NetworkAccess::Unknown,
            "{dumps:?}"
        );
    }
    assert!(all_read > 1000, "the mangling has to reach the judge");
}

#[test]
fn only_the_kernel_is_believed() {
    let (socket, other_end) = impostor();
    assert!(socket.receive().unwrap().is_none());
    other_end.send(&done(0, 0)).unwrap();
    assert!(socket.receive().is_err());
    assert!(RouteSocket::bind(socket.0, 0).is_err());
}

#[test]
fn the_kernels_refusal_of_a_change_is_an_error() {
    let mut absent = LinkMessage::default();
    absent.header.index = i32::MAX as u32;
    let socket = RouteSocket::bind(RouteSocket::open().unwrap(), 0).unwrap();
    assert!(socket.change(RouteNetlinkMessage::SetLink(absent)).unwrap_err().raw_os_error().is_some());
}

#[test]
fn an_acknowledgement_ends_a_reply() {
    let mut acknowledgement = ErrorMessage::default();
    acknowledgement.original_request = vec![0; 16];
    assert_eq!(read(&[&bytes(NetlinkPayload::Error(acknowledgement), 0)]).unwrap(), []);
}

#[test]
fn a_socket_never_blocks_and_never_reaches_a_job() {
    let socket = RouteSocket::open().unwrap();
    assert!(rustix::fs::fcntl_getfl(&socket).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
    assert_eq!(rustix::io::fcntl_getfd(&socket), Ok(rustix::io::FdFlags::CLOEXEC));
}
