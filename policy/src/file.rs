//! Policy files: TOML with the flags' names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Host, Policy};

const MAX_BYTES: u64 = 1 << 20;

impl Policy {
    /// Reads a policy file. Its relative paths start at the current folder, as the flags' do.
    pub fn from_file(path: &Path, host: &Host) -> Result<Self, Error> {
        let refuse = |problem| Error::File { path: path.to_owned(), problem };
        let mut text = String::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
        if read.map_err(|error| refuse(format!("{error}. It must be a TOML file saved as UTF-8")))? as u64
            > MAX_BYTES
        {
            return Err(refuse("it is larger than the limit of 1 MiB".to_owned()));
        }
        let mut policy = parse(&text).map_err(refuse)?;
        let lists = [&mut policy.ro, &mut policy.rw, &mut policy.hide];
        for path in lists.into_iter().flatten().chain(&mut policy.workspace) {
            *path = match (path.strip_prefix("~"), &host.home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => host.cwd.join(&*path),
            };
        }
        policy.file = Some(path.to_owned());
        Ok(policy)
    }

    /// The JSON Schema of a policy file.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).to_value()
    }
}

fn parse(text: &str) -> Result<Policy, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        let is_odd_space = |c: char| c.is_whitespace() && !c.is_ascii();
        let before_any_string =
            text.lines().nth(line - 1).and_then(|line| line.split(['"', '\'', '#']).next());
        if before_any_string.is_some_and(|part| part.contains(is_odd_space)) {
            return format!("line {line}: it has a no-break space or its like. Type a plain space");
        }
        // The line itself is not quoted: it may set a secret, and this text goes into a receipt.
        match error.message().strip_prefix("unknown field `").and_then(|rest| rest.split_once('`')) {
            Some((key, _)) => {
                format!("line {line}: unknown key {key:?}. The nearest valid name is `{}`", nearest_key(key))
            }
            None => format!("line {line}: {}", without_value(error.message())),
        }
    })
}

fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, "a sequence")) => "expected a list, such as [\"a\", \"b\"]".to_owned(),
        Some((_, expected)) => format!("expected {expected}"),
        None => message.trim().to_owned(),
    }
}

fn nearest_key(unknown: &str) -> String {
    let schema = Policy::schema();
    let keys = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    let likeness = |key: &&String| strsim::jaro_winkler(key, &unknown.to_lowercase());
    keys.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_key_gets_its_line_and_the_nearest_name() {
        for (key, nearest) in
            [("timout", "timeout"), ("max_processes", "max-processes"), ("Memory", "memory")]
        {
            let problem = parse(&format!("# c\r\n\r\n{key} = 1\r\n")).unwrap_err();
            assert!(
                problem.starts_with("line 3:") && problem.ends_with(&format!("`{nearest}`")),
                "{problem}"
            );
        }
    }

    #[test]
    fn a_bad_value_gets_its_line_and_no_secret_is_repeated() {
        assert!(parse("\nmemory = \"lots\"").unwrap_err().starts_with("line 2: \"lots\" is not a size"));
        assert_eq!(
            parse("env = \"TOKEN=hunter2\"").unwrap_err(),
            "line 1: expected a list, such as [\"a\", \"b\"]"
        );
    }

    #[test]
    fn a_pasted_no_break_space_is_named() {
        assert!(
            parse("\ntimeout =\u{a0}\"30s\"").unwrap_err().starts_with("line 2: it has a no-break space")
        );
        assert!(parse("timout = 1 #\u{a0}").unwrap_err().contains("unknown key"));
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        assert_eq!(
            parse("\u{feff}timeout = 30\r\n\r\nscratch = true\r\n"),
            parse("timeout = \"30s\"\nscratch = true")
        );
    }

    #[test]
    fn the_published_schema_and_examples_are_current() {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
        let read = |name: &str| std::fs::read_to_string(docs.join(name)).unwrap();
        let published: serde_json::Value = serde_json::from_str(&read("schemas/policy.schema.json")).unwrap();
        assert_eq!(
            published,
            Policy::schema(),
            "run `th run --policy-schema > docs/schemas/policy.schema.json`"
        );
        for example in ["agent", "ci", "grader"] {
            assert!(parse(&read(&format!("examples/{example}.toml"))).unwrap().timeout.is_some());
        }
    }
}
