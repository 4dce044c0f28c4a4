//! Reads git's config files. Running `git` would cost more than the whole sandbox, and would obey them.

use std::collections::HashSet;
use std::iter::from_fn;
use std::path::{Path, PathBuf};

use crate::{FileId, Host, lookups};

/// As in git.
const MAX_INCLUDE_DEPTH: usize = 10;

const BLANKS: &str = " \t\r";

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
    let value = value.strip_prefix(":(optional)").unwrap_or(value);
    match (value.strip_prefix("~/"), &host.home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(value),
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&Path, String, String);

/// Gives each entry with its file, in git's order. `follows` chooses among the includes, and
/// each is read at most once at each depth.
pub fn visit(file: &Path, host: &Host, follows: &dyn Fn(&Path, &str) -> bool, each: Visitor) {
    let (mut open, mut seen) = (vec![(file.to_owned(), read(file))], HashSet::new());
    while let Some((file, entries)) = open.last_mut() {
        let Some((key, value)) = entries.next() else {
            open.pop();
            continue;
        };
        let folder = file.parent().unwrap_or(file);
        let included = follows(folder, &key).then(|| path(&value, folder, host));
        each(file, key, value);
        // What a file includes depends on the folder that it was named in.
        let id = |path: &Path| lookups::target(path).ok().map(|found| FileId::of(&found));
        if let Some(included) = included.filter(|_| open.len() <= MAX_INCLUDE_DEPTH)
            && seen.insert((id(&included), included.parent().and_then(id), open.len()))
        {
            open.push((included.clone(), read(&included)));
        }
    }
}

/// Each `section.subsection.name` with its value. Sections and names come in lower case.
pub fn read(file: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    parse(&lookups::read_settings(file).unwrap_or_default()).into_iter()
}

/// Follows git's grammar. Where git would give up on the file, this reads on, and so protects more.
fn parse(text: &str) -> Vec<(String, String)> {
    let text = text.replace("\r\n", "\n");
    let mut rest = text.chars().peekable();
    let (mut section, mut entries) = (String::new(), Vec::new());
    while let Some(first) = rest.next() {
        match first {
            '#' | ';' => _ = rest.find(|next| *next == '\n'),
            '[' => section = header(&mut rest),
            _ if first.is_ascii_alphabetic() => {
                let mut name = String::from(first);
                name.extend(from_fn(|| rest.next_if(|next| !"=\n".contains(*next))));
                if rest.next() == Some('=') {
                    entries.push((format!("{section}{}", name.trim().to_lowercase()), value(&mut rest)));
                }
            }
            _ => {}
        }
    }
    entries
}

/// Reads on from `[`. Gives `section.` or `section.subsection.`.
fn header(rest: &mut impl Iterator<Item = char>) -> String {
    let (mut name, mut quoted) = (String::new(), false);
    while let Some(next) = rest.next().filter(|next| *next != '\n' && (quoted || *next != ']')) {
        match next {
            '"' => {
                quoted = !quoted;
                name.extend(quoted.then_some('.'));
            }
            '\\' => name.extend(rest.next()),
            _ if quoted => name.push(next),
            _ => name.extend((!BLANKS.contains(next)).then(|| next.to_ascii_lowercase())),
        }
    }
    name + "."
}

/// Reads on from `=`, to the end of the line.
fn value(rest: &mut impl Iterator<Item = char>) -> String {
    let (mut value, mut quoted) = (String::new(), false);
    // The length without the blanks that nothing has followed yet.
    let mut kept = 0;
    while let Some(next) = rest.next().filter(|next| *next != '\n') {
        match next {
            '#' | ';' if !quoted => {
                rest.find(|next| *next == '\n');
                break;
            }
            _ if BLANKS.contains(next) && !quoted => {
                value.extend((!value.is_empty()).then_some(next));
                continue;
            }
            '"' => quoted = !quoted,
            '\\' => value.extend(rest.next().filter(|next| *next != '\n').map(unescape)),
            _ => value.push(next),
        }
        kept = value.len();
    }
    // Git keeps it as a C string.
    value.truncate(value.find('\0').unwrap_or(kept));
    value
}

fn unescape(letter: char) -> char {
    match letter {
        'n' => '\n',
        't' => '\t',
        'b' => '\u{8}',
        other => other,
    }
}

pub fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[cfg(test)]
mod tests;
