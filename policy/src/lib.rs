//! What a job under `th` may run and touch.
//!
//! A [`Request`] and the [`Host`] resolve into a [`Plan`]. `th run --plan` prints that value, and
//! the supervisor builds the sandbox from it.
#![forbid(unsafe_code)]
#![cfg_attr(test, allow(clippy::disallowed_methods))]

mod command;
mod credentials;
mod environment;
mod error;
#[allow(clippy::disallowed_methods)]
mod file;
pub mod filter;
#[allow(clippy::disallowed_methods)]
pub mod gate;
mod git;
mod home;
mod host;
mod layout;
mod lookups;
mod mount_table;
mod paths;
mod plan;
mod policy;
mod protected;
pub mod supplied;
pub mod syscalls;
mod system;
mod toolchains;
mod units;
mod views;
mod workspace;

pub use error::Error;
pub use host::{Host, random, state_folder, variable_is_true};
pub use mount_table::MountTable;
pub use paths::FileId;
pub use plan::*;
pub use policy::{Limits, Policy, Request, Site};
pub use system::{ETC_FOR_ROOT, is_in_system};
pub use units::{Size, Span};
pub use views::Views;
pub use workspace::{find as find_workspace, job_owner};
