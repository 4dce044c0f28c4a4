//! Decides whether to believe a receipt: a trusted key signed it, and its readings earn what it says.

use std::ops::Deref;
use std::path::PathBuf;

use th_policy::Host;
use th_probes::{NetworkAccess, judge};

use crate::error::Result;
use crate::key::PublicKey;
use crate::receipt::{Attestation, Measured, Receipt};

/// The keys that the person verifying chose. A receipt never brings its own.
#[derive(Clone, Debug)]
pub struct Trust {
    keys: Vec<PublicKey>,
}

/// Why a receipt is not believed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Malformed(String),
    #[error(
        "no trusted key signed it: it was changed, or it is someone else's. To trust a signer, pass their public key with --key"
    )]
    Untrusted,
    #[error("it says networkAccess: none, which its readings do not earn: {0}")]
    Unearned(String),
}

/// Only [`Trust`] makes one.
#[derive(Clone, Debug)]
pub struct Verified {
    receipt: Receipt,
    signer: PublicKey,
    network_access: Option<NetworkAccess>,
}

impl Trust {
    pub fn new(keys: Vec<PublicKey>) -> Self {
        Self { keys }
    }

    /// The user's own keys, retired ones too.
    pub fn own(host: &Host) -> Result<Self> {
        PublicKey::own(host).map(Self::new)
    }

    /// Only the keys in these files, or the user's own if none is named.
    pub fn named(files: &[PathBuf], host: &Host) -> Result<Self> {
        if files.is_empty() {
            return Self::own(host);
        }
        Ok(Self::new(files.iter().map(|file| PublicKey::read(file)).collect::<Result<Vec<_>>>()?.concat()))
    }

    pub fn with(mut self, key: PublicKey) -> Self {
        self.keys.push(key);
        self
    }

    pub fn keys(&self) -> &[PublicKey] {
        &self.keys
    }

    pub fn verify(&self, receipt: &Receipt) -> Result<Verified, Rejection> {
        self.accept(receipt.clone(), &receipt.attestation().map_err(Rejection::Malformed)?)
    }

    pub fn verify_bytes(&self, json: &[u8]) -> Result<Verified, Rejection> {
        let (receipt, attestation) = Receipt::parse_with_attestation(json).map_err(Rejection::Malformed)?;
        self.accept(receipt, &attestation)
    }

    pub(crate) fn accept(
        &self,
        mut receipt: Receipt,
        attestation: &Attestation,
    ) -> Result<Verified, Rejection> {
        let signer = receipt.envelope.signer(&self.keys).ok_or(Rejection::Untrusted)?;
        check_earned(attestation).map_err(Rejection::Unearned)?;
        Ok(Verified { receipt, signer: signer.clone(), network_access: attestation.network_access })
    }
}

fn check_earned(Attestation { network_access, boundary, runs }: &Attestation) -> Result<(), String> {
    let says_none = |access: &Option<NetworkAccess>| *access == Some(NetworkAccess::None);
    runs.iter().try_for_each(check_earned)?;
    if !says_none(network_access) {
        return Ok(());
    }
    if !runs.iter().all(|run| says_none(&run.network_access)) {
        return Err("one of its runs was not attested".into());
    }
    match boundary {
        None if runs.is_empty() => Err("it holds no readings".into()),
        Some(Measured { provider, readings })
            if NetworkAccess::earned(*provider, readings) != NetworkAccess::None =>
        {
            let failed = judge(*provider, readings).into_iter().find(|check| !check.passed);
            Err(failed.map_or("a degraded boundary never attests".into(), |check| check.detail))
        }
        _ => Ok(()),
    }
}

impl Verified {
    pub fn signer(&self) -> &PublicKey {
        &self.signer
    }

    /// `None` for a record of something that ran nothing, such as a claim.
    pub fn network_access(&self) -> Option<NetworkAccess> {
        self.network_access
    }

    /// The receipt as `th` writes it, however it was saved since.
    pub fn exact_line(&self) -> String {
        self.receipt.envelope.line(&self.signer)
    }

    pub fn had_no_network(&self) -> bool {
        self.network_access == Some(NetworkAccess::None)
    }
}

impl Deref for Verified {
    type Target = Receipt;

    fn deref(&self) -> &Receipt {
        &self.receipt
    }
}
