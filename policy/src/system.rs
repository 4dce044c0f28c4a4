//! The system's own folders: those that every job reads, and those that the sandbox replaces.

use std::path::{Path, PathBuf};

use crate::layout::Layout;
use crate::paths::{self, contains};
use crate::{Access, Error, Reason, lookups};

const READ_ONLY: &[&str] = &[
    "/usr",
    "/etc",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/opt",
    "/nix/store",
    "/gnu/store",
];

/// What a job may read of `/etc` when it has to keep root's id, and so owns root's secrets.
/// A name that ends in `*` is a prefix.
pub const ETC_FOR_ROOT: &[&str] = &[
    // The loader, names and time.
    "ld.so.*",
    "ld-musl-*",
    "alternatives",
    "passwd",
    "group",
    "hosts",
    "hostname",
    "host.conf",
    "nsswitch.conf",
    "resolv.conf",
    "gai.conf",
    "services",
    "protocols",
    "networks",
    "localtime",
    "timezone",
    "locale.*",
    "os-release",
    "lsb-release",
    "debian_version",
    "machine-id",
    "mtab",
    "shells",
    "mime.types",
    "magic",
    // Public certificates.
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "ca-certificates*",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "crypto-policies",
    // Shells, terminals and toolchains.
    "profile",
    "bash.bashrc",
    "inputrc",
    "terminfo",
    "fonts",
    "gitconfig",
    "python*",
    "perl",
    "java*",
    "maven",
    "gdb",
    "vim",
    "R",
    "texmf",
    "chromium*",
    "maxima*",
    "sagemath",
];

pub fn grant(layout: &mut Layout) {
    for folder in READ_ONLY.iter().map(Path::new) {
        // Where /usr is merged most are links into it, and one call settles each.
        match lookups::link(folder) {
            Ok(target) if target.strip_prefix("/").unwrap_or(&target).starts_with("usr") => {
                layout.keep_links(vec![(folder.to_owned(), target)]);
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            _ => {
                if let Ok(found) = paths::resolve(folder) {
                    layout.grant(found, Access::ReadOnly, Reason::System);
                }
            }
        }
    }
}

/// Every job can read it, with or without a workspace.
pub fn is_in_system(path: &Path) -> bool {
    READ_ONLY.iter().any(|folder| path.starts_with(folder))
}

/// A system folder, such as `/bin`, that was found to be a link into `/usr`.
pub fn is_merged(layout: &Layout, folder: &Path) -> bool {
    READ_ONLY.iter().any(|system| folder.as_os_str() == *system) && layout.has_link(folder)
}

/// The host's version of such a path would undo the boundary.
pub fn is_sandboxes_own(path: &Path) -> bool {
    let within = |folder| contains(Path::new(folder), path);
    path.parent().is_none() || within("/proc") || within("/sys") || (within("/dev") && !within("/dev/shm"))
}

pub fn check_grantable(path: &Path) -> Result<(), Error> {
    if is_sandboxes_own(path) { Err(Error::OwnedBySandbox(path.to_owned())) } else { Ok(()) }
}

/// A grant of `/` means every folder in it that the sandbox does not replace.
pub fn spread_root(path: PathBuf) -> Vec<PathBuf> {
    if path.parent().is_some() {
        return vec![path];
    }
    let entries =
        lookups::names_in(&path, |_| true).unwrap_or_default().into_iter().map(|name| path.join(name));
    entries
        .filter(|entry| !is_sandboxes_own(entry) && entry != Path::new("/tmp") && lookups::is_folder(entry))
        .collect()
}
