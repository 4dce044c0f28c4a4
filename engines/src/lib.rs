//! Hands a question to an engine in the sandbox, and signs the label that its verdict earns.
//!
//! A [`Checker`] serves every interface. An `Err` from it is bad input, or a receipt that could not
//! be stored. Whatever an engine does, missing and timing out included, is a signed [`Check`].
#![forbid(unsafe_code)]

mod ahead;
mod cas;
mod check;
mod checker;
mod engine;
mod error;
mod installation;
mod inventory;
mod job;
mod label;
#[cfg(test)]
#[path = "../../tests/mangle.rs"]
mod mangle;
mod proof;
mod session;
mod smt;
mod source;
mod text;
mod verification;
mod words;

pub use cas::{Algebra, Cas, CasQuestion, Operation, Opinion};
pub use check::{Backend, Check, Checked, Findings, Question, SourceId};
pub use checker::{Call, Checker, HeadStart};
pub use engine::{Engine, Facts, Kind};
pub use error::{Error, SyntaxError};
pub use inventory::{Availability, BackendReport, Inventory};
pub use label::{Status, Trust};
pub use proof::{Dependency, MISSTATED, Project, ProofQuestion, Theorem};
pub use smt::{Answer, QueryReport, SmtQuestion, Solver};
pub use source::Source;
pub use verification::{Case, CaseStatus, EngineRun, Verification};
