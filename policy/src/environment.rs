//! Which variables the job gets.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::{Environment, Error, Host, Request, Site, View, toolchains};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Passed through by default, with the toolchain locators. Whole names only: a prefix such as
/// `CARGO_*` or `LC_*` would let a token in.
#[rustfmt::skip]
pub const PASSED: &[&str] = &[
    "PATH", "SHELL", "TZ", "CI",
    // The terminal and colour.
    "TERM", "COLORTERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "CARGO_TERM_COLOR",
    // The locale.
    "LANG", "LANGUAGE", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT",
    "LC_MESSAGES", "LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME", "LOCALE_ARCHIVE",
    // Which toolchain.
    "RUSTUP_TOOLCHAIN", "RUSTUP_AUTO_INSTALL", "PYENV_VERSION", "RBENV_VERSION", "ELAN_TOOLCHAIN", "CONDA_DEFAULT_ENV",
    "NVM_BIN", "GOPATH", "GOTOOLCHAIN", "UV_PYTHON",
    // Build settings.
    "SOURCE_DATE_EPOCH", "CC", "CXX", "AR", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PKG_CONFIG_PATH",
    "CPATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR",
    "RUSTFLAGS", "RUSTDOCFLAGS", "RUST_BACKTRACE", "RUST_LOG", "RUST_MIN_STACK", "RUST_TEST_THREADS",
    "CARGO_BUILD_JOBS", "CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "CARGO_NET_OFFLINE", "CARGO_TARGET_DIR",
    "PYTHONPATH", "PYTHONHASHSEED", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONIOENCODING", "PYTHONUTF8",
    "PYTHONWARNINGS", "UV_OFFLINE", "NODE_ENV", "NODE_OPTIONS", "NODE_PATH", "GOFLAGS", "GOOS", "GOARCH",
    "CGO_ENABLED", "CLASSPATH", "ASAN_OPTIONS", "UBSAN_OPTIONS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
    "OPENBLAS_CORETYPE", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
];

/// No prefix passes these: with the key a job could sign any receipt.
const NEVER_PASSED: &[&str] = &["TH_SIGNING_KEY", "TH_WEB_TOKEN"];

pub fn resolve(request: &Request, view: &View, host: &Host) -> Result<Environment, Error> {
    let mut environment = Environment::default();
    let Environment { variables, named, dropped } = &mut environment;
    variables.insert("PATH".into(), DEFAULT_PATH.into());
    if request.site == Site::Bare {
        variables.insert("LANG".into(), "C.UTF-8".into());
    } else {
        let passed = PASSED.iter().copied().chain(toolchains::locators());
        variables
            .extend(passed.filter_map(|name| host.variables.get_key_value(OsStr::new(name))).map(cloned));
    }
    variables.insert("HOME".into(), view.user.home.clone().into());
    variables.insert("USER".into(), view.user.name.clone().into());
    variables.insert("LOGNAME".into(), view.user.name.clone().into());
    variables.insert("PWD".into(), view.working_directory.clone().into());

    for (index, setting) in request.policy.env.iter().enumerate() {
        // An error gives the position alone, since the text may be a secret.
        let chosen = choose(setting, host).ok_or(Error::Variable(index + 1))?;
        named.extend(chosen.iter().map(|(name, _)| name.clone()));
        variables.extend(chosen);
    }
    named.sort();
    named.dedup();
    if request.site != Site::Bare {
        dropped.extend(host.variables.keys().filter(|name| !variables.contains_key(*name)).cloned());
    }
    Ok(environment)
}

fn cloned((name, value): (&OsString, &OsString)) -> (OsString, OsString) {
    (name.clone(), value.clone())
}

fn choose(setting: &str, host: &Host) -> Option<Vec<(OsString, OsString)>> {
    let is_name = |name: &str| {
        !name.is_empty() && !name.contains(|c: char| c == '*' || c.is_whitespace() || c.is_control())
    };
    if let Some((name, value)) = setting.split_once('=') {
        return is_name(name).then(|| vec![(name.into(), value.into())]);
    }
    let Some(prefix) = setting.strip_suffix('*') else {
        let named = host.variables.get_key_value(OsStr::new(setting));
        return is_name(setting).then(|| named.into_iter().map(cloned).collect());
    };
    let wanted = |name: &OsString| {
        name.as_bytes().starts_with(prefix.as_bytes()) && !NEVER_PASSED.iter().any(|never| name == never)
    };
    is_name(prefix).then(|| host.variables.iter().filter(|(name, _)| wanted(name)).map(cloned).collect())
}
