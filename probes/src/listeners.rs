//! Who waits for traffic in a network namespace that the job shares. No event announces a listener.

use std::io::{self, ErrorKind};

use procfs::net::{TcpNetEntries, TcpState, UdpNetEntries};
use procfs::{FromBufReadSI, current_system_info};

use crate::process::Process;

/// Each listening TCP socket and each bound UDP or raw one, as its table and address.
pub fn read() -> io::Result<Vec<String>> {
    let process = Process::open("thread-self")?;
    let mut listeners = Vec::new();
    for table in ["tcp", "tcp6", "udp", "udp6", "udplite", "udplite6", "raw", "raw6"] {
        let text = match process.read(&format!("net/{table}")) {
            // A kernel can lack the others, and their sockets with them.
            Err(error) if error.kind() == ErrorKind::NotFound && !matches!(table, "tcp" | "udp") => continue,
            text => text?,
        };
        let (text, system) = (text.as_bytes(), current_system_info());
        let addresses: Vec<_> = if table.starts_with("tcp") {
            let TcpNetEntries(all) = FromBufReadSI::from_buf_read(text, system).map_err(io::Error::other)?;
            all.iter().filter(|one| one.state == TcpState::Listen).map(|one| one.local_address).collect()
        } else {
            let UdpNetEntries(all) = FromBufReadSI::from_buf_read(text, system).map_err(io::Error::other)?;
            all.iter().map(|one| one.local_address).collect()
        };
        listeners.extend(addresses.iter().map(|address| format!("{table} {address}")));
    }
    Ok(listeners)
}
