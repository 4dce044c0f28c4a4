//! Runs a verified receipt's command again, on a scratch workspace, and compares the two receipts.

mod comparison;

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use th_policy::{
    Access, EffectivePolicy, Host, Limits, Plan, Policy, Request, Site, Size, Span, find_workspace,
    is_in_system,
};
use th_supervisor::{Blank, Status, Wiring};

use crate::error::{Error, Result};
use crate::run::{Caller, Order, Run, Runner};
use crate::text;
use crate::trust::{Trust, Verified};
pub use comparison::{Compared, Replay, Verdict};

impl Runner {
    /// `allowed` is the policy that the person replaying gave. Only a receipt of their own key adds to it.
    pub fn replay(&self, blank: Blank, receipt: &Verified, allowed: Policy) -> Result<Replay> {
        let mut replay = Replay::of(receipt);
        let Some(run) = receipt.record::<Run>()? else {
            return Ok(
                replay.impossible(format!("a {} receipt has no command", receipt.header.schema_version))
            );
        };
        let is_own = Trust::own(self.host())?.keys().contains(receipt.signer());
        let order = match order(&run, receipt.id(), is_own, allowed, self.host()) {
            Ok(order) => order,
            Err(Error::Missing(reason)) => return Ok(replay.impossible(reason)),
            Err(error) => return Err(error),
        };
        replay.workspace = order.request.policy.workspace.clone();
        let wiring = if run.stderr.is_some() { Wiring::Captured } else { Wiring::Merged };
        let plan = match Plan::resolve(&order.request, self.host()) {
            Ok(plan) => plan,
            Err(error) => return Ok(replay.impossible(error.to_string())),
        };
        let is_seen =
            |path: &&PathBuf| plan.view.ruling(path).is_some_and(|grant| grant.access != Access::Hidden);
        if let Some(path) = order.inputs.iter().find(|path| !is_own && !is_seen(path)) {
            return Ok(replay.impossible(format!(
                "its input {path:?} is outside the sandbox. To let it be read, grant it with --ro"
            )));
        }
        let again = self.run_planned(blank, &plan, wiring, order)?;
        replay.replay_id = Some(again.receipt.id().to_owned());
        Ok(replay.of_runs(&run, &again.run))
    }
}

/// The error is [`Error::Missing`] when the run cannot be repeated as it was.
fn order(run: &Run, id: &str, is_own: bool, allowed: Policy, host: &Host) -> Result<Order> {
    let cannot = |reason: &str| Error::Missing(reason.to_owned());
    let recorded = run.policy.as_ref().filter(|_| run.execution.status != Status::Refused);
    let recorded = recorded.ok_or_else(|| cannot("it was refused, so nothing ran"))?;
    if run.inputs.stdin.is_some() || !run.inputs.files.is_empty() {
        return Err(cannot(
            "it was given stdin or files, of which a receipt holds only hashes. For an engine's run, replay its check",
        ));
    }
    let places = Places::new(recorded, is_own, allowed.workspace.as_deref(), host)?;
    let site = match &places.now {
        None => Site::Empty,
        Some(_) => Site::Folder(places.find(&run.command.working_directory)?),
    };
    let command = match &run.command.argv_hex {
        None => [&run.command.executable].into_iter().chain(&run.command.args).map(OsString::from).collect(),
        Some(words) => words
            .iter()
            .map(|word| hex::decode(word).map(OsString::from_vec))
            .collect::<Result<_, _>>()
            .map_err(|_| cannot("its arguments are not hex"))?,
    };
    let policy = policy(run, recorded, &places, is_own, allowed, host)?;
    let find_all = |paths: &mut dyn Iterator<Item = &String>| {
        paths.map(|path| places.find(path)).collect::<Result<Vec<_>>>()
    };

    // What the run made must be made again, not found.
    let mut discard = Vec::new();
    for artifact in &run.artifacts {
        if let Some(path) = &artifact.absent_before {
            discard.push((places.find(path)?, None));
        }
        for file in artifact.changed.iter().filter(|file| file.after.is_some()) {
            discard.push((places.find(&file.path)?, file.before.clone()));
        }
    }
    let mut order = Order {
        request: Request { command, site, policy },
        caller: Caller {
            via: Some("replay".into()),
            evidence_refs: vec![id.to_owned()],
            ..Caller::default()
        },
        inputs: find_all(&mut run.inputs.paths.iter().map(|input| &input.path))?,
        artifacts: find_all(&mut run.artifacts.iter().map(|artifact| &artifact.path))?,
        discard,
        ..Order::default()
    };
    order.job.keep = 16 << 10;
    Ok(order)
}

fn policy(
    run: &Run,
    recorded: &EffectivePolicy,
    places: &Places,
    is_own: bool,
    mut policy: Policy,
    host: &Host,
) -> Result<Policy> {
    let mut needed = Vec::new();
    let named = |paths: &[PathBuf]| -> Vec<_> {
        paths.iter().filter_map(|path| host.cwd.join(path).canonicalize().ok()).collect()
    };
    let (writable, readable) = (named(&policy.rw), named(&[&policy.ro[..], &policy.rw].concat()));
    let mut writes_workspace = recorded.workspace_access != Some(Access::ReadOnly);
    for (flag, paths, given, granted) in
        [("--ro", &recorded.ro, readable, &mut policy.ro), ("--rw", &recorded.rw, writable, &mut policy.rw)]
    {
        for path in paths {
            let path = places.find(path)?;
            if flag == "--rw" && places.now.as_ref().is_some_and(|top| path.starts_with(top)) {
                // The scratch workspace stands in for it.
                writes_workspace = true;
            } else if given.contains(&path) {
            } else if is_own {
                granted.push(path);
            } else {
                needed.push(text::command([flag, &path.to_string_lossy()]));
            }
        }
    }
    for name in &recorded.env {
        if policy.env.iter().any(|setting| names(setting, name)) {
        } else if run.inputs.set_variables.contains(name) {
            needed.push(text::command(["-e", &format!("{name}=VALUE")]));
        } else if is_own
            && host.variables.contains_key(name.as_ref() as &std::ffi::OsStr)
            && !name.contains(['=', '*'])
        {
            policy.env.push(name.clone());
        } else {
            needed.push(text::command(["-e", name]));
        }
    }
    for (flag, was_given, given) in [
        (
            "--allow-degraded",
            recorded.allow_degraded && run.network_access != th_probes::NetworkAccess::None,
            &mut policy.allow_degraded,
        ),
        ("--share-loopback", recorded.share_loopback, &mut policy.share_loopback),
    ] {
        *given |= was_given && is_own;
        needed.extend((was_given && !*given).then(|| flag.to_owned()));
    }
    if !needed.is_empty() {
        let cause = if is_own {
            "a receipt holds no variable's value"
        } else {
            "someone else's receipt grants nothing"
        };
        return Err(Error::Missing(format!("{cause}. To run it as it was, add {}", needed.join(" "))));
    }

    // Which secrets of a system folder the defaults hide depends on where the caller is.
    let secrets = recorded.defaults.hidden.iter().filter(|path| places.is_beside_in_system(Path::new(path)));
    for path in recorded.hide.iter().chain(secrets) {
        policy.hide.push(places.find(path)?);
    }
    policy.workspace = places.now.clone();
    policy.read_only |= !writes_workspace;
    policy.scratch = places.now.is_some() && !policy.read_only;
    apply_limits(&mut policy, &recorded.limits, is_own);
    Ok(policy)
}

/// Whether this `--env` covers the variable.
fn names(setting: &str, variable: &str) -> bool {
    match (setting.split_once('='), setting.strip_suffix('*')) {
        (Some((name, _)), _) => name == variable,
        (None, Some(prefix)) => variable.starts_with(prefix),
        (None, None) => setting == variable,
    }
}

fn apply_limits(policy: &mut Policy, recorded: &Limits, is_own: bool) {
    // Each is far past any real limit, and far from overflowing a clock.
    let span = |millis: Option<u64>| millis.map(|millis| Span::from_millis(millis.clamp(1, 1 << 38)));
    let size = |bytes: Option<u64>| bytes.map(|bytes| Size::from_bytes(bytes.clamp(1, 1 << 60)));
    let most = if is_own { u32::MAX.into() } else { Limits::default().processes() };
    policy.timeout = policy.timeout.or(span(recorded.timeout_ms));
    policy.cpu_time = policy.cpu_time.or(span(recorded.cpu_time_ms));
    policy.memory = policy.memory.or(size(recorded.memory_bytes));
    policy.max_output = policy.max_output.or(size(recorded.max_output_bytes));
    policy.max_processes = policy
        .max_processes
        .or(recorded.max_processes.and_then(|count| NonZeroU32::new(count.min(most) as u32)));
}

/// Where the recorded workspace was, and where it is now.
struct Places {
    then: PathBuf,
    now: Option<PathBuf>,
}

impl Places {
    fn new(recorded: &EffectivePolicy, is_own: bool, named: Option<&Path>, host: &Host) -> Result<Self> {
        let Some(then) = recorded.workspace.as_ref().map(PathBuf::from) else {
            return Ok(Self { then: PathBuf::new(), now: None });
        };
        let still_there = is_own && then.canonicalize().is_ok_and(|real| real == then);
        Ok(Self { now: Some(find_workspace(named.or(still_there.then_some(&then)), host)?), then })
    }

    fn is_beside_in_system(&self, path: &Path) -> bool {
        is_in_system(path) && (self.now.is_none() || !path.starts_with(&self.then))
    }

    fn find(&self, recorded: &str) -> Result<PathBuf> {
        let path = Path::new(recorded);
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(Error::Missing(format!("it names the path {path:?}, and th records none with `..`")));
        }
        let top = self.now.as_deref().unwrap_or(Path::new("/"));
        Ok(top.join(path.strip_prefix(&self.then).unwrap_or(path)).components().collect())
    }
}
