//! `th manual` and `th completions`: documents made from the command line's own definition.

use std::fs;
use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;
use th_evidence::Error;

use crate::present::{Answer, print};

const INTRODUCTION: &str = "# Command reference

This page is the output of `th manual`.

`th run` exits with the job's code, 128+N for a signal, 124 for a timeout, 125 when `th` refused or
failed, and 126 and 127 as a shell does. Every other command exits with 0 on success, 1 on a negative
result and 2 on bad usage or input.";

#[derive(clap::Args)]
pub struct Args {
    /// Write man pages to this folder instead
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub fn run(args: Args, th: Command) -> Answer {
    let mut th = th.disable_help_subcommand(true);
    th.build();
    let Some(folder) = args.man else {
        return print(format_args!("{INTRODUCTION}{}", sections(&mut th)));
    };
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(th, &folder))
        .map(|()| true)
        .map_err(|source| Error::Io { action: "write man pages to", path: folder, source })
}

fn sections(command: &mut Command) -> String {
    let name = command.get_bin_name().unwrap_or(command.get_name()).to_owned();
    let help = command.render_help().to_string();
    let help: Vec<_> = help.lines().map(str::trim_end).collect();
    let below: String =
        command.get_subcommands_mut().filter(|below| !below.is_hide_set()).map(sections).collect();
    format!("\n\n## {name}\n\n```text\n{}\n```{below}", help.join("\n"))
}

pub fn completions(shell: Shell, mut th: Command) -> Answer {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut th, "th", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
