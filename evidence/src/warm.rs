//! The one run path, on sandboxes that were built ahead.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use th_policy::{Host, Plan, Request, View, Views};
use th_supervisor::{Pool, Spawner};

use crate::error::{Context, Result};
use crate::run::{Order, Recorded, Runner};

/// Other work waits this long, so that a short job and its reply have the processors to themselves.
const TIME_TO_REPLY: Duration = Duration::from_millis(3);

/// Threads can share one.
pub struct WarmRunner {
    runner: Arc<Runner>,
    pool: Pool,
    /// `None` where the kernel watches no more files for this user, and while one is being learnt.
    views: Arc<Mutex<Option<Views>>>,
    to_learn: SyncSender<Request>,
    has_run: AtomicBool,
}

impl WarmRunner {
    /// For calls that come now and then.
    pub fn for_latency(spawner: Spawner, host: Host) -> Result<Self> {
        Self::new(host, Pool::new(spawner, 2, 1, TIME_TO_REPLY)?)
    }

    /// For `jobs` threads that each run one job after another.
    pub fn for_throughput(spawner: Spawner, host: Host, jobs: usize) -> Result<Self> {
        let builders = jobs.min(std::thread::available_parallelism().map_or(1, usize::from));
        Self::new(host, Pool::new(spawner, builders + 1, builders, Duration::ZERO)?)
    }

    fn new(host: Host, pool: Pool) -> Result<Self> {
        let views = Arc::new(Mutex::new(Views::new().ok()));
        let (to_learn, keys) = mpsc::sync_channel(1);
        let (shared, learners_host) = (views.clone(), host.clone());
        let learn = move || {
            let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
            for key in keys {
                thread::sleep(TIME_TO_REPLY);
                let mut views = lock().take();
                if let Some(views) = &mut views {
                    views.learn(key, &learners_host);
                }
                *lock() = views;
            }
        };
        thread::Builder::new().spawn(learn).to("start a thread for", "the pool")?;
        Ok(Self {
            runner: Arc::new(Runner::new(host)),
            pool,
            views,
            to_learn,
            has_run: AtomicBool::new(false),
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

    /// As [`Runner::run`]. The view is the host's as it is now: that is what shows a spare to be current.
    pub fn run(&self, order: Order) -> Result<Recorded> {
        let (key, host) = (Views::key(&order.request), self.runner.host());
        let mut views = self.views.lock().unwrap_or_else(PoisonError::into_inner);
        let recalled = views.as_mut().and_then(|views| views.recall(&key).cloned());
        drop(views);
        let is_new = recalled.is_none();
        let view = recalled.flatten().map_or_else(|| View::resolve(&key, host), Ok);
        let plan = match view.and_then(|view| Plan::within(view, &order.request, host)) {
            Ok(plan) => plan,
            Err(error) => return self.runner.refuse(&order, error.to_string(), error.exit_code()),
        };
        let sandbox = match self.pool.take(&plan.view, &plan.limits) {
            Ok(sandbox) => sandbox,
            Err(refusal) => return self.runner.unbuilt(&order, &plan, refusal),
        };
        let recorded = self.runner.run_in(sandbox, &plan, order);
        // A process that has watches takes 10 ms longer to exit, which a single job should not pay.
        if self.has_run.swap(true, Ordering::Relaxed) && is_new {
            let _ = self.to_learn.try_send(key);
        }
        recorded
    }
}
