//! What a reader sees in a Lean file, without running it.
//!
//! This never earns a label. It says which theorems the compiled file must hold, so that one which
//! `#exit` or a macro kept from the kernel is missed.

#[derive(Debug, Default, PartialEq)]
pub struct Outline<'a> {
    /// Names as written after `theorem` or `lemma`.
    pub theorems: Vec<&'a str>,
    /// Names as written after `require` in a `lakefile.lean`.
    pub requires: Vec<&'a str>,
    pub exits: bool,
}

impl<'a> Outline<'a> {
    pub fn of(text: &'a str) -> Self {
        let (mut outline, mut words) = (Self::default(), Words(text).peekable());
        while let Some(word) = words.next() {
            let next = words.peek().copied().unwrap_or_default();
            match word {
                "theorem" | "lemma" if next.starts_with(starts_name) => {
                    outline.theorems.push(next.trim_end_matches('.'))
                }
                "require" => outline.requires.push(next.trim_matches('"')),
                "#" => outline.exits |= next == "exit",
                _ => {}
            }
        }
        outline
    }
}

/// The part of a name after its namespaces.
pub fn last_part(name: &str) -> &str {
    match name.strip_suffix('»') {
        Some(quoted) => quoted.rsplit('«').next(),
        None => name.rsplit('.').next(),
    }
    .unwrap_or(name)
}

fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_' || c == '«'
}

/// Names, literals and single signs, without comments.
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let text = self.0.trim_start();
            let first = text.chars().next()?;
            let is_comment = text.starts_with("--") || text.starts_with("/-");
            let length = match first {
                '-' if is_comment => text.find('\n'),
                '/' if is_comment => block_comment(text),
                '"' => string(text),
                '\'' => Some(character(text).unwrap_or(1)),
                'r' if text[1..].trim_start_matches('#').starts_with('"') => raw_string(text),
                _ if starts_name(first) => name(text),
                _ => Some(first.len_utf8()),
            };
            let (word, rest) = text.split_at(length.unwrap_or(text.len()));
            self.0 = rest;
            if !is_comment {
                return Some(word);
            }
        }
    }
}

fn name(text: &str) -> Option<usize> {
    let mut quoted = false;
    text.find(|c: char| {
        let inside = quoted || starts_name(c) || c.is_numeric() || ".'!?".contains(c);
        quoted = (quoted || c == '«') && c != '»';
        !inside
    })
}

fn block_comment(text: &str) -> Option<usize> {
    let (mut depth, mut at) = (0, 0);
    loop {
        match text.as_bytes().get(at..at + 2)? {
            b"/-" => (depth, at) = (depth + 1, at + 2),
            b"-/" if depth == 1 => return Some(at + 2),
            b"-/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
}

fn string(text: &str) -> Option<usize> {
    let mut escaped = false;
    let end = text[1..].find(|c| {
        let ends = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    });
    end.map(|end| end + 2)
}

fn raw_string(text: &str) -> Option<usize> {
    let (opening, body) = text.split_once('"')?;
    let closing = format!("\"{}", &opening[1..]);
    body.find(&closing).map(|end| opening.len() + 1 + end + closing.len())
}

fn character(text: &str) -> Option<usize> {
    let mut characters = text[1..].strip_prefix('\\').unwrap_or(&text[1..]).chars();
    characters.next();
    characters.as_str().strip_prefix('\'').map(|rest| text.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_literals_hold_no_theorems() {
        let text = r##"-- theorem no
            /- /- theorem no -/ #exit -/ def a := ("theorem \" no", '"', '\"', r#"" theorem no"#, x')
            private theorem A.yes₁.{u} : `(theorem $no) lemma «also yes»: True"##;
        assert_eq!(
            Outline::of(text),
            Outline { theorems: vec!["A.yes₁", "«also yes»"], ..Outline::default() }
        );
        assert!(Outline::of("#guard_msgs in #exit").exits);
    }

    #[test]
    fn the_last_part_of_a_name_may_hold_dots() {
        assert_eq!(["a", "A.b", "A.«b.c»", "«A».b"].map(last_part), ["a", "b", "b.c", "b"]);
    }
}
