//! Keeps text from jobs and receipts as text, wherever it is shown.

use std::fmt::Write;

/// One line that cannot move the cursor, change colours or reorder what is around it.
pub fn terminal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
            _ if is_invisible(character) => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

/// As [`terminal`], but line breaks and tabs stay.
pub fn terminal_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(terminal).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Inline Markdown that reads as `text`, in a paragraph or a table cell.
pub fn markdown(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let text = terminal(text.trim());
    let mut characters = text.chars().enumerate().peekable();
    while let Some((index, character)) = characters.next() {
        let starts_block =
            character.is_ascii_punctuation() && text.bytes().take(index).all(|b| b.is_ascii_digit());
        let starts_link = (character == ':' && characters.peek().is_some_and(|(_, next)| *next == '/'))
            || (character == '.' && shown.ends_with("www"));
        if starts_block || starts_link || "\\`*_[]<>|&~#$@".contains(character) {
            shown.push('\\');
        }
        shown.push(character);
    }
    shown
}

/// For an element's content or a quoted attribute.
pub fn html(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(terminal(text), |text, (character, entity)| text.replace(*character, entity))
}

/// A command line that a POSIX shell splits back into these words, on one line.
pub fn command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,+@%".contains(c)) {
        return word.to_owned();
    }
    if !word.contains(is_invisible) {
        return format!("'{}'", word.replace('\'', r"'\''"));
    }
    // A shell without `$'...'` would take an escaped quote for the end, and run the rest.
    format!("$'{}'", word.as_bytes().escape_ascii().to_string().replace(r"\'", r"\x27"))
}

/// Indented JSON in which no string holds a raw character that a terminal would obey.
pub fn json(value: &impl serde::Serialize) -> String {
    escaped_json(serde_json::to_string_pretty(value).expect("records have string keys"))
}

/// As [`json`], on one line. No reader finds a line break in it, not even a Unicode one.
pub fn json_line(value: &impl serde::Serialize) -> String {
    // Room for a usual record twice over, as an MCP reply holds it.
    let mut json = Vec::with_capacity(16 << 10);
    serde_json::to_writer(&mut json, value).expect("records have string keys");
    escaped_json(String::from_utf8(json).expect("JSON is UTF-8"))
}

/// The same JSON, with no character that a terminal would obey or hide.
pub fn escaped_json(plain: String) -> String {
    if plain.is_ascii() && !plain.contains('\x7f') {
        return plain;
    }
    let mut shown = String::with_capacity(plain.len());
    for character in plain.chars() {
        if character != '\n' && is_invisible(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(shown, "\\u{unit:04x}");
            }
        } else {
            shown.push(character);
        }
    }
    shown
}

fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// A saved file's bytes without a UTF-8 byte-order mark.
pub fn without_mark(bytes: &[u8]) -> Result<&[u8], &'static str> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, _, 0, ..] if bytes.iter().any(|byte| *byte != 0) => {
            Err("it is saved as UTF-16. Save it as UTF-8")
        }
        _ => Ok(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\u{9b}31m\u{202e}b\r\n";

    #[test]
    fn nothing_that_a_terminal_obeys_gets_through() {
        for shown in [terminal(HOSTILE), markdown(HOSTILE), command([HOSTILE]), json(&HOSTILE)] {
            assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()), "{shown:?}");
        }
        assert_eq!(serde_json::from_str::<String>(&json(&HOSTILE)).unwrap(), HOSTILE);
    }

    #[test]
    fn markup_reads_as_text() {
        assert_eq!(markdown("![a](http://b) <i>|"), r"\!\[a\](http\://b) \<i\>\|");
        assert_eq!(markdown("1. one"), r"1\. one");
    }

    #[test]
    fn a_shell_splits_a_command_back_into_its_words() {
        let words = ["", "a b", "it's", "$(x) `y` \\", "é\n'\x1b"];
        let script = format!("printf '%s\\0' {}", command(words));
        let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), words.join("\0") + "\0");
    }

    #[test]
    fn no_shell_runs_part_of_a_word() {
        let script = format!("true {}", command(["\n'; echo ran #"]));
        let done = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!((done.status.code(), done.stdout), (Some(0), Vec::new()));
    }
}
