//! Judges each link, address and route event, so that a change counts even if it is undone.

use std::io;
use std::os::fd::OwnedFd;

use netlink_packet_route::RouteNetlinkMessage as Message;
use rtnetlink::constants::{
    RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_IFADDR, RTMGRP_IPV6_ROUTE, RTMGRP_LINK,
};
use rtnetlink::packet_core::NetlinkPayload;

use crate::judge::{address_is_harmless, link_is_harmless, route_is_harmless};
use crate::netlink::RouteSocket;
use crate::{Link, Watch, network};

pub fn subscribe(socket: OwnedFd) -> io::Result<RouteSocket> {
    let groups =
        RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE;
    RouteSocket::bind(socket, groups)
}

/// Adds the events that are waiting to `watch`.
pub fn drain(socket: &RouteSocket, links: &[Link], watch: &mut Watch) {
    while !watch.lost && watch.breach.is_none() {
        match socket.receive() {
            Ok(None) => return,
            Ok(Some(events)) => {
                for event in events {
                    watch.events += 1;
                    watch.breach = watch.breach.take().or(harmless(links, &event.payload).err());
                }
            }
            Err(_) => watch.lost = true,
        }
    }
}

fn harmless(links: &[Link], event: &NetlinkPayload<Message>) -> Result<(), String> {
    let unknown = || "an event of an unknown kind".to_owned();
    let NetlinkPayload::InnerMessage(event) = event else { return Err(unknown()) };
    match event {
        Message::NewLink(link) => link_is_harmless(&network::link(link)),
        Message::NewAddress(address) => {
            address_is_harmless(links, &network::address(address).ok_or_else(unknown)?)
        }
        Message::NewRoute(route) => route_is_harmless(links, &network::route(route).ok_or_else(unknown)?),
        Message::DelLink(_) | Message::DelAddress(_) | Message::DelRoute(_) => Ok(()),
        _ => Err(unknown()),
    }
}
