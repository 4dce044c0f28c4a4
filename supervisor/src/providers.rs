//! Chooses how a sandbox is made: with namespaces, else in place if the caller has allowed that.

use th_policy::{Limits, View};

use crate::blueprint::{Parcel, Root};
use crate::failure::{During, Failure, Refusal, Setback, Stage};
use crate::identity::Identity;
use crate::in_place::InPlace;
use crate::obstacle::{Cause, Obstacle};
use crate::sandbox::{Drawing, Sandbox, own_account};
use crate::spawner::{Enclosure, Process, Spawner};
use crate::stdio::Wiring;
use crate::sys;

/// Fresh namespaces with nothing in them yet.
pub struct Blank<'a> {
    spawner: &'a Spawner,
    init: Result<Process, Failure>,
}

impl<'a> Blank<'a> {
    /// Returns at once. The kernel's work on the namespaces overlaps with whatever the caller does next.
    pub fn start(spawner: &'a Spawner) -> Self {
        Self { spawner, init: spawner.spawn(Enclosure::Namespaces) }
    }

    /// Has the init build `view`, and returns while it does. Of `limits`, those on memory, CPU time
    /// and processes are fixed here.
    pub fn build(self, view: &View, limits: &Limits, wiring: Wiring) -> Result<Sandbox, Refusal> {
        let spawner = self.spawner;
        let built = self.in_namespaces(view, limits, wiring);
        if !view.may_degrade && !th_probes::declares_container() {
            return Ok(built?);
        }
        // A host can allow the clone and refuse a late step, so only the whole set-up tells.
        match built.and_then(Sandbox::attested) {
            Err(Setback::Failed(failure)) if forbids_namespaces(&failure) => {
                Ok(in_place(spawner, view, limits, wiring).and_then(Sandbox::attested)?)
            }
            attested => Ok(attested?),
        }
    }

    pub(crate) fn in_namespaces(
        self,
        view: &View,
        limits: &Limits,
        wiring: Wiring,
    ) -> Result<Sandbox, Setback> {
        let mut init = self.init?;
        let mut candidates = Identity::candidates(view).into_iter().peekable();
        while let Some(identity) = candidates.next() {
            let mut parcel = Parcel::default();
            let mapping =
                identity.map(init.pid, view).and_then(|()| identity.mapping(init.pid)).during(Stage::IdMaps);
            match mapping.and_then(|mapping| Root::draw(view, identity, mapping, &mut parcel)) {
                Ok(root) => {
                    // Without Landlock the mounts still hide the key, so the claim can be waived.
                    let abi = sys::landlock_abi().or_else(|errno| view.may_degrade.then_some(0).ok_or(errno));
                    let abi = abi.during(Stage::Landlock)?;
                    let drawing = Drawing { view, identity, root, parcel, abi, in_place: None };
                    return Sandbox::send(init, drawing, limits, wiring);
                }
                Err(failure) => {
                    let failure = own_account(&init).unwrap_or(failure);
                    if failure.stage != Stage::IdMaps || candidates.peek().is_none() {
                        return Err(failure.into());
                    }
                }
            }
            // A namespace's ids can be mapped only once.
            init = self.spawner.spawn(Enclosure::Namespaces)?;
        }
        Err(Refusal::new("there is no user to run the job as").into())
    }
}

/// The failure is one that working in place gets round.
pub fn forbids_namespaces(failure: &Failure) -> bool {
    failure.stage != Stage::Landlock
        && Obstacle::behind(failure).is_some_and(|obstacle| obstacle.cause != Cause::InsideTh)
}

pub fn in_place(spawner: &Spawner, view: &View, limits: &Limits, wiring: Wiring) -> Result<Sandbox, Setback> {
    let abi = sys::landlock_abi().during(Stage::Landlock).map_err(|failure| {
        Refusal::new(format!(
            "with neither namespaces nor Landlock a job could read th's signing key, so no flag allows the run: {failure}"
        ))
    })?;
    let identity = Identity::in_place(view);
    let (in_place, root) = InPlace::draw(view, identity, abi)?;
    let init = spawner.spawn(Enclosure::InPlace)?;
    let drawing = Drawing { view, identity, root, parcel: Parcel::default(), abi, in_place: Some(in_place) };
    Sandbox::send(init, drawing, limits, wiring)
}
