//! A route-netlink socket that fails closed.
//!
//! `rtnetlink`'s connection skips a message that it cannot decode, and ends a broken dump as if it
//! were whole. Either could hide a link, so we use its messages and read them ourselves.

use std::io::{self, Error};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use netlink_packet_route::RouteNetlinkMessage;
use nix::sys::socket::{self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType};
use rtnetlink::packet_core::{
    Emitable, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{RecvFlags, getsockname, recvfrom};

/// The kernel fills a dump's datagrams up to the size of the reader's buffer.
const DATAGRAM_BYTES: usize = 8192;

type Message = NetlinkMessage<RouteNetlinkMessage>;

pub struct RouteSocket(OwnedFd);

impl RouteSocket {
    /// Opens a socket on the caller's network namespace, to which it stays tied wherever it goes.
    pub fn open() -> nix::Result<OwnedFd> {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        socket::socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)
    }

    /// Joins the multicast `groups`, and checks that the socket is what it should be: an outer
    /// sandbox can hand over another kind and answer in the kernel's place.
    pub fn bind(fd: OwnedFd, groups: u32) -> io::Result<Self> {
        socket::bind(fd.as_raw_fd(), &NetlinkAddr::new(0, groups))?;
        let name = getsockname(&fd)?;
        // The buffer starts with whatever was on the stack, so only a new length shows that it was written.
        let is_written = name.addr_len() as usize == size_of::<libc::sockaddr_nl>();
        match SocketAddrNetlink::try_from(name) {
            Ok(bound) if is_written && bound.groups() == groups => Ok(Self(fd)),
            _ => Err(Error::other("the socket is not a netlink socket of the kernel")),
        }
    }

    /// Asks for a change and waits for its acknowledgement.
    pub fn change(&self, request: RouteNetlinkMessage) -> io::Result<()> {
        self.exchange(request, NLM_F_ACK).map(drop)
    }

    /// Every entry of a table, or an error: never a part of it.
    pub(crate) fn dump(&self, request: RouteNetlinkMessage) -> io::Result<Vec<RouteNetlinkMessage>> {
        self.exchange(request, NLM_F_DUMP)
    }

    fn exchange(&self, request: RouteNetlinkMessage, flags: u16) -> io::Result<Vec<RouteNetlinkMessage>> {
        let mut request = Message::from(request);
        request.header.flags = NLM_F_REQUEST | flags;
        let mut bytes = Vec::new();
        request.emit(&mut bytes).map_err(Error::other)?;
        socket::send(self.0.as_raw_fd(), &bytes, MsgFlags::empty())?;
        // The kernel queues each datagram within our previous call, so there is never one to wait for.
        reply(|| self.receive())
    }

    /// The messages of the next datagram, if one is waiting.
    pub(crate) fn receive(&self) -> io::Result<Option<Vec<Message>>> {
        let mut buffer = [0; DATAGRAM_BYTES];
        let (_, length, sender) = match recvfrom(&self.0, &mut buffer, RecvFlags::TRUNC) {
            Err(rustix::io::Errno::AGAIN) => return Ok(None),
            received => received?,
        };
        let sender = sender.and_then(|sender| SocketAddrNetlink::try_from(sender).ok());
        if sender.is_none_or(|sender| sender.pid() != 0) {
            return Err(Error::other("a message came from outside the kernel"));
        }
        messages(buffer.get(..length).ok_or_else(|| Error::other("a message was cut short"))?).map(Some)
    }
}

fn messages(mut datagram: &[u8]) -> io::Result<Vec<Message>> {
    let mut messages = Vec::new();
    while !datagram.is_empty() {
        let message = Message::deserialize(datagram).map_err(Error::other)?;
        datagram = datagram.get((message.header.length as usize).next_multiple_of(4)..).unwrap_or_default();
        messages.push(message);
    }
    Ok(messages)
}

fn reply(
    mut receive: impl FnMut() -> io::Result<Option<Vec<Message>>>,
) -> io::Result<Vec<RouteNetlinkMessage>> {
    let mut entries = Vec::new();
    loop {
        for message in receive()?.ok_or_else(|| Error::other("the reply has no end"))? {
            if message.header.flags & NLM_F_DUMP_INTR != 0 {
                return Err(Error::other("the table changed during the dump"));
            }
            match message.payload {
                NetlinkPayload::InnerMessage(entry) => entries.push(entry),
                NetlinkPayload::Done(done) if done.code == Some(0) => return Ok(entries),
                NetlinkPayload::Error(ack) if ack.is_ack() => return Ok(entries),
                NetlinkPayload::Error(error) => return Err(error.to_io()),
                other => return Err(Error::other(format!("unexpected reply {other:?}"))),
            }
        }
    }
}

impl AsFd for RouteSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
pub(crate) mod tests;
