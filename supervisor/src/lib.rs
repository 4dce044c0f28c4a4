//! Builds the boundary, holds the job until it is attested, then releases, watches, limits and reaps it.
//!
//! Three processes take part. The *supervisor* is the caller's. It clones the sandbox's *init* into
//! fresh namespaces and sends it a blueprint. The init builds the root and forks the *job*, which
//! confines itself and waits. The supervisor reads it, and sends the command only if it is attested.
//! Where the host allows no namespaces the same three work *in place*, with Landlock and seccomp alone.
//!
//! ```text
//! Blank::start -> Blank::build -> Sandbox::run -> Outcome
//! ```

mod blueprint;
mod channel;
pub mod doctor;
mod failure;
mod family;
mod identity;
mod in_place;
mod init;
mod limits;
mod obstacle;
mod outcome;
mod pool;
mod protocol;
mod providers;
mod remote;
mod running;
mod sandbox;
mod spawner;
mod stdio;
mod supplied;
#[allow(unsafe_code)]
mod sys;
mod trees;
mod waiting;

pub use failure::Refusal;
pub use outcome::*;
pub use pool::Pool;
pub use providers::Blank;
pub use running::Cancel;
pub use sandbox::{Job, Sandbox};
pub use spawner::{Spawner, wait_for_teardown};
pub use stdio::Wiring;
