use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[rustfmt::skip]
const PLACES: &[&str] = &[
    "project/.env", "project/.npmrc", "project/.mcp.json", "project/.aws", "project/.git", "project/.git/config",
    "project/.git/hooks", "project/.git/hooks/pre-commit", "project/.git/modules/a/config", "project/.venv",
    "project/hooks", "project/src/main.rs", "included", ".gitconfig", ".cargo", ".cargo/registry/a", "sdk",
    "sdk/bin/tool", "sdk/lib", "other/bin/tool", "other",
];
const TEXTS: &[&str] =
    &["", "_authToken=x", "[core]\nhooksPath = hooks", "[include]\npath = ~/included", "[user]\nname = A"];

#[test]
fn a_recalled_view_is_the_one_that_would_be_resolved() {
    let mut random = fastrand::Rng::with_seed(11);
    let mut below = |bound: usize| random.usize(..bound);
    let (mut recalled, mut changed) = (0, 0);
    let mut views = Views::new().unwrap();
    for _ in 0..12 {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        fs::create_dir_all(home.join("project/.git/hooks")).unwrap();
        let host = Host {
            variables: [("PATH".into(), home.join("sdk/bin").into())].into(),
            cwd: home.join("project"),
            state: home.join("state"),
            home: Some(home.clone()),
            executable: None,
            ..Host::current().unwrap()
        };
        let key = Request { command: vec!["tool".into()], ..Request::default() };
        let mut before = None;
        for _ in 0..80 {
            views.learn(key.clone(), &host);
            let [place, other] = [(); 2].map(|()| home.join(PLACES[below(PLACES.len())]));
            let _ = fs::create_dir_all(place.parent().unwrap());
            // Many of these do not apply to what is there.
            let _ = match below(9) {
                0..=2 => fs::write(&place, TEXTS[below(TEXTS.len())]),
                3 => fs::create_dir(&place),
                4 => fs::remove_file(&place).or_else(|_| fs::remove_dir_all(&place)),
                5 => symlink(&other, &place),
                6 => fs::hard_link(&other, &place),
                7 => fs::set_permissions(&place, fs::Permissions::from_mode(0o755)),
                _ => fs::rename(&other, &place),
            };
            let fresh = View::resolve(&key, &host).ok();
            if let Some(Some(view)) = views.recall(&key) {
                assert_eq!(Some(view), fresh.as_ref(), "after a change to {place:?}");
                recalled += 1;
            }
            changed += usize::from(std::mem::replace(&mut before, fresh.clone()) != fresh);
        }
    }
    // Docker can keep its images on FUSE, which tells of no change, so nothing may be recalled there.
    let is_local = |path: &Path| LOCAL.contains(&(rustix::fs::statfs(path).unwrap().f_type as u32));
    let is_watched = is_local(Path::new("/")) && is_local(&std::env::temp_dir());
    let is_expected = if is_watched { recalled > 100 } else { recalled == 0 };
    assert!(is_expected && changed > 100, "{recalled} recalled, {changed} changed");
}
