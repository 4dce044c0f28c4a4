//! The one run path, on sandboxes that were built ahead.

use std::sync::Arc;
use std::time::Duration;

use th_policy::{Host, Plan, Request, View};
use th_supervisor::{Pool, Spawner};

use crate::error::Result;
use crate::run::{Order, Recorded, Runner};

/// A build would compete with the reply to the job before it.
const TIME_TO_REPLY: Duration = Duration::from_millis(1);

/// Threads can share one.
pub struct WarmRunner {
    runner: Arc<Runner>,
    pool: Pool,
    refill: Refill,
}

/// When the sandbox that a job took is replaced.
#[derive(PartialEq)]
enum Refill {
    WhileItRuns,
    Afterwards,
}

impl WarmRunner {
    /// For calls that come now and then: nothing is built while a job could use the processor.
    pub fn for_latency(spawner: Spawner, host: Host) -> Result<Self> {
        Ok(Self {
            runner: Arc::new(Runner::new(host)),
            pool: Pool::new(spawner, 2, 1, TIME_TO_REPLY)?,
            refill: Refill::Afterwards,
        })
    }

    /// For `jobs` threads that each run one job after another.
    pub fn for_throughput(spawner: Spawner, host: Host, jobs: usize) -> Result<Self> {
        let builders = jobs.min(std::thread::available_parallelism().map_or(1, usize::from));
        Ok(Self {
            runner: Arc::new(Runner::new(host)),
            pool: Pool::new(spawner, builders + 1, builders, Duration::ZERO)?,
            refill: Refill::WhileItRuns,
        })
    }

    pub fn runner(&self) -> &Arc<Runner> {
        &self.runner
    }

    pub fn spawner(&self) -> &Arc<Spawner> {
        self.pool.spawner()
    }

    /// Has sandboxes built for requests like this one, before the first comes.
    pub fn warm_up(&self, request: &Request) -> Result<()> {
        self.pool.prepare(&View::resolve(request, self.runner.host())?, &request.policy.limits());
        self.runner.store().map(drop)
    }

    /// As [`Runner::run`]. The plan is resolved anew each time: that is what shows a spare to be current.
    pub fn run(&self, order: Order) -> Result<Recorded> {
        let plan = match Plan::resolve(&order.request, self.runner.host()) {
            Ok(plan) => plan,
            Err(error) => return self.runner.refuse(&order, error.to_string(), error.exit_code()),
        };
        let sandbox = match self.pool.take(&plan.view, &plan.limits) {
            Ok(sandbox) => sandbox,
            Err(refusal) => return self.runner.unbuilt(&order, &plan, refusal),
        };
        let refill_if = |now| (self.refill == now).then(|| self.pool.prepare(&plan.view, &plan.limits));
        refill_if(Refill::WhileItRuns);
        let recorded = self.runner.run_in(sandbox, &plan, order);
        refill_if(Refill::Afterwards);
        recorded
    }
}
