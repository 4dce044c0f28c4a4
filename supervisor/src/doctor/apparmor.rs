//! The AppArmor profile that lifts the restriction on user namespaces for one `th` binary.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::failure::Refusal;
use crate::obstacle::apparmor_restricts;

const PROFILE: &str = include_str!("apparmor.profile");
const PACKAGED_BINARY: &str = "/usr/bin/th";
const PROFILES: &str = "etc/apparmor.d";
/// By its full path, since root runs it.
const PARSER: &str = "/sbin/apparmor_parser";

/// What `th doctor --fix` would do.
#[derive(Debug, Serialize)]
pub struct Installation {
    pub file: PathBuf,
    pub profile: String,
    /// The program that loads it. None for another system than the running one.
    pub loader: Option<&'static str>,
    /// Whoever can replace the binary gets the exemption, and here that is not only root.
    pub replaceable: bool,
}

impl Installation {
    /// For the system in the folder `root`, else the running one. `None` when that needs no profile.
    pub fn plan(binary: &Path, root: Option<&Path>) -> Result<Option<Self>, Refusal> {
        let folder = root.unwrap_or(Path::new("/")).join(PROFILES);
        if !root.map_or_else(apparmor_restricts, |_| folder.join("abi/4.0").exists()) {
            return Ok(None);
        }
        // AppArmor reads a path as a pattern, even in quotes.
        let is_plain = |path: &&str| path.chars().all(|c| c.is_alphanumeric() || "/._-+ ".contains(c));
        let path = binary.to_str().filter(is_plain).ok_or_else(|| {
            Refusal::new(format!(
                "AppArmor would read {binary:?} as a pattern. Fix: install th in /usr/local/bin"
            ))
        })?;
        let is_roots =
            |path: &Path| path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0);
        // Each path has one profile: a name holds only one, and of two for one path neither attaches.
        let has_plain_name = path == PACKAGED_BINARY
            || fs::read_to_string(folder.join("th")).is_ok_and(|text| text.contains(&format!("\"{path}\"")));
        let suffix =
            if has_plain_name { "" } else { &format!("-{}", hex::encode(&Sha256::digest(path)[..6])) };
        Ok(Some(Self {
            file: folder.join(format!("th{suffix}")),
            profile: PROFILE.replace(&format!(" \"{PACKAGED_BINARY}\""), &format!("{suffix} \"{path}\"")),
            loader: root.is_none().then_some(PARSER),
            replaceable: !binary.ancestors().all(is_roots),
        }))
    }

    pub fn carry_out(&self) -> Result<(), Refusal> {
        let file = &self.file;
        fs::write(file, &self.profile).map_err(|error| {
            Refusal::new(format!("cannot write {file:?}: {error}. Fix: run this with sudo"))
        })?;
        let Some(loader) = self.loader else { return Ok(()) };
        let problem = match Command::new(loader).arg("--replace").arg(file).output() {
            Ok(output) if output.status.success() => return Ok(()),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Refusal::new(format!(
            "{file:?} is written, but {loader} did not load it: {problem}. Fix: install AppArmor 4 or later, and run this again"
        )))
    }
}
