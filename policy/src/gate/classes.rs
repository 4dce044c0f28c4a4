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
    "install", "i", "in", "ins", "inst", "insta", "instal", "isnt", "isnta", "isntal", "isntall", "ci", "clean-install",
    "install-test", "it", "install-ci-test", "cit", "add", "a",
    "remove", "rm", "r", "uninstall", "un", "uni", "unlink",
    "update", "up", "upgrade", "udpate", "publish", "unpublish",
];
/// `cargo r` is `cargo run`.
const CARGO_VERBS: &[&str] = &["install", "uninstall", "add", "remove", "rm", "update", "publish"];
const GIT_VERBS: &[&str] =
    &["push", "pull", "fetch", "clone", "reset", "clean", "checkout", "switch", "merge", "rebase"];

/// Options that are known to take no value, so the word after one is the subcommand.
const PLAIN_OPTIONS: &[&str] = &["--no-pager", "--offline", "--locked", "--frozen", "--quiet", "--silent"];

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
    let stem = name.strip_suffix("-cli.js").unwrap_or(&name);
    let stem = match stem.split_once('.') {
        Some(("nc", _)) => "nc",
        _ => [".js", ".cjs", "-static", ".static"]
            .iter()
            .find_map(|ending| stem.strip_suffix(ending))
            .unwrap_or(stem),
    };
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
        let words = || args.iter().map(|arg| arg.to_str().unwrap_or_default());
        match name {
            _ if SHELLS.contains(&name) => Some(Self::ShellLauncher),
            _ if NETWORK.contains(&name) => Some(Self::NetworkCommand),
            _ if DESTRUCTIVE.contains(&name) => Some(Self::DestructiveCommand),
            "cargo" => has_subcommand(words(), CARGO_VERBS).then_some(Self::PackageMutation),
            "yarn" | "yarnpkg" if is_bare_yarn(words()) => Some(Self::PackageMutation),
            _ if PACKAGE_MANAGERS.contains(&name) => {
                has_subcommand(words(), PACKAGE_VERBS).then_some(Self::PackageMutation)
            }
            _ if PYTHONS.contains(&name) => Self::of("pip", pip_arguments(args)?),
            "git" => (has_subcommand(words(), GIT_VERBS) || words().any(defines_alias))
                .then_some(Self::GitMutation),
            _ => name.strip_prefix("git-").filter(|verb| GIT_VERBS.contains(verb)).map(|_| Self::GitMutation),
        }
    }

    /// Its flag and policy key, and its field in a tool call.
    pub(super) fn opt_in(self) -> (&'static str, &'static str) {
        match self {
            Self::ShellLauncher => ("allow-shell-launcher", "allowShellLauncher"),
            Self::NetworkCommand => ("allow-network-command", "allowNetworkCommand"),
            Self::DestructiveCommand => ("allow-destructive-command", "allowDestructiveCommand"),
            Self::PackageMutation => ("allow-package-mutation", "allowPackageMutation"),
            Self::GitMutation => ("allow-git-mutation", "allowGitMutation"),
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::ShellLauncher => "is a shell launcher",
            Self::NetworkCommand => "is a network command",
            Self::DestructiveCommand => "is a destructive command",
            Self::PackageMutation => "would change packages",
            Self::GitMutation => "would change the git repository",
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

/// The word after an option may be its value or the subcommand, so it is tried as both.
fn has_subcommand<'a>(words: impl Iterator<Item = &'a str>, verbs: &[&str]) -> bool {
    let mut may_be_value = false;
    for word in words {
        if verbs.contains(&word) {
            return true;
        }
        match word {
            // Yarn's, which come before a subcommand. The second takes a name.
            "global" | "workspace" => may_be_value = word == "workspace",
            _ if word.starts_with(['-', '+']) => {
                may_be_value = word.starts_with('-') && !word.contains('=') && !PLAIN_OPTIONS.contains(&word);
            }
            _ if may_be_value => may_be_value = false,
            _ => return false,
        }
    }
    false
}

/// With no subcommand, Yarn installs.
fn is_bare_yarn<'a>(mut words: impl Iterator<Item = &'a str>) -> bool {
    while let Some(word) = words.next() {
        match word {
            "--cwd" | "--registry" | "--modules-folder" | "--cache-folder" => drop(words.next()),
            _ if !word.starts_with('-') || matches!(word, "-v" | "--version" | "-h" | "--help") => {
                return false;
            }
            _ => {}
        }
    }
    true
}

/// `git -c alias.x=push x`
fn defines_alias(word: &str) -> bool {
    let setting = word.strip_prefix("--config-env=").unwrap_or(word).to_lowercase();
    setting.starts_with("alias.") && setting.contains('=')
}

/// What follows `-m pip`, however it is spelled, or pip's own script.
fn pip_arguments(args: &[OsString]) -> Option<&[OsString]> {
    let is_pip = |word: &OsString| {
        let word = word.to_string_lossy();
        let module = word
            .strip_prefix('-')
            .and_then(|options| options.split_once('m'))
            .map_or(&*word, |(_, module)| module);
        plain_name(module) == "pip" || module.starts_with("pip.__main__")
    };
    args.iter().position(is_pip).map(|index| &args[index + 1..])
}
