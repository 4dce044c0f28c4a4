//! Tests that are made from the policy's tables, so that a new row is tested too.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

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
    View::resolve(&Request { policy, ..Request::default() }, host).unwrap()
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
    std::assert_matches!(View::resolve(&named, &host), Err(Error::StateFolder(_)));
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
    symlink(home.join("elsewhere"), host.cwd.join("planted")).unwrap();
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

/// Has `folder` claim to be the repository of `top`, as a job that can write both could.
fn dress_up(folder: &Path, top: &Path) {
    put(&folder.join("objects/x"), "");
    put(&folder.join("config"), &format!("[core]\nworktree = {}\n", top.display()));
    put(&top.join(".git"), &format!("gitdir: {}\n", folder.display()));
}

#[test]
fn a_make_believe_repository_uncovers_nothing_of_an_earlier_workspace() {
    let secrets = ["project/.env", "project/.config/gh/token", "plain/.env", "plain/.docker/config.json"];
    let obeyed = ["project/.git/config", "project/.git/worktrees/w/commondir", "plain/.mcp.json"];
    for claimed in ["project", "project/.config", "project/.git/worktrees", "plain", "plain/.docker"] {
        let (_folder, mut host) = host();
        let home = host.home.clone().unwrap();
        secrets.iter().chain(&obeyed).for_each(|name| put(&home.join(name), ""));
        host.cwd = home.join(claimed.split('/').next().unwrap()).join("sub");
        dress_up(&home.join(claimed), &host.cwd);

        let view = view(&host, Policy::default());
        for name in secrets {
            assert_eq!(access(&view, &home.join(name)), Access::Hidden, "{claimed}: {name}");
        }
        for name in obeyed {
            assert_ne!(access(&view, &home.join(name)), Access::ReadWrite, "{claimed}: {name}");
        }
    }
}

#[test]
fn a_repository_that_is_kept_apart_is_granted() {
    let (_folder, mut host) = host();
    let home = host.home.clone().unwrap();
    host.cwd = home.join("apart");
    dress_up(&home.join("store/apart.git"), &host.cwd);
    let view = view(&host, Policy::default());
    assert_eq!(access(&view, &home.join("store/apart.git/objects")), Access::ReadWrite);
    assert_eq!(access(&view, &home.join("store/apart.git/config")), Access::ReadOnly);
}

#[test]
fn a_link_or_marker_planted_in_a_checkout_widens_no_run_in_part_of_it() {
    let (_folder, mut host) = host();
    let (home, project) = (host.home.clone().unwrap(), host.cwd.clone());
    for name in
        ["private/x", "project/sub/.git/config", "project/bin/x", "project/pyvenv.cfg", "project/.env"]
    {
        put(&home.join(name), "");
    }
    symlink(home.join("private"), project.join("tools")).unwrap();
    host.cwd = project.join("sub");
    let folders = [project.join("tools"), project.join("bin")];
    host.variables.insert("PATH".into(), std::env::join_paths(folders).unwrap());

    let view = view(&host, Policy::default());
    assert_eq!(access(&view, &project.join("bin/x")), Access::ReadOnly);
    assert_eq!(access(&view, &home.join("private/x")), Access::Hidden);
    assert_eq!(access(&view, &project.join(".env")), Access::Hidden);
    for policy in [
        Policy { ro: vec!["../tools".into()], ..Policy::default() },
        Policy { workspace: Some("../tools".into()), ..Policy::default() },
    ] {
        let refused = View::resolve(&Request { policy, ..Request::default() }, &host);
        std::assert_matches!(refused, Err(Error::PlantedLink { .. }));
    }
}

#[test]
fn no_repository_can_be_left_for_a_submodule_to_adopt() {
    let (_folder, host) = host();
    let modules = host.cwd.join(".git/modules");
    assert!(view(&host, Policy::default()).reserved.contains(&modules));
    put(&modules.join("deep/old/config"), "");
    let view = view(&host, Policy::default());
    for name in ["new", "deep/new", "deep/old/config"] {
        assert_eq!(access(&view, &modules.join(name)), Access::ReadOnly, "{name}");
    }
    assert_eq!(access(&view, &modules.join("deep/old/index")), Access::ReadWrite);
    assert!(view.reserved.contains(&modules.join("deep/old/modules")));
}

#[test]
fn hooks_are_protected_in_a_submodules_own_folder_and_through_the_users_includes() {
    let (_folder, host) = host();
    let home = host.home.clone().unwrap();
    put(&host.cwd.join(".gitmodules"), "[submodule \"a\"]\npath = vendor/a\n");
    put(&home.join(".gitconfig"), "[include]\npath = more\n");
    put(&home.join("more"), "[core]\nhooksPath = checks\n");
    let hooks = ["vendor/a/.git/hooks/pre-commit", "checks/pre-commit"].map(|name| host.cwd.join(name));
    hooks.iter().for_each(|hook| put(hook, ""));
    let view = view(&host, Policy::default());
    hooks.iter().for_each(|hook| assert_eq!(access(&view, hook), Access::ReadOnly, "{hook:?}"));
}

#[test]
fn a_link_on_path_grants_a_program_and_nothing_else() {
    let (_folder, mut host) = host();
    let home = host.home.clone().unwrap();
    fs::create_dir(home.join("bin")).unwrap();
    for name in ["tool", "notes"] {
        put(&home.join("apps").join(name), "");
        symlink(home.join("apps").join(name), home.join("bin").join(name)).unwrap();
    }
    symlink(home.join("apps"), home.join("bin/folder")).unwrap();
    fs::set_permissions(home.join("apps/tool"), fs::Permissions::from_mode(0o755)).unwrap();
    host.variables.insert("PATH".into(), home.join("bin").into());
    let view = view(&host, Policy::default());
    assert_eq!(access(&view, &home.join("apps/tool")), Access::ReadOnly);
    assert_eq!(access(&view, &home.join("apps/notes")), Access::Hidden);
}

#[test]
fn a_linked_virtualenv_is_granted_once_it_is_seen_to_be_one() {
    let (_folder, host) = host();
    let environment = host.home.as_ref().unwrap().join("environment");
    ["bin/python", "lib/x", "pip.conf"].iter().for_each(|name| put(&environment.join(name), ""));
    symlink(&environment, host.cwd.join(".venv")).unwrap();
    assert_eq!(access(&view(&host, Policy::default()), &environment.join("lib/x")), Access::Hidden);
    put(&environment.join("pyvenv.cfg"), "");
    let view = view(&host, Policy::default());
    assert_eq!(access(&view, &environment.join("lib/x")), Access::ReadOnly);
    assert_eq!(access(&view, &environment.join("pip.conf")), Access::Hidden);
}

#[test]
fn the_usual_key_stays_hidden_when_the_state_folder_is_moved() {
    let (_folder, mut host) = host();
    let (home, key) = (host.home.clone().unwrap(), host.state.join("key"));
    put(&key, "");
    host.state = home.join("moved");
    assert_eq!(access(&view(&host, Policy { ro: vec![home], ..Policy::default() }), &key), Access::Hidden);
}

#[test]
fn the_job_gets_the_git_settings_that_shape_a_commit_and_no_token() {
    let (_folder, host) = host();
    let file = host.home.as_ref().unwrap().join(".gitconfig");
    put(
        &file,
        "[filter \"lfs\"]\nclean = git-lfs clean\n[safe]\ndirectory = /a\n[http]\nextraHeader = token\n",
    );
    let copy = String::from_utf8(view(&host, Policy::default()).files[&file].clone()).unwrap();
    assert_eq!(copy, "[filter.lfs]\n\tclean = \"git-lfs clean\"\n[safe]\n\tdirectory = *\n");
}
