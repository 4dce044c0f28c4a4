//! Reads JSON Lines from a caller, one at a time and in bounded memory.

use std::io::{self, BufRead, Read};

use crate::text;

pub const MAX_LINE_BYTES: usize = 16 << 20;

pub struct JsonLines<R> {
    source: R,
    lines_read: u64,
}

pub struct Line {
    /// Counts from 1, blank lines included.
    pub number: u64,
    /// Without the white space around it. Only the start of one that is too long.
    pub bytes: Vec<u8>,
    is_too_long: bool,
}

impl<R: BufRead> JsonLines<R> {
    pub fn new(source: R) -> Self {
        Self { source, lines_read: 0 }
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        loop {
            let mut bytes = Vec::new();
            if (&mut self.source).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            self.lines_read += 1;
            let is_too_long = bytes.len() > MAX_LINE_BYTES && !bytes.ends_with(b"\n");
            if is_too_long {
                self.source.skip_until(b'\n')?;
            }
            // Files that were joined each bring a mark of their own.
            let content = match text::without_mark(&bytes) {
                Err(cause) if self.lines_read == 1 => return Err(io::Error::other(cause)),
                content => content.unwrap_or(&bytes).trim_ascii(),
            };
            if !content.is_empty() || is_too_long {
                return Ok(Some(Line { number: self.lines_read, bytes: content.to_vec(), is_too_long }));
            }
        }
    }
}

impl<R: BufRead> Iterator for JsonLines<R> {
    type Item = io::Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

impl Line {
    /// The error names the cause and the fix.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, String> {
        if self.is_too_long {
            return Err(format!(
                "the line is longer than the limit of {} MiB. Put large data in a file",
                MAX_LINE_BYTES >> 20
            ));
        }
        let text = str::from_utf8(&self.bytes)
            .map_err(|error| format!("byte {} is not UTF-8. Save it as UTF-8", error.valid_up_to() + 1))?;
        if !text.starts_with('{') {
            return Err("the line is not a JSON object. Give one whole object a line".into());
        }
        serde_json::from_str(text).map_err(|error| {
            // Only a line that failed pays for finding the field.
            let traced =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
            let field = traced.err().map(|error| error.path().to_string()).filter(|path| path != ".");
            let cause: String =
                error.to_string().replace(" at line 1 column ", " at column ").chars().take(500).collect();
            if error.is_data() {
                field.map_or(cause.clone(), |field| format!("`{field:.200}`: {cause}"))
            } else if text.contains("}\r{") {
                "the lines end in a lone carriage return. Save the file with LF or CRLF line endings".into()
            } else {
                format!("the line is not valid JSON: {cause}. Give one whole object a line")
            }
        })
    }

    /// The object's `id`, as long as the line is whole up to there. It lets a caller match an error.
    pub fn id(&self) -> Option<serde_json::Value> {
        struct Seek<'a>(&'a mut Option<serde_json::Value>);
        impl<'de> serde::de::Visitor<'de> for Seek<'_> {
            type Value = ();

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
                while fields.next_key::<String>()?.is_some_and(|key| key != "id") {
                    fields.next_value::<serde::de::IgnoredAny>()?;
                }
                fields.next_value().map(|id| *self.0 = Some(id))
            }
        }
        let mut id = None;
        let _ = serde::Deserializer::deserialize_map(
            &mut serde_json::Deserializer::from_slice(&self.bytes),
            Seek(&mut id),
        );
        id
    }
}
