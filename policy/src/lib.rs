//! What a job under `th` may run and touch.
//!
//! A [`Request`] and the [`Host`] resolve into a [`Plan`]. `th run --plan` prints that value, and
//! the supervisor builds the sandbox from it.
#![forbid(unsafe_code)]

mod command;
mod credentials;
mod environment;
mod error;
mod file;
pub mod filter;
pub mod gate;
mod git;
mod home;
mod host;
mod layout;
mod paths;
mod plan;
mod policy;
mod protected;
pub mod supplied;
pub mod syscalls;
mod system;
mod toolchains;
mod units;
mod workspace;

pub use error::Error;
pub use host::{Host, random, state_folder, variable_is_true};
pub use paths::FileId;
pub use plan::*;
pub use policy::{Limits, Policy, Request, Site};
pub use system::ETC_FOR_ROOT;
pub use units::{Size, Span};
pub use workspace::find as find_workspace;
