//! Decides which command may start. What it does after that is the boundary's to contain.
//!
//! The gate judges the file that will run, and rewrites the plan so that no job can put another in
//! its place: links are resolved, a script is handed to the interpreter that was judged, and a
//! program in a writable folder is pinned by its hash.

mod call;
mod classes;
mod launchers;
mod operator;
mod program;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use self::call::{Call, OptIns};
pub use self::classes::Class;
use self::launchers::Launches;
pub use self::operator::Operator;
pub use self::program::Contents;
use self::program::{Finder, Program};
use crate::{Error, Host, Plan, Policy, lookups};

/// Of launchers and interpreters, each starting the next.
const MAX_DEPTH: usize = 8;
/// Of a launcher's arguments, in search of a command. Its own options come nowhere near.
const MAX_SCANNED_WORDS: usize = 64;

/// What one party allows. Part of the receipt format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub of: Party,
    /// `None` allows any.
    pub executables: Option<Vec<String>>,
    pub closed: Vec<Class>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Party {
    Operator,
    Call,
}

#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error(
        "running code is switched off. The operator must set TRUTH_HARNESS_ALLOW_CODE_RUN=1 in the server's environment and restart it; no argument can"
    )]
    SwitchedOff,
    #[error("{name:?} ({file:?}) is not an allowed executable. {}", of.fix_for_executable(entry, allowed))]
    Unlisted { name: PathBuf, file: PathBuf, entry: PathBuf, allowed: Vec<String>, of: Party },
    #[error("{name:?} {}", of.refusal_of(*class, why))]
    Closed { name: PathBuf, class: Class, why: String, of: Party },
    #[error(
        "{0:?} is a supplied file, which the gate cannot judge. Name its interpreter as the command, and the file as an argument"
    )]
    Supplied(PathBuf),
    #[error(
        "the operator allows only certain executables, on a workspace that is read-only, and a supplied file could change what they run. Leave out `files`, and pass text in `stdin` or `args`"
    )]
    FixedWorkspace,
    #[error("the gate cannot read {0:?} to judge it: {1}. Make it readable")]
    Unreadable(PathBuf, std::io::Error),
    #[error(
        "the command goes through more than {MAX_DEPTH} launchers and interpreters. Run the last one directly"
    )]
    TooDeep,
    #[error("{field} {path:?} is not inside the workspace {workspace:?}. Use a path within it")]
    Outside { field: &'static str, path: PathBuf, workspace: PathBuf },
    #[error("{field} {path:?} is not a folder. Name one that exists")]
    NotAFolder { field: &'static str, path: PathBuf },
    #[error("the purpose is empty. Say in a few words why the code is run")]
    NoPurpose,
}

impl Party {
    fn fix_for_executable(self, entry: &Path, allowed: &[String]) -> String {
        match self {
            Self::Call => {
                format!("Add {entry:?} to policy.allowedExecutables, or pass it with --allow-executable")
            }
            Self::Operator => format!(
                "The operator's policy allows only {allowed:?}. Use one of those, or ask for {entry:?} in its `allow-executable`"
            ),
        }
    }

    fn refusal_of(self, class: Class, why: &str) -> String {
        let [flag, field, what] = class.words();
        match self {
            Self::Call => format!("{what}{why}. Set policy.{field} to true, or pass --{flag}"),
            Self::Operator => format!(
                "{what}{why}. The operator's policy forbids that. Use another command, or ask for `{flag} = true` in it"
            ),
        }
    }
}

impl Gate {
    /// `None` when the policy has none of the gate's keys.
    fn of_operator(policy: &Policy) -> Option<Self> {
        let by_default = policy.allow_executable.is_none();
        let closed: Vec<_> =
            Class::ALL.into_iter().filter(|class| !class.in_policy(policy).unwrap_or(by_default)).collect();
        (!by_default || !closed.is_empty()).then(|| Self {
            of: Party::Operator,
            executables: policy.allow_executable.clone(),
            closed,
        })
    }
}

/// The plan, if its command passes every gate of the policy.
pub(crate) fn admit(mut plan: Plan, policy: &Policy, host: &Host) -> Result<Plan, Error> {
    plan.gates = Gate::of_operator(policy).into_iter().chain(policy.call_gate.clone()).collect();
    if plan.gates.is_empty() {
        return Ok(plan);
    }
    let judge = Judge {
        gates: &plan.gates,
        finder: Finder::new(&plan.view, &plan.environment),
        top: plan.view.workspace.as_ref().unwrap_or(&host.cwd),
    };
    let launch = lookups::checked(|| judge.command(&plan.command.argv, true, 0))?;
    (plan.command.program, plan.command.argv, plan.command.pinned) = launch;
    Ok(plan)
}

struct Judge<'a> {
    gates: &'a [Gate],
    finder: Finder<'a>,
    /// Where the relative paths of an allowlist start.
    top: &'a Path,
}

/// The program, its arguments and the hash that it must have, so that what runs is what was judged.
type Launch = (PathBuf, Vec<OsString>, Option<[u8; 32]>);

impl Judge<'_> {
    /// An allowed script's interpreter need not be listed, but its class counts.
    fn command(&self, argv: &[OsString], must_be_listed: bool, depth: usize) -> Result<Launch, Error> {
        let (name, args) = argv.split_first().ok_or(Error::NoCommand)?;
        if depth > MAX_DEPTH {
            return Err(Denial::TooDeep.into());
        }
        let program = self.finder.find(Path::new(name))?;
        if must_be_listed {
            self.gates.iter().try_for_each(|gate| self.check_listed(gate, &program))?;
        }
        let contents = self.finder.contents(&program)?;
        let names = self.finder.names(&program, contents.as_ref());
        for known_as in &names {
            let why = (!Path::new(name).ends_with(known_as)).then(|| format!(": it is {known_as}"));
            self.check_class(Class::of(known_as, args), name, &why.unwrap_or_default())?;
        }
        for known_as in names {
            match launchers::launches(&known_as, args) {
                Launches::Nothing => {}
                Launches::Applet(applet) => self.applet(name, applet, must_be_listed)?,
                // `env CMD` adds nothing, so the command that was judged can start in its place.
                Launches::Command(inner)
                    if known_as == "env" && inner.len() == args.len() && program.is_fixed =>
                {
                    return self.command(inner, must_be_listed, depth + 1);
                }
                Launches::Command(inner) => {
                    self.command(inner, must_be_listed, depth + 1)?;
                    if !self.finder.is_always_the_same(Path::new(&inner[0])) {
                        self.anything(name, args)?;
                    }
                }
                Launches::Anything => self.anything(name, args)?,
            }
        }

        let Some(contents) = contents.filter(|_| program.is_writable) else {
            return Ok((if program.is_fixed { program.path } else { program.file }, argv.to_vec(), None));
        };
        let Some(interpreter) = contents.interpreter() else {
            return Ok((program.file, argv.to_vec(), Some(contents.sha256)));
        };
        // The leading `./` keeps a name such as `-c` from being taken for an option.
        let is_option = program.path.as_os_str().as_encoded_bytes().starts_with(b"-");
        let script = if is_option { Path::new(".").join(program.path) } else { program.path };
        self.command(&[&interpreter, &[script.into()][..], args].concat(), false, depth + 1)
    }

    fn check_listed(&self, gate: &Gate, program: &Program) -> Result<(), Denial> {
        let Some(allowed) = &gate.executables else { return Ok(()) };
        // The operator's paths must not move with a working folder that the call chose.
        let own_folder = (gate.of == Party::Call).then(|| self.finder.working_directory());
        let starts: Vec<_> = [self.top].into_iter().chain(own_folder).collect();
        if allowed.iter().any(|entry| self.finder.is_named_by(Path::new(entry), &starts, program)) {
            return Ok(());
        }
        Err(Denial::Unlisted {
            name: program.name.clone(),
            file: program.file.clone(),
            entry: self.finder.entry_for(program, self.top),
            allowed: allowed.clone(),
            of: gate.of,
        })
    }

    fn check_class(&self, class: Option<Class>, name: &OsString, why: &str) -> Result<(), Denial> {
        let Some(class) = class else { return Ok(()) };
        let Some(gate) = self.gates.iter().find(|gate| gate.closed.contains(&class)) else { return Ok(()) };
        Err(Denial::Closed { name: name.into(), class, why: why.to_owned(), of: gate.of })
    }

    /// `busybox NAME ...` is NAME, whatever `PATH` has under that name.
    fn applet(&self, name: &OsString, argv: &[OsString], must_be_listed: bool) -> Result<(), Denial> {
        let applet = classes::plain_name(&argv[0]);
        self.check_class(Class::of(&applet, &argv[1..]), name, &format!(": it runs {applet}"))?;
        let lacks_it =
            |gate: &Gate| gate.executables.as_ref().is_some_and(|allowed| !allowed.contains(&applet));
        if (must_be_listed && self.gates.iter().any(lacks_it))
            || launchers::launches(&applet, &argv[1..]) != Launches::Nothing
        {
            self.anything(name, argv)?;
        }
        Ok(())
    }

    /// A launcher whose command the gate cannot be sure of is as good as a shell.
    fn anything(&self, name: &OsString, args: &[OsString]) -> Result<(), Denial> {
        let line = args.join(" ".as_ref());
        let words: Vec<_> = line.to_string_lossy().split_whitespace().map(OsString::from).collect();
        for (index, word) in words.iter().enumerate().take(MAX_SCANNED_WORDS) {
            let inner = classes::plain_name(word);
            self.check_class(Class::of(&inner, &words[index + 1..]), name, &format!(": it may run {inner}"))?;
        }
        self.check_class(Some(Class::ShellLauncher), name, ": with these arguments it can start any program")
    }
}

#[cfg(test)]
mod tests;
