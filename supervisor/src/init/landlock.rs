//! Enforces the blueprint's Landlock rules on the calling process.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope,
};
use rustix::fs::{Mode, OFlags};
use th_probes::canaries::Confinement;

use crate::protocol::{self, Rights};
use crate::{sys, trees};

/// The newest ABI that we know the rights of. An older kernel enforces those that it has.
const KNOWN: ABI = ABI::V9;

pub fn enforce(job: &protocol::Confinement) -> io::Result<Confinement> {
    let try_canary = || File::open(&*job.canary).err().and_then(|error| error.raw_os_error()).unwrap_or(0);
    let Ok(abi) = sys::landlock_abi() else {
        // These readings attest nothing, so the job stays held unless the caller waives the claim.
        return Ok(Confinement { abi: 0, guards_sockets: false, before: try_canary(), after: try_canary() });
    };
    let failed = |error: RulesetError| io::Error::from_raw_os_error(*landlock::Errno::from(error));

    // No rule grants `ResolveUnix`, so only sockets that the job's own processes made can be reached.
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(KNOWN))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(KNOWN)));
    let mut ruleset = ruleset.and_then(Ruleset::create).map_err(failed)?;
    let planned = job.planned_rules.iter().map(|(path, rights, id)| (path, rights, Some(*id)));
    for (path, rights, id) in job.rules.iter().map(|(path, rights)| (path, rights, None)).chain(planned) {
        // A path that is absent gets no rule, which can only take access away.
        let Ok(place) = rustix::fs::open(&**path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
            continue;
        };
        trees::check(place.as_fd(), id)?;
        ruleset = ruleset.add_rule(PathBeneath::new(place, access(*rights))).map_err(failed)?;
    }
    let before = try_canary();
    ruleset.restrict_self().map_err(failed)?;
    Ok(Confinement { abi, guards_sockets: abi >= KNOWN as u32, before, after: try_canary() })
}

fn access(rights: Rights) -> BitFlags<AccessFs> {
    let read = AccessFs::from_read(KNOWN);
    match rights {
        Rights::List => AccessFs::ReadDir.into(),
        Rights::Read => read,
        Rights::Use => read | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        Rights::Write => {
            AccessFs::from_all(KNOWN) & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock)
        }
    }
}
