//! The state folder: the signing key, the ledger, and what is kept beside them.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use th_policy::Host;

use crate::digest::DigestCache;
use crate::error::{Context, Result, optional};
use crate::folder::Folder;
use crate::key::{PublicKey, SecretKey};
use crate::ledger::Ledger;
use crate::producer::Producer;
use crate::receipt::{Predicate, Receipt};

/// Signs records into the ledger. Threads can share one.
pub struct Store {
    pub(crate) folder: Folder,
    pub(crate) key: SecretKey,
    pub(crate) ledger: Ledger,
    pub(crate) producer: Producer,
    digests: DigestCache,
}

impl Store {
    /// Makes the folder, the key and the ledger on first use.
    pub fn open(host: &Host) -> Result<Self> {
        let folder = state_folder(host)?;
        Ok(Self {
            key: SecretKey::for_signing(&folder, host)?,
            ledger: Ledger::open(&folder)?,
            digests: DigestCache::open(&folder),
            producer: Producer::current(host),
            folder,
        })
    }

    /// Signs a record and appends it to the ledger.
    pub fn sign<P: Predicate>(&self, record: &P) -> Result<Receipt> {
        let mut ledger = self.ledger.lock(&self.folder)?;
        ledger.append(|link, offset| Receipt::sign(record, &self.producer, &self.key, link, offset))
    }

    pub fn public_key(&self) -> &PublicKey {
        self.key.public()
    }

    /// The SHA-256 of a program, from a cache while the file is unchanged.
    pub fn executable_sha256(&self, path: &Path) -> io::Result<String> {
        self.digests.sha256(path)
    }
}

/// The public half of the key that signs, which is made on first use.
pub fn public_key(host: &Host) -> Result<PublicKey> {
    Ok(SecretKey::for_signing(&state_folder(host)?, host)?.public().clone())
}

/// Makes a new signing key. The old one's receipts still verify.
pub fn rotate_key(host: &Host) -> Result<PublicKey> {
    let folder = state_folder(host)?;
    // Two rotations at once could drop a key that has signed.
    let ledger = Ledger::open(&folder)?;
    let _turn = ledger.lock(&folder)?;
    SecretKey::rotate(&folder, host)?;
    public_key(host)
}

fn state_folder(Host { state, .. }: &Host) -> Result<Folder> {
    if let Some(folder) = optional(Folder::open(state))? {
        return Ok(folder.private());
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(state)
        .to("make the state folder (TH_STATE_DIR)", state)?;
    Folder::open(state).map(Folder::private)
}
