//! Dumps a network namespace, and then judges each event, so that a change counts even if it is undone.

use std::io::{self, Error};
use std::os::fd::OwnedFd;

use libc::{RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_IFADDR, RTMGRP_IPV6_ROUTE, RTMGRP_LINK};
use netlink_packet_route::RouteNetlinkMessage as Message;
use netlink_packet_route::link::{LinkAttribute, LinkExtMask, LinkMessage};
use rtnetlink::packet_core::NetlinkPayload;

use crate::judge::{address_is_harmless, link_is_harmless, route_is_harmless};
use crate::netlink::RouteSocket;
use crate::{Link, Readings, Watch, entries};

const GROUPS: u32 =
    (RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE) as u32;

/// The network half of the readings. It can be taken while the rest of the sandbox is being built.
pub struct Network {
    pub(crate) readings: Readings,
    pub(crate) events: Option<RouteSocket>,
}

impl Network {
    /// Takes two route-netlink sockets of the job's network namespace.
    pub fn read(for_events: OwnedFd, for_dumps: RouteSocket) -> Self {
        Self::read_through(Ok(for_events), Ok(for_dumps))
    }

    /// Reads the caller's network namespace, for a job that shares it.
    pub fn read_own() -> Self {
        let open = || Ok(RouteSocket::open()?);
        Self::read_through(open(), open().and_then(|fd| RouteSocket::bind(fd, 0)))
    }

    fn read_through(for_events: io::Result<OwnedFd>, for_dumps: io::Result<RouteSocket>) -> Self {
        let mut readings = Readings::default();
        // Subscribe first, so that no change falls between the dumps and the watch.
        let events = readings.note("network events", for_events.and_then(|fd| RouteSocket::bind(fd, GROUPS)));
        readings.watch = events.as_ref().map(|_| Watch::default());
        if let Some(socket) = readings.note("network", for_dumps) {
            let mut links = LinkMessage::default();
            links.attributes.push(LinkAttribute::ExtMask(LinkExtMask::SkipStats));
            // A request that names no family and no table gets them all.
            let (addresses, routes) =
                (Message::GetAddress(<_>::default()), Message::GetRoute(<_>::default()));
            readings.links = readings.note("links", table(&socket, Message::GetLink(links), entries::link));
            readings.addresses = readings.note("addresses", table(&socket, addresses, entries::address));
            readings.routes = readings.note("routes", table(&socket, routes, entries::route));
        }
        Self { readings, events }
    }

    /// Judges the events that are waiting. False once one has broken a check, or any were lost.
    pub(crate) fn still_holds(&mut self) -> bool {
        let (Some(socket), Some(watch)) = (&self.events, &mut self.readings.watch) else { return false };
        let links = self.readings.links.as_deref().unwrap_or_default();
        while !watch.lost && watch.breach.is_none() {
            match socket.receive() {
                Ok(None) => return true,
                Ok(Some(events)) => {
                    watch.events += events.len() as u64;
                    watch.breach = events.iter().find_map(|event| harmless(links, &event.payload).err());
                }
                Err(_) => watch.lost = true,
            }
        }
        false
    }
}

fn table<T>(socket: &RouteSocket, request: Message, read: fn(&Message) -> Option<T>) -> io::Result<Vec<T>> {
    let understood = |entry| read(entry).ok_or_else(|| Error::other(format!("unknown entry {entry:?}")));
    socket.dump(request)?.iter().map(understood).collect()
}

fn harmless(links: &[Link], event: &NetlinkPayload<Message>) -> Result<(), String> {
    let unknown = || Err("an event of an unknown kind".to_owned());
    let NetlinkPayload::InnerMessage(event) = event else { return unknown() };
    match (event, entries::link(event), entries::address(event), entries::route(event)) {
        (Message::DelLink(_) | Message::DelAddress(_) | Message::DelRoute(_), ..) => Ok(()),
        (_, Some(link), ..) => link_is_harmless(&link),
        (_, _, Some(address), _) => address_is_harmless(links, &address),
        (.., Some(route)) => route_is_harmless(links, &route),
        _ => unknown(),
    }
}

#[cfg(test)]
mod tests;
