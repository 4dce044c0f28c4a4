//! Links, addresses and routes, from netlink's messages.

use std::io::{self, Error};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkExtentMask, LinkFlags, LinkInfo, LinkMessage};
use netlink_packet_route::route::{RouteAddress, RouteAttribute, RouteMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use crate::netlink::RouteSocket;
use crate::{Address, Link, Route};

pub fn links(socket: &RouteSocket) -> io::Result<Vec<Link>> {
    let mut request = LinkMessage::default();
    request.attributes.push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
    table(socket, Message::GetLink(request), |entry| match entry {
        Message::NewLink(message) => Some(link(message)),
        _ => None,
    })
}

pub fn addresses(socket: &RouteSocket) -> io::Result<Vec<Address>> {
    table(socket, Message::GetAddress(AddressMessage::default()), |entry| match entry {
        Message::NewAddress(message) => address(message),
        _ => None,
    })
}

/// A request that names no family and no table gets them all.
pub fn routes(socket: &RouteSocket) -> io::Result<Vec<Route>> {
    table(socket, Message::GetRoute(RouteMessage::default()), |entry| match entry {
        Message::NewRoute(message) => route(message),
        _ => None,
    })
}

fn table<T>(socket: &RouteSocket, request: Message, read: fn(&Message) -> Option<T>) -> io::Result<Vec<T>> {
    let understood = |entry| read(entry).ok_or_else(|| Error::other(format!("unknown entry {entry:?}")));
    socket.dump(request)?.iter().map(understood).collect()
}

pub fn link(message: &LinkMessage) -> Link {
    let mut link = Link {
        index: message.header.index,
        name: String::new(),
        loopback: message.header.flags.contains(LinkFlags::Loopback),
        up: message.header.flags.contains(LinkFlags::Up),
        kind: None,
    };
    for attribute in &message.attributes {
        match attribute {
            LinkAttribute::IfName(name) => link.name.clone_from(name),
            LinkAttribute::LinkInfo(details) => {
                link.kind = details.iter().find_map(|detail| match detail {
                    LinkInfo::Kind(kind) => Some(kind.to_string()),
                    _ => None,
                });
            }
            _ => {}
        }
    }
    link
}

/// `None` unless it is an IP address.
pub fn address(message: &AddressMessage) -> Option<Address> {
    // With a peer there are two, and the one that is not loopback is the one to judge.
    let ends = message.attributes.iter().filter_map(|attribute| match attribute {
        AddressAttribute::Address(end) | AddressAttribute::Local(end) => Some(*end),
        _ => None,
    });
    Some(Address {
        link: message.header.index,
        address: ends.min_by_key(IpAddr::is_loopback)?,
        prefix: message.header.prefix_len,
    })
}

/// `None` unless it is an IP route.
pub fn route(message: &RouteMessage) -> Option<Route> {
    let mut route = Route {
        table: message.header.table.into(),
        kind: format!("{:?}", message.header.kind).to_lowercase(),
        destination: match message.header.address_family {
            AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
            AddressFamily::Inet6 => Ipv6Addr::UNSPECIFIED.into(),
            _ => return None,
        },
        prefix: message.header.destination_prefix_length,
        link: None,
        indirect: false,
    };
    for attribute in &message.attributes {
        match attribute {
            RouteAttribute::Table(table) => route.table = *table,
            RouteAttribute::Oif(link) => route.link = Some(*link),
            RouteAttribute::Destination(RouteAddress::Inet(to)) => route.destination = (*to).into(),
            RouteAttribute::Destination(RouteAddress::Inet6(to)) => route.destination = (*to).into(),
            RouteAttribute::Gateway(_)
            | RouteAttribute::Via(_)
            | RouteAttribute::MultiPath(_)
            | RouteAttribute::NhId(_)
            | RouteAttribute::Encap(_) => route.indirect = true,
            _ => {}
        }
    }
    Some(route)
}
