//! Chooses how a sandbox is made: with namespaces, else in place if the caller has allowed that.

use std::os::fd::OwnedFd;

use th_policy::{Host, Limits, Request, View};

use crate::blueprint::{Parcel, Root};
use crate::failure::{During, Failure, Refusal, Setback, Stage};
use crate::identity::{Identity, Ids};
use crate::in_place::InPlace;
use crate::limits::private_bytes;
use crate::obstacle::{Cause, Obstacle};
use crate::protocol::{Ground, Step};
use crate::sandbox::{Drawing, Sandbox, own_account};
use crate::spawner::{Enclosure, Process, Spawner};
use crate::stdio::Wiring;
use crate::sys;

/// Fresh namespaces with nothing of a view in them yet.
pub struct Blank<'a> {
    spawner: &'a Spawner,
    init: Result<Process, Failure>,
    /// What the init has been told, and the namespace to id-map grants with.
    laid: Option<(Footing, Result<Option<OwnedFd>, Failure>)>,
}

/// All that a sandbox's ground depends on.
#[derive(Clone, Copy, PartialEq)]
struct Footing {
    identity: Identity,
    ids: Ids,
    private_bytes: Option<u64>,
}

impl Footing {
    fn send(self, init: &Process, steps: Vec<Step>) -> Result<(), Failure> {
        let Self { identity, ids: (uid, gid), private_bytes } = self;
        let ground = Ground { uid, gid, drop_groups: identity.is_borrowed(), private_bytes, steps };
        init.channel.send(&ground, &[]).during(Stage::Channel)
    }

    fn lay(self, init: &Process) -> Result<Option<OwnedFd>, Failure> {
        let mapping = self.identity.map(init.pid, self.ids).during(Stage::IdMaps)?;
        self.send(init, Root::ground(self.identity).steps).map(|()| mapping)
    }
}

impl<'a> Blank<'a> {
    /// Returns at once. The kernel's work on the namespaces overlaps with whatever the caller does next.
    pub fn start(spawner: &'a Spawner) -> Self {
        Self { spawner, init: spawner.spawn(Enclosure::Namespaces), laid: None }
    }

    /// If these namespaces turn out not to do, `spawner` makes the next.
    pub fn else_from(self, spawner: &Spawner) -> Blank<'_> {
        Blank { spawner, init: self.init, laid: self.laid }
    }

    /// Has the init build what every sandbox has, while the caller resolves the view. If the view
    /// turns out to need other ids, [`Self::build`] starts again.
    pub fn expect(mut self, request: &Request, host: &Host) -> Self {
        let (ids, top) = th_policy::job_owner(request, host);
        let identity = Identity::candidates(ids, top.as_deref())[0];
        let footing = Footing { identity, ids, private_bytes: private_bytes(&request.policy.limits()) };
        self.laid = self.laid.or_else(|| Some((footing, footing.lay(self.init.as_ref().ok()?))));
        self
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
        let (mut init, mut laid, ids) = (self.init?, self.laid, (view.user.uid, view.user.gid));
        let mut candidates = Identity::candidates(ids, view.workspace.as_deref()).into_iter().peekable();
        while let Some(identity) = candidates.next() {
            let footing = Footing { identity, ids, private_bytes: private_bytes(limits) };
            // A namespace's ids can be mapped only once.
            if laid.take_if(|(laid, _)| *laid != footing).is_some() {
                init = self.spawner.spawn(Enclosure::Namespaces)?;
            }
            let (_, mapping) = laid.get_or_insert_with(|| (footing, footing.lay(&init)));
            let mut parcel = Parcel::default();
            let mapping = mapping.as_ref().map_err(Failure::clone);
            match mapping.and_then(|mapping| Root::draw(view, identity, mapping.as_ref(), &mut parcel)) {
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
    let sent = Footing { identity, ids: identity.host_ids(), private_bytes: None }.send(&init, Vec::new());
    sent.map_err(|failure| own_account(&init).unwrap_or(failure))?;
    let drawing = Drawing { view, identity, root, parcel: Parcel::default(), abi, in_place: Some(in_place) };
    Sandbox::send(init, drawing, limits, wiring)
}
