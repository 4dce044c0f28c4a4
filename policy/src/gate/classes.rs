//! The five classes of command that need an opt-in of their own.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    ShellLauncher,
    NetworkCommand,
    DestructiveCommand,
    PackageMutation,
    GitMutation,
}

const SHELLS: &[&str] =
    &["sh", "bash", "dash", "zsh", "fish", "pwsh", "ash", "hush", "ksh", "mksh", "csh", "tcsh", "rbash"];
const NETWORK: &[&str] =
    &["curl", "wget", "ssh", "scp", "sftp", "ftp", "telnet", "nc", "ncat", "netcat", "rsync"];
const DESTRUCTIVE: &[&str] = &["rm", "rmdir", "shutdown", "reboot"];
const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "yarnpkg", "bun", "pip", "cargo"];
const PYTHONS: &[&str] = &["python", "pypy"];

/// With the other spellings that the managers take.
#[rustfmt::skip]
const PACKAGE_VERBS: &[&str] = &[
    "install", "i", "isntall", "ci", "ic", "clean-install", "install-test", "it", "cit", "sit", "add", "a",
    "remove", "rm", "r", "uninstall", "un", "uni", "unlink", "update", "up", "upgrade", "udpate", "publish", "unpublish",
];
/// `cargo r` is `cargo run`.
const CARGO_VERBS: &[&str] = &["install", "uninstall", "add", "remove", "rm", "update", "publish"];
const GIT_VERBS: &[&str] =
    &["push", "pull", "fetch", "clone", "reset", "clean", "checkout", "switch", "merge", "rebase"];

/// Options that are known to take no value, so the word after one is the subcommand.
const PLAIN_OPTIONS: &[&str] = &["--offline", "--locked", "--frozen", "--quiet", "--silent"];
#[rustfmt::skip]
const PLAIN_GIT_OPTIONS: &[&str] = &[
    "-p", "--paginate", "-P", "--no-pager", "--bare", "--no-replace-objects", "--no-lazy-fetch", "--no-optional-locks",
    "--no-advice", "--literal-pathspecs", "--glob-pathspecs", "--noglob-pathspecs", "--icase-pathspecs",
];

/// Every name that has a class for some arguments.
pub fn names() -> impl Iterator<Item = &'static str> {
    [SHELLS, NETWORK, DESTRUCTIVE, PACKAGE_MANAGERS, &["pip3", "python", "python3", "git"]]
        .into_iter()
        .flatten()
        .copied()
}

/// A program's name without its folder, version or flavour: `pip3.12` is `pip`, and `nc.openbsd` is `nc`.
pub fn plain_name(path: impl AsRef<OsStr>) -> String {
    let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
    let endings = ["-cli.js", ".js", ".cjs", "-static", ".static"];
    let stem = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    let stem = if stem.starts_with("nc.") { "nc" } else { stem };
    stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-').to_owned()
}

impl Class {
    pub const ALL: [Self; 5] = [
        Self::ShellLauncher,
        Self::NetworkCommand,
        Self::DestructiveCommand,
        Self::PackageMutation,
        Self::GitMutation,
    ];

    /// The class of a program, by its [`plain_name`], with these arguments.
    pub(super) fn of(name: &str, args: &[OsString]) -> Option<Self> {
        let (class, is_of_it) = match name {
            _ if SHELLS.contains(&name) => (Self::ShellLauncher, true),
            _ if NETWORK.contains(&name) => (Self::NetworkCommand, true),
            _ if DESTRUCTIVE.contains(&name) => (Self::DestructiveCommand, true),
            _ if PACKAGE_MANAGERS.contains(&name) => (Self::PackageMutation, changes_packages(name, args)),
            _ if PYTHONS.contains(&name) => return Self::of("pip", pip_arguments(args)?),
            "git" => (Self::GitMutation, changes_repository(args)),
            _ => (Self::GitMutation, GIT_VERBS.contains(&name.strip_prefix("git-")?)),
        };
        is_of_it.then_some(class)
    }

    /// Its flag and policy key, its field in a tool call, and what a refusal says of it.
    pub(super) fn words(self) -> [&'static str; 3] {
        match self {
            Self::ShellLauncher => ["allow-shell-launcher", "allowShellLauncher", "is a shell launcher"],
            Self::NetworkCommand => ["allow-network-command", "allowNetworkCommand", "is a network command"],
            Self::DestructiveCommand => {
                ["allow-destructive-command", "allowDestructiveCommand", "is a destructive command"]
            }
            Self::PackageMutation => {
                ["allow-package-mutation", "allowPackageMutation", "would change packages"]
            }
            Self::GitMutation => {
                ["allow-git-mutation", "allowGitMutation", "would change the git repository"]
            }
        }
    }

    pub(super) fn in_policy(self, policy: &Policy) -> Option<bool> {
        match self {
            Self::ShellLauncher => policy.allow_shell_launcher,
            Self::NetworkCommand => policy.allow_network_command,
            Self::DestructiveCommand => policy.allow_destructive_command,
            Self::PackageMutation => policy.allow_package_mutation,
            Self::GitMutation => policy.allow_git_mutation,
        }
    }
}

fn changes_packages(manager: &str, args: &[OsString]) -> bool {
    let is_verb = |word: &str| match manager {
        "cargo" => CARGO_VERBS.contains(&word),
        // It takes any start of a verb, and `installTest` for `install-test`.
        "npm" => {
            let start = word.split(|c: char| !c.is_ascii_lowercase()).next().filter(|start| start.len() > 1);
            PACKAGE_VERBS
                .iter()
                .any(|verb| *verb == word || start.is_some_and(|start| verb.starts_with(start)))
        }
        _ => PACKAGE_VERBS.contains(&word),
    };
    has_subcommand(args, PLAIN_OPTIONS, is_verb) || (manager.starts_with("yarn") && is_bare_yarn(args))
}

fn changes_repository(args: &[OsString]) -> bool {
    // `git -c alias.x=push x`
    let defines_alias = |word: &OsString| {
        let word = word.to_string_lossy().to_lowercase();
        word.trim_start_matches("--config-env=").strip_prefix("alias.").is_some_and(|rest| rest.contains('='))
    };
    has_subcommand(args, PLAIN_GIT_OPTIONS, |word| GIT_VERBS.contains(&word))
        || args.iter().any(defines_alias)
}

/// The word after an option may be its value or the subcommand, so it is tried as both.
fn has_subcommand(args: &[OsString], plain_options: &[&str], is_verb: impl Fn(&str) -> bool) -> bool {
    let mut may_be_value = false;
    for word in args {
        may_be_value = match &*word.to_string_lossy() {
            word if is_verb(word) => return true,
            word if word.starts_with('-') => !word.contains('=') && !plain_options.contains(&word),
            // Yarn's `workspace NAME` and `global`, npm's value for any switch, and cargo's `+toolchain`.
            "workspace" => true,
            word if may_be_value || matches!(word, "global" | "true" | "false") || word.starts_with('+') => {
                false
            }
            _ => return false,
        };
    }
    false
}

/// With no subcommand, Yarn installs.
fn is_bare_yarn(args: &[OsString]) -> bool {
    let mut words = args.iter();
    while let Some(word) = words.next() {
        match &*word.to_string_lossy() {
            "--cwd" | "--registry" | "--modules-folder" | "--cache-folder" => drop(words.next()),
            "-v" | "--version" | "-h" | "--help" => return false,
            word if word.starts_with('-') => {}
            _ => return false,
        }
    }
    true
}

/// What follows `-m pip`, however it is spelled, or pip's own script.
fn pip_arguments(args: &[OsString]) -> Option<&[OsString]> {
    let is_pip = |word: &OsString| {
        let word = word.to_string_lossy();
        let module = word.split_once('m').filter(|_| word.starts_with('-')).map_or(&*word, |(_, rest)| rest);
        plain_name(module) == "pip" || module.starts_with("pip.__main__")
    };
    args.iter().position(is_pip).map(|index| &args[index + 1..])
}
