//! SHA-256 of a stream. Hashing is the slowest step of a relay, so bulk gets a thread for it.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use sha2::{Digest, Sha256};

/// How many chunks may wait for the thread.
pub const BACKLOG: usize = 14;

pub type Chunk = Arc<Vec<u8>>;

pub enum Hasher {
    Here(Sha256),
    Apart(SyncSender<Chunk>, JoinHandle<Sha256>),
}

impl Default for Hasher {
    fn default() -> Self {
        Self::Here(Sha256::new())
    }
}

impl Hasher {
    pub fn update(&mut self, chunk: &Chunk) {
        match self {
            Self::Here(hash) => hash.update(&**chunk),
            Self::Apart(chunks, _) => chunks.send(chunk.clone()).expect("the thread outlives its sender"),
        }
    }

    /// Stays as it is if no thread can be started.
    pub fn move_apart(&mut self) {
        let Self::Here(hash) = self else { return };
        let (hash, (sender, chunks)) = (hash.clone(), mpsc::sync_channel::<Chunk>(BACKLOG));
        let work = move || chunks.iter().fold(hash, |hash, chunk| hash.chain_update(&*chunk));
        if let Ok(thread) = thread::Builder::new().spawn(work) {
            *self = Self::Apart(sender, thread);
        }
    }

    pub fn finish(self) -> String {
        let hash = match self {
            Self::Here(hash) => hash,
            Self::Apart(chunks, thread) => {
                drop(chunks);
                thread.join().expect("hashing does not panic")
            }
        };
        hex::encode(hash.finalize())
    }
}
