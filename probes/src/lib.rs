//! Reads a sandbox from the kernel and judges the readings.
//!
//! [`attest`] reads a held job and returns the only value that can release it with a claim,
//! an [`Attested`]. [`judge`] is a pure function, so it gives the same verdict on a stored receipt.
//! Probes read state: they never send a packet or connect to anything.
#![forbid(unsafe_code)]

mod attestation;
pub mod canaries;
mod container;
mod entries;
mod judge;
mod listeners;
pub mod netlink;
mod network;
mod process;
mod readings;

pub use attestation::{Attested, Boundary, Subject, Unattested, Waived, Watched, attest};
pub use container::{declares_container, markers as container_markers};
pub use judge::{Check, CheckId, NetworkAccess, judge};
pub use network::Network;
pub use process::Supervisor;
pub use readings::*;
