//! Links, addresses and routes, from netlink's messages. `None` is a message of any other kind.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use netlink_packet_route::address::AddressAttribute;
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkInfo};
use netlink_packet_route::route::{RouteAddress, RouteAttribute};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use crate::{Address, Link, Route};

pub fn link(message: &Message) -> Option<Link> {
    let Message::NewLink(message) = message else { return None };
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
    Some(link)
}

pub fn address(message: &Message) -> Option<Address> {
    let Message::NewAddress(message) = message else { return None };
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

pub fn route(message: &Message) -> Option<Route> {
    let Message::NewRoute(message) = message else { return None };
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
