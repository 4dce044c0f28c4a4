//! Programs whose job is to start another.

use std::ffi::OsString;

/// One file that is many programs, chosen by the name that it is started under or by its first argument.
pub const MULTI_CALL: &[&str] = &["busybox", "toybox"];

/// These take a command, the last two after one word of their own. An option makes them unpredictable.
const WRAPPERS: &[&str] = &["nice", "nohup", "setsid", "time", "timeout", "taskset"];

/// These read the command from somewhere, rewrite it, or hand it to a shell.
#[rustfmt::skip]
const OPAQUE: &[&str] = &[
    "xargs", "parallel", "watch", "script", "flock", "stdbuf", "ionice", "chrt", "prlimit", "setarch", "linux", "choom",
    "chroot", "unshare", "nsenter", "setpriv", "capsh", "runcon", "su", "sudo", "doas", "runuser", "sg", "fakeroot",
    "strace", "ltrace", "run-parts", "start-stop-daemon", "logsave", "coreutils", "ld.so",
];

const FIND_ACTIONS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];

#[derive(Debug, PartialEq)]
pub enum Launches<'a> {
    Nothing,
    /// This command, looked for on `PATH`. It is never empty.
    Command(&'a [OsString]),
    /// This part of itself. It is never empty.
    Applet(&'a [OsString]),
    Anything,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    [MULTI_CALL, OPAQUE, WRAPPERS, &["env", "find"]].into_iter().flatten().copied()
}

/// What a program, by its plain name, starts with these arguments.
pub fn launches<'a>(name: &str, args: &'a [OsString]) -> Launches<'a> {
    let starts = |word: &OsString, prefix: &str| word.as_encoded_bytes().starts_with(prefix.as_bytes());
    let after = |own: usize| match args.split_at(own.min(args.len())) {
        _ if args.iter().take(own + 1).any(|word| starts(word, "-")) => Launches::Anything,
        (_, []) => Launches::Nothing,
        (_, command) => Launches::Command(command),
    };
    if matches!(args, [only] if only == "--version" || only == "--help") {
        return Launches::Nothing;
    }
    match name {
        "env" => {
            let settings = args.iter().take_while(|word| word.as_encoded_bytes().contains(&b'=')).count();
            let picks_the_file = |word| starts(word, "PATH=") || starts(word, "LD_");
            if args[..settings].iter().any(picks_the_file) { Launches::Anything } else { after(settings) }
        }
        "find" if FIND_ACTIONS.iter().any(|action| args.contains(&action.into())) => Launches::Anything,
        _ if MULTI_CALL.contains(&name) => match after(0) {
            Launches::Command(applet) => Launches::Applet(applet),
            other => other,
        },
        _ if OPAQUE.contains(&name) || name.starts_with("ld-") => Launches::Anything,
        "timeout" | "taskset" => after(1),
        _ if WRAPPERS.contains(&name) => after(0),
        _ => Launches::Nothing,
    }
}
