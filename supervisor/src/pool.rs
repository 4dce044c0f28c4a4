//! Sandboxes that are built and attested ahead. Each serves one job.
//!
//! A spare is handed out only if a cold run would have built the same one: its view equals the
//! caller's fresh one, no mount has changed on the host or in it, and its init has ended nothing.

use std::collections::VecDeque;

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use th_policy::{Limits, MountTable, View};

use crate::failure::{During, Stage};
use crate::in_place::scratch_workspace;
use crate::init::guards::is_mounted;
use crate::protocol::Place;
use crate::{Blank, Refusal, Sandbox, Spawner, Wiring, waiting};

/// A spare keeps the host's filesystems busy, so an idle pool lets go of them.
const MAX_IDLE: Duration = Duration::from_secs(300);
/// Spares are kept for about this many of the latest views.
const VIEWS: usize = 3;

pub struct Pool {
    shared: Arc<Shared>,
    builders: Vec<JoinHandle<()>>,
}

struct Shared {
    spawner: Arc<Spawner>,
    /// How many spares to have for the wanted shape.
    depth: usize,
    state: Mutex<State>,
    work: Arc<Condvar>,
    built: Condvar,
}

struct State {
    /// Oldest first.
    spares: VecDeque<Spare>,
    wanted: Option<Arc<Shape>>,
    /// One entry for each build under way that no caller is waiting for.
    building: Vec<Arc<Shape>>,
    host_mounts: MountTable,
    is_closed: bool,
}

/// All that is fixed when a sandbox is built.
#[derive(PartialEq)]
struct Shape {
    view: View,
    limits: Limits,
}

struct Spare {
    shape: Arc<Shape>,
    sandbox: Sandbox,
    /// The sandbox's own table, which changes when the host replaces a hidden or protected file.
    mounts: MountTable,
    mount_changes: u64,
}

impl Pool {
    /// `spawner` comes from [`Spawner::for_threads`]. Nothing is built before [`Self::prepare`], and
    /// an idle builder then waits for `pause`.
    pub fn new(spawner: Spawner, depth: usize, builders: usize, pause: Duration) -> Result<Self, Refusal> {
        // Jobs keep the caller's limit: they descend from the spawner.
        if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let spawner = Arc::new(spawner);
        let state = State {
            spares: VecDeque::new(),
            wanted: None,
            building: Vec::new(),
            host_mounts: MountTable::of("self").during(Stage::Namespaces)?,
            is_closed: false,
        };
        let shared =
            Shared { spawner, depth, state: Mutex::new(state), work: Arc::default(), built: Condvar::new() };
        let mut pool = Self { shared: Arc::new(shared), builders: Vec::new() };
        for _ in 0..builders {
            let shared = pool.shared.clone();
            pool.builders.push(
                thread::Builder::new().spawn(move || shared.keep_stocked(pause)).during(Stage::Namespaces)?,
            );
        }
        Ok(pool)
    }

    pub fn spawner(&self) -> &Arc<Spawner> {
        &self.shared.spawner
    }

    /// Has spares built for jobs like this one, and returns at once.
    pub fn prepare(&self, view: &View, limits: &Limits) {
        self.shared.lock().want(view, limits);
        self.shared.work.notify_one();
    }

    /// A sandbox with captured stdio for a view that was resolved just now: a spare, else a new one.
    /// The next is built once its job is released.
    pub fn take(&self, view: &View, limits: &Limits) -> Result<Sandbox, Refusal> {
        let mut sandbox = self.spare_or_new(view, limits)?;
        self.shared.lock().want(view, limits);
        sandbox.awaits_release = Some(Builders(self.shared.work.clone()));
        Ok(sandbox)
    }

    fn spare_or_new(&self, view: &View, limits: &Limits) -> Result<Sandbox, Refusal> {
        let mut state = self.shared.lock();
        let mut has_waited = false;
        loop {
            let mount_changes = state.host_mounts.count_changes();
            if let Some(index) = state.spares.iter().position(|spare| spare.shape.fits(view, limits)) {
                let spare = state.spares.remove(index).filter(|spare| spare.mount_changes == mount_changes);
                let Some(spare) = spare.and_then(Spare::if_untouched) else { continue };
                return Ok(spare.sandbox);
            }
            // One that is half built is ready sooner than a new one.
            let Some(index) =
                state.building.iter().position(|shape| shape.fits(view, limits)).filter(|_| !has_waited)
            else {
                drop(state);
                return Blank::start(&self.shared.spawner).build(view, limits, Wiring::Captured);
            };
            state.building.swap_remove(index);
            self.shared.work.notify_one();
            state = self.shared.built.wait(state).unwrap_or_else(PoisonError::into_inner);
            has_waited = true;
        }
    }
}

/// Wakes one when it is dropped, whether the job was released or refused.
pub struct Builders(Arc<Condvar>);

impl Drop for Builders {
    fn drop(&mut self) {
        self.0.notify_one();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.work.notify_all();
        for builder in self.builders.drain(..) {
            let _ = builder.join();
        }
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn keep_stocked(&self, pause: Duration) {
        let mut state = self.lock();
        while !state.is_closed {
            let Some(shape) = state.lacking(self.depth) else {
                let (woken, wait) =
                    self.work.wait_timeout(state, MAX_IDLE).unwrap_or_else(PoisonError::into_inner);
                state = woken;
                if wait.timed_out() {
                    (state.wanted, state.spares) = Default::default();
                }
                drop(state);
                thread::sleep(pause);
                state = self.lock();
                continue;
            };
            state.building.push(shape.clone());
            let mount_changes = state.host_mounts.count_changes();
            drop(state);
            let spare = Spare::build(&self.spawner, shape.clone(), mount_changes);
            state = self.lock();
            if let Some(index) = state.building.iter().position(|other| Arc::ptr_eq(other, &shape)) {
                state.building.swap_remove(index);
            }
            match spare {
                Some(spare) => state.spares.push_back(spare),
                // The next job builds its own, and its receipt names the cause.
                None => drop(state.wanted.take_if(|wanted| *wanted == shape)),
            }
            if state.spares.len() > self.depth * VIEWS {
                state.spares.pop_front();
            }
            self.built.notify_one();
        }
    }
}

impl State {
    fn want(&mut self, view: &View, limits: &Limits) {
        if !could_go_stale_unseen(view)
            && !self.wanted.as_ref().is_some_and(|wanted| wanted.fits(view, limits))
        {
            self.wanted = Some(Arc::new(Shape { view: view.clone(), limits: fixed(limits) }));
        }
    }

    fn lacking(&self, depth: usize) -> Option<Arc<Shape>> {
        let wanted = self.wanted.as_ref()?;
        let shapes = self.spares.iter().map(|spare| &spare.shape).chain(&self.building);
        let stock = shapes.filter(|shape| Arc::ptr_eq(shape, wanted) || *shape == wanted).count();
        (stock < depth).then(|| wanted.clone())
    }
}

impl Shape {
    fn fits(&self, view: &View, limits: &Limits) -> bool {
        self.limits == fixed(limits) && self.view == *view
    }
}

/// No event tells of a new listener on a shared loopback, nor of an edit to a workspace that was
/// copied, as one under `--scratch` is in place.
fn could_go_stale_unseen(view: &View) -> bool {
    let may_be_in_place = view.may_degrade || th_probes::declares_container();
    view.share_loopback || (may_be_in_place && scratch_workspace(view).is_some())
}

/// Time and output are limited from outside, once the job runs.
fn fixed(limits: &Limits) -> Limits {
    Limits { timeout_ms: None, max_output_bytes: None, ..*limits }
}

impl Spare {
    fn build(spawner: &Spawner, shape: Arc<Shape>, mount_changes: u64) -> Option<Self> {
        let mut sandbox = Blank::start(spawner).build(&shape.view, &shape.limits, Wiring::Captured).ok()?;
        // Nobody is waiting, so one wake-up is better than an early start on the readings.
        // One that might have been built in place has been read already.
        if let (None, [_, hold]) = sandbox.held() {
            waiting::any([(Some(hold.as_fd()), PollFlags::POLLIN)], None).ok()?;
        }
        sandbox.attest().ok()?;
        let job = sandbox.held().0?;
        let mounts = MountTable::of(job).ok()?;
        // The table does not tell of a mount that went before it was opened.
        let root = PathBuf::from(format!("/proc/{job}/root"));
        let holds = |path: &Place| path.strip_prefix("/").is_ok_and(|path| is_mounted(&root.join(path)));
        sandbox.guarded.iter().all(holds).then_some(Self { shape, sandbox, mounts, mount_changes })
    }

    fn if_untouched(mut self) -> Option<Self> {
        let channels = self.sandbox.held().1.map(|channel| (Some(channel.as_fd()), PollFlags::POLLIN));
        let is_silent = waiting::any(channels, Some(Duration::ZERO)) == Ok([PollFlags::empty(); 2]);
        (is_silent && self.mounts.count_changes() == 0 && self.sandbox.network_still_holds()).then_some(self)
    }
}
