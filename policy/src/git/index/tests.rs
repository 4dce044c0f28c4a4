use std::fs;
use std::process::Command;

use super::*;

const TRACKED: [&str; 5] = ["-a/deep/name", ".env", ".env.production", ".env.production.local", "z"];

/// A checkout whose index git wrote. Each file holds its own name.
fn checkout(version: u8, sha256: bool) -> tempfile::TempDir {
    let top = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&top);
        assert!(git.args(args).output().unwrap().status.success(), "{args:?}");
    };
    git(&["init", if sha256 { "--object-format=sha256" } else { "--object-format=sha1" }]);
    // Version 4 needs two bytes to drop a name as long as this.
    let long = format!("-{}", "b".repeat(200));
    fs::create_dir_all(top.path().join("-a/deep")).unwrap();
    for name in TRACKED.iter().chain([&long.as_str()]) {
        fs::write(top.path().join(name), name).unwrap();
    }
    git(&["add", "."]);
    if version > 2 {
        git(&["update-index", "--skip-worktree", "--", TRACKED[0]]);
    }
    git(&["update-index", &format!("--index-version={version}")]);
    assert_eq!(fs::read(top.path().join(".git/index")).unwrap()[7], version);
    top
}

#[test]
fn every_index_format_is_read_and_no_mangling_vouches_for_other_contents() {
    let mut random = fastrand::Rng::with_seed(1);
    for (version, sha256) in [2, 3, 4].into_iter().flat_map(|version| [(version, false), (version, true)]) {
        let top = checkout(version, sha256);
        let (index, secret) = (top.path().join(".git/index"), top.path().join(".env.secret"));
        fs::write(&secret, "secret").unwrap();
        let holds = |name: &str, file: &Path| holds(&index, sha256, name.as_ref(), file) == Some(true);
        for name in TRACKED {
            assert!(
                holds(name, &top.path().join(name)) && !holds(name, &secret),
                "{name} in version {version}"
            );
        }
        assert!(!holds(".env.p", &top.path().join(".env.production")));

        let whole = fs::read(&index).unwrap();
        for _ in 0..500 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..4) {
                let (at, any) = (random.usize(..bytes.len()), random.u8(..));
                match random.u8(..4) {
                    0 => bytes.truncate(at + 1),
                    1 => _ = bytes.splice(at..at, [0xff; 12]),
                    _ => bytes[at] = any,
                }
            }
            fs::write(&index, &bytes).unwrap();
            assert!(!holds(".env", &secret) && !holds("z", &secret), "{bytes:?}");
        }
    }
}

#[test]
fn an_endless_index_is_not_read_to_its_end() {
    for version in 2..=4 {
        for filling in [0, b'-', 0xff] {
            let header = [&b"DIRC"[..], &[0, 0, 0, version], &[0xff; 4]].concat();
            let mut index = BufReader::new(header.as_slice().chain(std::io::repeat(filling)));
            assert_eq!(object_id(&mut index, 20, b".env"), None);
        }
    }
}
