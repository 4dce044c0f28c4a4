//! Signed evidence of what ran, and the means to check it.
//!
//! [`Runner`] is the one path for every run: it ends with a [`Receipt`] in the ledger. [`Store`]
//! signs any other [`Predicate`] into the same ledger. [`Trust`] turns a receipt into a
//! [`Verified`] one, and nothing else is believed.
#![forbid(unsafe_code)]

pub mod batch;
pub mod bundle;
pub mod code_run;
mod digest;
mod dsse;
mod error;
mod finding;
mod folder;
pub mod json_lines;
mod key;
mod ledger;
mod listing;
mod producer;
mod receipt;
mod receipts;
pub mod replay;
pub mod run;
mod status;
mod store;
pub mod stored;
pub mod text;
mod tree;
mod trust;
pub mod verification;
mod warm;
mod workspace;

pub use digest::{random_hex, sha256};
pub use error::{Error, Result};
pub use finding::{Finding, Written};
pub use folder::Folder;
pub use key::PublicKey;
pub use ledger::{Age, Archived, LEDGER_FILE, LedgerReader};
pub use listing::{Filter, Found, Index, Listed};
pub use producer::{CiJob, Producer};
pub use receipt::{Header, Link, MAX_RECEIPT_BYTES, Predicate, Receipt, Subject, now};
pub use receipts::{Entry, ReceiptFile, select};
pub use run::{Caller, Order, Recorded, Run, Runner};
pub use status::{Measurement, SandboxStatus, StatusReply};
pub use store::{Store, public_key, rotate_key};
pub use trust::{Rejection, Trust, Verified};
pub use warm::WarmRunner;
pub use workspace::{Initialised, PROJECT_FILE, Workspace, receipt_path};
