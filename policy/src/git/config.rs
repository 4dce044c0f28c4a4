//! Reads git's config files. Running `git` would cost more than the whole sandbox, and would obey them.

use std::path::{Path, PathBuf};

use crate::{Host, paths};

pub const MAX_INCLUDE_DEPTH: usize = 3;

/// The user's own config files, the one that wins last.
pub fn user_files(host: &Host) -> Vec<PathBuf> {
    if let Some(named) = host.variable("GIT_CONFIG_GLOBAL") {
        return vec![host.cwd.join(named)];
    }
    let xdg = host.located("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("git/config"));
    xdg.into_iter().chain(host.home.iter().map(|home| home.join(".gitconfig"))).collect()
}

pub fn is_include(key: &str) -> bool {
    key == "include.path" || (key.starts_with("includeif.") && key.ends_with(".path"))
}

/// A path as a config file means it.
pub fn path(value: &str, base: &Path, host: &Host) -> PathBuf {
    match (value.strip_prefix("~/"), &host.home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(value),
    }
}

/// Each `section.subsection.name` with its value. Sections and names come in lower case.
pub fn read(file: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    parse(&paths::read_settings(file).unwrap_or_default()).into_iter()
}

fn parse(text: &str) -> Vec<(String, String)> {
    let mut section = String::new();
    let mut entries = Vec::new();
    for line in text.replace("\r\n", "\n").replace("\\\n", "").lines() {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            section = match header.split_once('"') {
                Some((name, subsection)) => {
                    format!("{}.{}", name.trim().to_lowercase(), subsection.trim_end_matches('"'))
                }
                None => header.trim().to_lowercase(),
            };
            line = rest.trim();
        }
        if let Some((name, value)) = line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) {
            entries.push((format!("{section}.{}", name.trim().to_lowercase()), unquote(value.trim())));
        }
    }
    entries
}

fn unquote(raw: &str) -> String {
    let (mut value, mut quoted, mut characters) = (String::new(), false, raw.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' => quoted = !quoted,
            '#' | ';' if !quoted => break,
            '\\' => value.extend(characters.next()),
            other => value.push(other),
        }
    }
    value.trim_end().to_owned()
}

pub fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_that_git_accepts() {
        let text = "[User]\r\n\tName = \"A \\\"B\\\" #1\" ; note\r\n# x = y\r\n[includeIf \"gitdir:~/W/\"] path = a\\\r\nb\r\n";
        let expected = [("user.name", "A \"B\" #1"), ("includeif.gitdir:~/W/.path", "ab")];
        assert_eq!(parse(text), expected.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    #[test]
    fn a_quoted_value_reads_back() {
        let value = r#"O"Neil \ ; # x"#;
        assert_eq!(unquote(&quote(value)), value);
    }
}
