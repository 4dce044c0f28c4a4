mod judging;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::Class::{self, *};
use super::classes::plain_name;
use super::launchers::{Launches, launches};
use super::{Gate, Policy};

fn words(line: &str) -> Vec<OsString> {
    line.split(' ').map(OsString::from).collect()
}

fn class(line: &str) -> Option<Class> {
    let words = words(line);
    Class::of(&plain_name(&words[0]), &words[1..])
}

#[test]
fn a_class_holds_however_the_command_is_spelled() {
    #[rustfmt::skip]
    let cases: [(Option<Class>, &[&str]); 6] = [
        (Some(ShellLauncher), &["sh", "/bin/bash -c x", "zsh-5.9", "ksh93", "bash-static"]),
        (Some(NetworkCommand), &["curl", "nc.openbsd", "rsync a b"]),
        (Some(DestructiveCommand), &["rm x", "/sbin/reboot"]),
        (Some(PackageMutation), &[
            "npm pub", "npm uninst x", "npm installTest", "npm ic", "npm --offline true install", "npm -p x install",
            "npm i", "npm --prefix x install", "npm-cli.js ci", "yarn", "yarn global add x", "yarn workspace a add x",
            "yarn --cwd app", "pip3.12 -q install x", "python3 -m pip install x", "python3 -Impip uninstall x",
            "python -X dev -m pip --isolated install x", "python3 /usr/bin/pip install x", "cargo +nightly publish",
        ]),
        (Some(GitMutation), &[
            "git push", "git -C a -c b=c --git-dir=d reset", "git --no-pager -p checkout", "git-push", "git -c Alias.x=push x",
        ]),
        (None, &[
            "git -p log reset", "git --no-optional-locks -P diff clean", "npm c get i", "npm init", "yarn clean",
            "git log --grep push", "git -C a log reset", "git commit -m merge", "git --no-pager show checkout", "sha256sum",
            "npm run install", "cargo test add", "cargo r", "yarn --version", "yarn test", "yarn --cwd app test", "pip list",
            "python3 install.py", "python3 -m pytest install", "ssh-keygen", "run.sh",
        ]),
    ];
    for (expected, lines) in cases {
        lines.iter().for_each(|line| assert_eq!(class(line), expected, "{line}"));
    }
}

#[test]
fn no_options_before_a_subcommand_hide_it() {
    const OPTIONS: [&str; 7] =
        ["-C dir", "-C log", "-c a=b", "--git-dir=x", "--no-pager", "--bare", "--namespace -p"];
    for choice in 0..OPTIONS.len().pow(4) {
        let chosen: Vec<_> =
            (0..4).map(|place| OPTIONS[choice / OPTIONS.len().pow(place) % OPTIONS.len()]).collect();
        let line = format!("git {} push", chosen.join(" "));
        assert_eq!(class(&line), Some(GitMutation), "{line}");
    }
}

#[test]
fn an_option_takes_a_value_only_where_it_can() {
    for line in [
        "npm --prefix=a run install",
        "cargo --offline run add",
        "yarn -s test",
        "python3 -mpytest install",
        "python3 ampip install",
    ] {
        assert_eq!(class(line), None, "{line}");
    }
    for line in
        ["yarn -s", "npm --json false install", "npm --offline true i", "python3 -m pip.__main__ install"]
    {
        assert_eq!(class(line), Some(PackageMutation), "{line}");
    }
}

#[test]
fn an_option_that_is_not_utf8_hides_no_subcommand() {
    let option = OsString::from_vec(b"--namespace=\xff".into());
    assert_eq!(Class::of("git", &[option, "push".into()]), Some(GitMutation));
}

#[test]
fn a_launcher_is_followed_only_in_its_plain_form() {
    let started = |line| {
        let words = words(line);
        match launches(&plain_name(&words[0]), &words[1..]) {
            Launches::Nothing => "nothing".into(),
            Launches::Command(argv) | Launches::Applet(argv) => argv[0].clone(),
            Launches::Anything => "anything".into(),
        }
    };
    for line in ["env x -l", "env A=1 B=2 x", "timeout 5 x", "nice x", "busybox x -l"] {
        assert_eq!(started(line), "x", "{line}");
    }
    for line in ["env", "env A=1", "find . -name a", "xargs --version", "ls x", "ld x.o"] {
        assert_eq!(started(line), "nothing", "{line}");
    }
    #[rustfmt::skip]
    let opaque = [
        "env -i x", "env -Sx", "env PATH=. x", "env LD_PRELOAD=a x", "env A=1 - x", "timeout -k 1 5 x", "xargs",
        "find . -exec x ;", "ld-linux-x86-64.so.2 x", "ld.so x", "linux64 x",
    ];
    opaque.iter().for_each(|line| assert_eq!(started(line), "anything", "{line}"));
}

#[test]
fn an_allowlist_closes_the_classes_that_the_policy_does_not_open() {
    let closed = |text| Gate::of_operator(&toml::from_str::<Policy>(text).unwrap()).map(|gate| gate.closed);
    assert_eq!(closed("timeout = 1"), None);
    assert_eq!(closed("allow-git-mutation = false"), Some(vec![GitMutation]));
    assert_eq!(closed("allow-executable = []\nallow-shell-launcher = true"), Some(Class::ALL[1..].to_vec()));
}
