//! The attestation rule, as a pure function of the readings.

use std::collections::BTreeSet;

use libc::{EACCES, EAFNOSUPPORT, EBADF, EPERM};
use serde::{Deserialize, Serialize};
use th_policy::syscalls::FILTER_MARKS;

use crate::readings::*;

/// Links that the kernel puts in every namespace once their module is loaded, with their kinds.
const FALLBACK_TUNNELS: &[(&str, &str)] = &[
    ("tunl0", "ipip"),
    ("sit0", "sit"),
    ("gre0", "gre"),
    ("gretap0", "gretap"),
    ("erspan0", "erspan"),
    ("ip_vti0", "vti"),
    ("ip6_vti0", "vti6"),
    ("ip6tnl0", "ip6tnl"),
    ("ip6gre0", "ip6gre"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkAccess {
    None,
    Unknown,
}

impl NetworkAccess {
    /// What these readings earn.
    pub fn earned(provider: Provider, readings: &Readings) -> Self {
        let all_pass = judge(provider, readings).iter().all(|check| check.passed);
        if all_pass && provider != Provider::Degraded { Self::None } else { Self::Unknown }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckId {
    LoopbackOnly,
    NoDefaultRoute,
    StayedSo,
    NoOtherWayOut,
    NoPrivilege,
    Filtered,
    Confined,
    WhoseNamespace,
}

impl CheckId {
    /// As a rule's name in a receipt's `unenforced`.
    pub(crate) fn name(self) -> String {
        self.title().to_lowercase().replace(' ', "-")
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::LoopbackOnly => "Loopback only",
            Self::NoDefaultRoute => "No default route",
            Self::StayedSo => "It stayed so",
            Self::NoOtherWayOut => "No other way out",
            Self::NoPrivilege => "No privilege",
            Self::Filtered => "Filtered",
            Self::Confined => "Confined",
            Self::WhoseNamespace => "Whose namespace",
        }
    }

    /// What to do when this check fails.
    pub fn fix(self) -> &'static str {
        match self {
            Self::LoopbackOnly | Self::NoDefaultRoute | Self::StayedSo => {
                "stop whatever configures the job's network; start a container with `--network none`"
            }
            Self::NoOtherWayOut => {
                "with --share-loopback, stop the container's other listeners; else run `th` outside any tracer or sandbox that answers system calls for it"
            }
            Self::NoPrivilege | Self::Filtered => {
                "run `th` outside any tracer or sandbox that answers system calls for it, on a kernel with seccomp"
            }
            Self::Confined => "use Linux 5.19 or later with `landlock` in the `lsm=` boot parameter",
            Self::WhoseNamespace => {
                "allow user namespaces (see `th doctor`); or run in a container with no network and TRUTH_HARNESS_CONTAINER=1"
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub id: CheckId,
    pub passed: bool,
    /// The reading that passed it, or the cause of its failure.
    pub detail: String,
}

type Verdict = Result<String, String>;

/// Applies every row of the attestation rule.
pub fn judge(provider: Provider, readings: &Readings) -> Vec<Check> {
    // A waived run can still have had namespaces.
    let is_apart = readings.namespace.as_ref().is_some_and(|namespace| namespace.job != namespace.supervisor);
    let provider = if provider == Provider::Degraded && is_apart { Provider::Namespaces } else { provider };
    [
        (CheckId::LoopbackOnly, loopback_only(readings)),
        (CheckId::NoDefaultRoute, no_default_route(readings)),
        (CheckId::StayedSo, stayed_so(readings)),
        (CheckId::NoOtherWayOut, no_other_way_out(provider, readings)),
        (CheckId::NoPrivilege, no_privilege(provider, readings)),
        (CheckId::Filtered, filtered(readings)),
        (CheckId::Confined, confined(readings)),
        (CheckId::WhoseNamespace, whose_namespace(provider, readings)),
    ]
    .into_iter()
    .map(|(id, verdict)| Check { id, passed: verdict.is_ok(), detail: verdict.unwrap_or_else(|cause| cause) })
    .collect()
}

fn taken<'a, T>(reading: &'a Option<T>, name: &str) -> Result<&'a T, String> {
    reading.as_ref().ok_or_else(|| format!("there is no reading of the {name}"))
}

fn require(holds: bool, cause: &str) -> Result<(), String> {
    holds.ok_or_else(|| cause.to_owned())
}

fn is_loopback(links: &[Link], index: u32) -> bool {
    links.iter().any(|link| link.index == index && link.loopback)
}

pub(crate) fn link_is_harmless(link: &Link) -> Result<(), String> {
    let tunnel = (link.name.as_str(), link.kind.as_deref().unwrap_or_default());
    if link.loopback || (!link.up && FALLBACK_TUNNELS.contains(&tunnel)) {
        return Ok(());
    }
    Err(format!("link {} is not loopback", link.name))
}

pub(crate) fn address_is_harmless(links: &[Link], address: &Address) -> Result<(), String> {
    let Address { link, address, prefix } = address;
    if address.is_loopback() && is_loopback(links, *link) {
        return Ok(());
    }
    Err(format!("address {address}/{prefix} on link {link} is not loopback"))
}

pub(crate) fn route_is_harmless(links: &[Link], route: &Route) -> Result<(), String> {
    let Route { table, kind, destination, prefix, link, indirect } = route;
    let goes_nowhere = matches!(kind.as_str(), "blackhole" | "unreachable" | "prohibit" | "throw");
    let stays_local = *prefix > 0 && link.is_some_and(|i| is_loopback(links, i));
    // A next-hop object can make a route read as a blackhole, and then change with no route event.
    if !indirect && (goes_nowhere || stays_local) {
        return Ok(());
    }
    let fault = if *prefix == 0 { "is a default route" } else { "does not stay on loopback" };
    Err(format!("route {destination}/{prefix} in table {table} {fault}"))
}

fn loopback_only(readings: &Readings) -> Verdict {
    let links = taken(&readings.links, "links")?;
    let addresses = taken(&readings.addresses, "addresses")?;
    require(links.iter().any(|link| link.loopback), "the link dump lacks loopback")?;
    links.iter().try_for_each(link_is_harmless)?;
    addresses.iter().try_for_each(|address| address_is_harmless(links, address))?;
    let names: Vec<_> = links.iter().map(|link| link.name.as_str()).collect();
    let addresses: Vec<_> = addresses.iter().map(|a| a.address.to_string()).collect();
    Ok(format!("links: {}; addresses: {}", names.join(", "), addresses.join(", ")))
}

fn no_default_route(readings: &Readings) -> Verdict {
    let links = taken(&readings.links, "links")?;
    let routes = taken(&readings.routes, "routes")?;
    routes.iter().try_for_each(|route| route_is_harmless(links, route))?;
    Ok(format!("{} routes in all tables, none leaves loopback", routes.len()))
}

fn stayed_so(readings: &Readings) -> Verdict {
    let watch = taken(&readings.watch, "network events")?;
    if let Some(breach) = &watch.breach {
        return Err(format!("the network changed: {breach}"));
    }
    require(!watch.lost, "network events were lost")?;
    Ok(format!("{} network events, none lost, none breaks a check", watch.events))
}

fn no_other_way_out(provider: Provider, readings: &Readings) -> Verdict {
    let canaries = taken(&readings.canaries, "canaries")?;
    require(canaries.vsock == EAFNOSUPPORT, "vsock sockets are not refused")?;
    require(canaries.packet_socket == EAFNOSUPPORT, "packet sockets are not refused")?;
    require(canaries.other_netlink == EAFNOSUPPORT, "netlink is not limited to routes")?;
    require(canaries.io_uring == EPERM, "io_uring is not refused")?;
    require(canaries.keyring == EPERM, "keyring calls are not refused")?;
    let sockets = host_sockets_out_of_reach(provider, canaries)?;
    if provider != Provider::Namespaces && canaries.makes_ip_sockets() {
        // Whatever listens on a shared loopback may be a proxy.
        if let Some(listener) = taken(&readings.listeners, "listeners")?.first() {
            return Err(format!("something else listens on the shared loopback, at {listener}"));
        }
    }

    let descriptors = taken(&readings.descriptors, "descriptors")?;
    for Descriptor { fd, kind } in descriptors {
        let allowed = match kind {
            DescriptorKind::Pipe | DescriptorKind::Terminal => (0..=2).contains(fd),
            DescriptorKind::Hold => *fd > 2,
            DescriptorKind::Foreign => false,
        };
        if !allowed {
            return Err(format!("the job holds descriptor {fd}, which is not stdio that th made"));
        }
    }
    let stdio = (0..=2).all(|fd| descriptors.iter().any(|held| held.fd == fd));
    require(stdio, "the descriptor listing lacks stdio")?;
    Ok(format!("{sockets}; no vsock, io_uring or keyring; only th's own stdio"))
}

fn host_sockets_out_of_reach(provider: Provider, canaries: &Canaries) -> Result<&str, String> {
    // A datagram socket, even one of a pair, can be aimed at any path without `connect`.
    let no_datagrams = canaries.unix_datagram_pair == EAFNOSUPPORT;
    if no_datagrams && canaries.unix_socket == EAFNOSUPPORT {
        return Ok("Unix sockets only as connected pairs");
    }
    // Abstract sockets belong to a network namespace, so only a fresh one hides them.
    require(provider == Provider::Namespaces, "the job can make Unix sockets in a shared namespace")?;
    if canaries.landlock_guards_sockets && canaries.landlock_abi >= 9 {
        return Ok("Landlock refuses host socket files");
    }
    // The kernel answers the canary with EBADF; the mediator answers it with the mark.
    let mediated = canaries.connect == canaries.filter_mark && canaries.connect != EBADF;
    require(no_datagrams && mediated, "host socket files are within reach")?;
    Ok("th makes every connection, never to a host socket file")
}

fn no_privilege(provider: Provider, readings: &Readings) -> Verdict {
    let held = taken(&readings.privileges, "capabilities")?;
    let in_place = provider != Provider::Namespaces;
    for (name, set) in [
        ("inheritable", held.inheritable),
        ("permitted", held.permitted),
        ("effective", held.effective),
        ("ambient", held.ambient),
        // Clearing it takes a capability that a container may not have.
        ("bounding", if in_place { 0 } else { held.bounding }),
    ] {
        if set != 0 {
            return Err(format!("the {name} capability set is {set:#x}"));
        }
    }
    require(held.no_new_privs, "no_new_privs is not set")?;
    Ok(match held.bounding {
        0 => "all five capability sets empty; no_new_privs set".to_owned(),
        set => format!("no capability held, bounding set {set:#x}; no_new_privs set"),
    })
}

fn filtered(readings: &Readings) -> Verdict {
    let Filters { job, supervisor } = taken(&readings.filters, "seccomp filters")?;
    let Canaries { filter_mark, marked_call, .. } = taken(&readings.canaries, "canaries")?;
    require(job > supervisor, "the job has no seccomp filter of its own")?;
    let ours = FILTER_MARKS.contains(filter_mark) && marked_call == filter_mark;
    require(ours, "a forbidden call did not fail with this run's mark")?;
    Ok(format!(
        "{job} seccomp filters to the supervisor's {supervisor}; a forbidden call gave this run's mark"
    ))
}

fn confined(readings: &Readings) -> Verdict {
    let canaries = taken(&readings.canaries, "canaries")?;
    require(canaries.landlock_abi >= 1, "the kernel offers no Landlock")?;
    require(canaries.before_landlock == 0, "the canary did not open before Landlock")?;
    require(canaries.after_landlock == EACCES, "the canary was not refused after Landlock")?;
    Ok(format!("Landlock ABI {}; the canary opened before it and gave EACCES after", canaries.landlock_abi))
}

fn whose_namespace(provider: Provider, readings: &Readings) -> Verdict {
    let namespace = taken(&readings.namespace, "network namespace")?;
    let links = taken(&readings.links, "links")?;
    let names: BTreeSet<_> = links.iter().map(|link| &link.name).collect();
    require(names == namespace.procfs_links.iter().collect(), "netlink and procfs list different links")?;

    if provider == Provider::Namespaces {
        require(namespace.job != namespace.supervisor, "the job shares th's network namespace")?;
        require(namespace.sockets == Some(namespace.job), "the dumps are of another namespace")?;
        return Ok(format!(
            "net:[{}], made by th, which is in net:[{}]",
            namespace.job, namespace.supervisor
        ));
    }
    require(namespace.job == namespace.supervisor, "the dumps are of another namespace")?;
    let markers = taken(&readings.container, "container markers")?;
    require(markers.variable, "TRUTH_HARNESS_CONTAINER is not true")?;
    let runtime = markers.runtime.as_ref().ok_or("there is no container runtime marker")?;
    Ok(format!("a container's: TRUTH_HARNESS_CONTAINER is true, and {runtime} shows a runtime"))
}

#[cfg(test)]
mod in_place_tests;
#[cfg(test)]
pub(crate) mod tests;
