//! Tests that are made from the policy's tables, so that a new row is tested too.

use std::fs;

use super::*;

/// A home with a checkout in it.
fn host() -> (tempfile::TempDir, Host) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().canonicalize().unwrap().join("home");
    put(&home.join("project/.git/config"), "");
    let host = Host {
        variables: BTreeMap::new(),
        cwd: home.join("project"),
        state: home.join(".local/state/th"),
        home: Some(home),
        executable: None,
        ..Host::current().unwrap()
    };
    (folder, host)
}

fn put(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn view(host: &Host, policy: Policy) -> View {
    resolve(&Request { policy, ..Request::default() }, host).unwrap()
}

fn access(view: &View, path: &Path) -> Access {
    view.ruling(path).map_or(Access::Hidden, |grant| grant.access)
}

#[test]
fn every_credential_is_hidden_inside_a_grant_until_it_is_named() {
    let (_folder, host) = host();
    let home = host.home.clone().unwrap();
    for top in [&home, &host.cwd] {
        for secret in credentials::CREDENTIALS.iter().map(|name| top.join(name)) {
            put(&secret, "secret");
            let hidden = view(&host, Policy { rw: vec![home.clone()], ..Policy::default() });
            assert_eq!(access(&hidden, &secret), Access::Hidden, "{secret:?}");
            let named = view(&host, Policy { ro: vec![secret.clone()], ..Policy::default() });
            assert_eq!(access(&named, &secret), Access::ReadOnly, "{secret:?}");
        }
    }
}

#[test]
fn every_protected_name_is_reserved_or_read_only() {
    let (_folder, host) = host();
    for path in protected::NAMES.iter().map(|name| host.cwd.join(name)) {
        assert!(view(&host, Policy::default()).reserved.contains(&path), "{path:?}");
        put(&path, "");
        assert_eq!(access(&view(&host, Policy::default()), &path), Access::ReadOnly, "{path:?}");
    }
}

#[test]
fn no_grant_reaches_the_state_folder() {
    let (_folder, host) = host();
    let home = host.home.clone().unwrap();
    assert_eq!(
        access(&view(&host, Policy { ro: vec![home], ..Policy::default() }), &host.state),
        Access::Hidden
    );
    let named = Request {
        policy: Policy { ro: vec![host.state.clone()], ..Policy::default() },
        ..Request::default()
    };
    assert!(matches!(resolve(&named, &host), Err(Error::StateFolder(_))));
}

#[test]
fn a_path_entry_grants_its_installation_and_no_more() {
    let (_folder, mut host) = host();
    let home = host.home.clone().unwrap();
    let granted = [
        "bin/tool",
        ".local/bin/tool",
        ".local/lib/x",
        "sdk/bin/tool",
        "sdk/lib/x",
        "env/bin/tool",
        "env/pyvenv.cfg",
    ];
    let hidden = ["notes", "lib/x", ".local/share/x", "sdk/token", "elsewhere/x"];
    granted.iter().chain(&hidden).for_each(|name| put(&home.join(name), ""));
    std::os::unix::fs::symlink(home.join("elsewhere"), host.cwd.join("planted")).unwrap();
    let folders =
        ["", "bin", ".local/bin", "sdk/bin", "env/bin", "project/planted"].map(|name| home.join(name));
    host.variables.insert("PATH".into(), std::env::join_paths(folders).unwrap());

    let view = view(&host, Policy::default());
    granted.iter().for_each(|name| assert_eq!(access(&view, &home.join(name)), Access::ReadOnly, "{name}"));
    hidden.iter().for_each(|name| assert_eq!(access(&view, &home.join(name)), Access::Hidden, "{name}"));
}

#[test]
fn a_view_changes_when_a_file_that_it_guards_is_replaced() {
    let (_folder, host) = host();
    let before = view(&host, Policy::default());
    assert_eq!(view(&host, Policy::default()), before);
    put(&host.cwd.join("new"), "");
    fs::rename(host.cwd.join("new"), host.cwd.join(".git/config")).unwrap();
    assert_ne!(view(&host, Policy::default()), before);
}
