//! SHA-256 of a stream. Hashing is the slowest step of a relay, so bulk gets a thread for it.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

use sha2::{Digest, Sha256};

/// Chunks go to the thread in bundles, since waking it costs as much as reading one.
const BUNDLE: usize = 8;
const BACKLOG: usize = 2;
/// The most chunks that a hasher holds: those being bundled, waiting and hashed.
pub const MAX_HELD: usize = BUNDLE * (BACKLOG + 2);

pub type Chunk = Arc<Vec<u8>>;

pub enum Hasher {
    Here(Sha256),
    Apart { bundle: Vec<Chunk>, bundles: SyncSender<Vec<Chunk>>, thread: JoinHandle<Sha256> },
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
            Self::Apart { bundle, bundles, .. } => {
                bundle.push(chunk.clone());
                if bundle.len() == BUNDLE {
                    bundles.send(std::mem::take(bundle)).expect("the thread outlives its sender");
                }
            }
        }
    }

    /// Stays as it is if no thread can be started.
    pub fn move_apart(&mut self) {
        let Self::Here(hash) = self else { return };
        let (hash, (bundles, sent)) = (hash.clone(), mpsc::sync_channel(BACKLOG));
        let work = move || sent.iter().fold(hash, add);
        if let Ok(thread) = thread::Builder::new().spawn(work) {
            *self = Self::Apart { bundle: Vec::new(), bundles, thread };
        }
    }

    pub fn finish(self) -> String {
        let hash = match self {
            Self::Here(hash) => hash,
            Self::Apart { bundle, bundles, thread } => {
                drop(bundles);
                add(thread.join().expect("hashing does not panic"), bundle)
            }
        };
        hex::encode(hash.finalize())
    }
}

fn add(hash: Sha256, bundle: Vec<Chunk>) -> Sha256 {
    bundle.iter().fold(hash, |hash, chunk| hash.chain_update(&**chunk))
}
