//! How the commands that report print their answer and exit: 0 for yes, 1 for no, 2 for bad input.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use th_evidence::{Error, text};

/// Whether the result is positive.
pub type Answer = Result<bool, Error>;

pub fn exit_code(answer: Answer) -> ExitCode {
    ExitCode::from(match answer {
        Ok(positive) => u8::from(!positive),
        Err(error) => {
            warn(&error);
            if matches!(error, Error::Missing(_)) { 1 } else { 2 }
        }
    })
}

pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "th: {}", text::terminal_lines(&message.to_string()));
}

/// Prints lines that are already escaped. False once the reader has gone, as `head` does.
pub fn print(lines: impl Display) -> Answer {
    match io::stdout().write_all(format!("{lines}\n").as_bytes()) {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Io { action: "write to", path: "stdout".into(), source })
        }
        written => Ok(written.is_ok()),
    }
}

pub fn print_json(value: &impl Serialize) -> Answer {
    print(text::json(value))
}

/// Text for a person. Every piece is escaped as it is added.
#[derive(Default)]
pub struct Page(Vec<String>);

impl Page {
    pub fn line(&mut self, line: impl Display) {
        self.0.push(text::terminal(&line.to_string()));
    }

    pub fn heading(&mut self, heading: impl Display) {
        self.0.push(String::new());
        self.line(heading);
    }

    pub fn row(&mut self, label: &str, value: impl Display) {
        self.line(format_args!("{label:<11} {value}"));
    }

    /// Indented, so that none of its lines can pass for one of ours.
    pub fn quote(&mut self, lines: &str) {
        self.0.extend(text::terminal_lines(lines).lines().map(|line| format!("  | {line}")));
    }

    pub fn print(self) -> Answer {
        print(self.0.join("\n"))
    }
}

/// The name that a unit variant has in JSON.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or("-").to_owned()
}

/// A bar on stderr, when that is a terminal and there is enough to read.
pub fn bytes_progress(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("verifying {wide_bar} {bytes}/{total_bytes}, {eta} left");
    match style.ok().filter(|_| total > 8 << 20) {
        Some(style) => {
            ProgressBar::new(total).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
        }
        None => ProgressBar::hidden(),
    }
}
