//! What the kernel said about one sandbox. These types are part of the receipt format.
//! `None` is a reading that could not be taken, and fails every check that needs it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// How the boundary was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    /// Fresh namespaces, Landlock and seccomp.
    Namespaces,
    /// Landlock and seccomp, in a container that has no network.
    Container,
    /// Whatever the host allows. Never attests.
    Degraded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Readings {
    pub links: Option<Vec<Link>>,
    pub addresses: Option<Vec<Address>>,
    pub routes: Option<Vec<Route>>,
    pub namespace: Option<Namespace>,
    pub container: Option<ContainerMarkers>,
    /// What else listens on a loopback that the job shares. Read before the job starts and after it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listeners: Option<Vec<String>>,
    pub watch: Option<Watch>,
    pub descriptors: Option<Vec<Descriptor>>,
    pub privileges: Option<Privileges>,
    pub filters: Option<Filters>,
    pub canaries: Option<Canaries>,
    /// Why each missing reading is missing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

impl Readings {
    pub(crate) fn note<T>(&mut self, name: &str, reading: std::io::Result<T>) -> Option<T> {
        reading.map_err(|error| self.errors.push(format!("cannot read the {name}: {error}"))).ok()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// The kernel flags it as loopback; the name proves nothing.
    pub loopback: bool,
    pub up: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// The index of its link.
    pub link: u32,
    pub address: IpAddr,
    pub prefix: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub table: u32,
    /// `unicast`, `local`, `broadcast`, `unreachable`, ...
    pub kind: String,
    pub destination: IpAddr,
    pub prefix: u8,
    /// The index of the link that it leaves through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<u32>,
    /// It has a gateway, several paths, a next-hop object or an encapsulation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub indirect: bool,
}

/// Which network namespace the dumps came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Namespace {
    /// Inode numbers of the network namespaces.
    pub job: u64,
    pub supervisor: u64,
    /// Of the netlink sockets. The kernel tells only those who administer the namespace.
    pub sockets: Option<u64>,
    /// The links that procfs lists for the job, as a second witness to the dump.
    pub procfs_links: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerMarkers {
    /// `TRUTH_HARNESS_CONTAINER` is true.
    pub variable: bool,
    /// The file that shows a container runtime.
    pub runtime: Option<String>,
}

/// Link, address and route events, from before the dumps until the job ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub events: u64,
    /// Events were dropped or could not be read.
    pub lost: bool,
    /// The first change that broke a check.
    pub breach: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Descriptor {
    pub fd: i32,
    pub kind: DescriptorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DescriptorKind {
    /// A pipe that `th` made.
    Pipe,
    /// A terminal that `th` made.
    Terminal,
    /// The socket that holds the job, marked to close at `execve`.
    Hold,
    Foreign,
}

/// The capability sets, as bit masks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Privileges {
    pub inheritable: u64,
    pub permitted: u64,
    pub effective: u64,
    pub bounding: u64,
    pub ambient: u64,
    pub no_new_privs: bool,
}

/// How many seccomp filters each has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    pub job: u32,
    pub supervisor: u32,
}

/// What the held job saw when it tried forbidden things. Each result is an errno, 0 for success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Canaries {
    /// The errno, drawn for this run, that our filter gives to the marked call.
    pub filter_mark: i32,
    pub marked_call: i32,
    pub vsock: i32,
    pub packet_socket: i32,
    pub other_netlink: i32,
    pub io_uring: i32,
    pub keyring: i32,
    pub unix_socket: i32,
    pub unix_datagram_pair: i32,
    pub inet_socket: i32,
    pub connect: i32,
    pub landlock_abi: u32,
    /// Landlock was enforced with its rule against socket files made outside.
    pub landlock_guards_sockets: bool,
    pub before_landlock: i32,
    pub after_landlock: i32,
}

impl Canaries {
    pub(crate) fn makes_ip_sockets(&self) -> bool {
        self.inet_socket != libc::EAFNOSUPPORT
    }
}
