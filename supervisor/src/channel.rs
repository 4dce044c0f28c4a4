//! Messages and descriptors between the supervisor and its children.

use std::io::{self, Error, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The kernel's limit for one message.
pub const MAX_DESCRIPTORS: usize = 253;
const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS), ScmCredentials(1));

pub struct Channel(UnixStream);

pub struct Received<T> {
    pub message: T,
    pub descriptors: Vec<OwnedFd>,
    /// The sender's process id as the kernel gives it, after [`Channel::identify_senders`].
    pub sender: Option<i32>,
}

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub fn identify_senders(&self) -> io::Result<()> {
        Ok(rustix::net::sockopt::set_socket_passcred(&self.0, true)?)
    }

    pub fn send<T: Serialize>(&self, message: &T, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut bytes = vec![0; 4];
        postcard::to_extend(message, &mut bytes).map_err(Error::other)?;
        let length = u32::try_from(bytes.len() - 4).map_err(Error::other)?;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());

        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(Error::from_raw_os_error(libc::ETOOMANYREFS));
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            rest = &rest[retry_on_intr(|| {
                sendmsg(&self.0, &[IoSlice::new(rest)], &mut ancillary, SendFlags::NOSIGNAL)
            })?..];
            ancillary.clear();
        }
        Ok(())
    }

    /// Fails with `EPIPE` once the other end is closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        let mut length = [0; 4];
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::WAITALL;
        let header =
            retry_on_intr(|| recvmsg(&self.0, &mut [IoSliceMut::new(&mut length)], &mut ancillary, flags))?;
        if header.bytes < length.len() {
            return Err(Error::from_raw_os_error(libc::EPIPE));
        }
        if header.flags.contains(ReturnFlags::CTRUNC) {
            return Err(Error::from_raw_os_error(libc::EMFILE));
        }
        let (mut descriptors, mut sender) = (Vec::new(), None);
        for extra in ancillary.drain() {
            match extra {
                RecvAncillaryMessage::ScmRights(rights) => descriptors.extend(rights),
                RecvAncillaryMessage::ScmCredentials(credentials) => {
                    sender = Some(credentials.pid.as_raw_pid())
                }
                _ => {}
            }
        }
        let mut bytes = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut bytes)?;
        let message =
            postcard::from_bytes_exact(&bytes).map_err(|error| Error::new(ErrorKind::InvalidData, error))?;
        Ok(Received { message, descriptors, sender })
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0.into()
    }
}
