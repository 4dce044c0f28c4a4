//! SHA-256 in lower-case hex, and a cache of it for executables.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use crate::folder::Folder;

const CACHE_FILE: &str = "digests";
const SLOTS: u64 = 4096;
/// A file changed this recently can change again within the same tick of its timestamp.
const SETTLED_SECONDS: i64 = 3;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) fn sha256_of(source: impl Read) -> io::Result<String> {
    digest_of(source).map(hex::encode)
}

fn digest_of(mut source: impl Read) -> io::Result<[u8; 32]> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match source.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().into()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(th_policy::random::<BYTES>())
}

/// A table of fixed size. Each slot holds a digest and a seal over that digest and the file's
/// identity, so a stale, torn or shared slot is a miss, and writers need no lock.
pub(crate) struct DigestCache(Option<File>);

impl DigestCache {
    pub fn open(state: &Folder) -> Self {
        Self(state.open_with(Path::new(CACHE_FILE), OFlags::RDWR | OFlags::CREATE).ok())
    }

    pub fn sha256(&self, path: &Path) -> io::Result<String> {
        if let Some(digest) = self.recall(&path.metadata()?) {
            return Ok(hex::encode(digest));
        }
        let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(path)?;
        let metadata = file.metadata()?;
        let digest = digest_of(file.take(metadata.len()))?;
        if let Some(table) = &self.0
            && jiff::Timestamp::now().as_second() - metadata.ctime() >= SETTLED_SECONDS
        {
            // A failed write only costs the next run some time.
            let _ = table.write_at(&[digest, seal(&metadata, &digest)].concat(), slot(&metadata));
        }
        Ok(hex::encode(digest))
    }

    fn recall(&self, metadata: &Metadata) -> Option<[u8; 32]> {
        let mut held = [[0; 32]; 2];
        self.0.as_ref()?.read_exact_at(held.as_flattened_mut(), slot(metadata)).ok()?;
        let [digest, sealed] = held;
        (sealed == seal(metadata, &digest)).then_some(digest)
    }
}

fn slot(file: &Metadata) -> u64 {
    (file.ino() ^ file.dev()) % SLOTS * 64
}

fn seal(file: &Metadata, digest: &[u8; 32]) -> [u8; 32] {
    let identity = [file.dev(), file.ino(), file.len()].map(u64::to_le_bytes);
    let times = [file.ctime(), file.ctime_nsec(), file.mtime(), file.mtime_nsec()].map(i64::to_le_bytes);
    Sha256::digest([identity.as_flattened(), times.as_flattened(), digest].concat()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settled_file_is_recalled_and_a_fresh_one_never_is() {
        let state = tempfile::tempdir().unwrap();
        let cache = DigestCache::open(&Folder::open(state.path()).unwrap());
        let settled = Path::new("/bin/sh");
        assert_eq!(cache.sha256(settled).unwrap(), sha256(std::fs::read(settled).unwrap()));
        assert!(cache.recall(&settled.metadata().unwrap()).is_some());

        let fresh = state.path().join("tool");
        for contents in ["one", "two"] {
            std::fs::write(&fresh, contents).unwrap();
            assert_eq!(cache.sha256(&fresh).unwrap(), sha256(contents));
            assert!(cache.recall(&fresh.metadata().unwrap()).is_none());
        }
    }
}
