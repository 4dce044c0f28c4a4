//! Judges the evidence that a workspace holds: claims, open obligations, the audit and the pack.
//!
//! A [`Review`] verifies every stored receipt and hashes every source anew. No label is read from
//! anywhere but a verified check of the bytes that are there now.
#![forbid(unsafe_code)]

mod audit;
mod claim;
mod gap;
mod pack;
mod question;
mod repair;
mod replay;
mod report;
mod review;
mod standing;

pub use audit::{Audit, Citation, Requirements};
pub use claim::{Claim, Need};
pub use gap::{Gap, GapKind};
pub use pack::{Checked, CheckedPack, Packed, verify};
pub use replay::replay_check;
pub use review::Review;
pub use standing::{NeedStanding, Standing, State};
