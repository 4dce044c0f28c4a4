//! Sizes and lengths of time, as people write them in flags and policy files.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};

const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);
const LARGEST: u64 = 1 << 60;

/// `512M`, `1.5GiB` or a number of bytes. `K`, `M`, `G` and `T` are powers of 1024, with or without `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(u64);

/// `30s`, `1m30s`, `250ms` or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(Duration);

impl Size {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl Span {
    pub const fn from_millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub fn millis(self) -> u64 {
        self.0.as_millis() as u64
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // As in Docker and systemd; `bytesize` alone would take `M` for a million.
        let lower = text.trim().to_lowercase();
        let stem = lower.trim_end_matches(['i', 'b']);
        let binary = if stem.ends_with(['k', 'm', 'g', 't']) { format!("{stem}ib") } else { lower };
        let bytes = binary.parse::<bytesize::ByteSize>().map(|size| size.as_u64()).ok();
        let bytes = bytes.filter(|bytes| (1..=LARGEST).contains(bytes));
        bytes.map(Self).ok_or_else(|| format!("{text:?} is not a size above zero, such as 512M or 2G"))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // Lower case, or `5M` would be five months.
            Err(_) => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
        };
        let span = span.filter(|span| (Duration::from_millis(1)..=LONGEST).contains(span));
        span.map(Self).ok_or_else(|| format!("{text:?} is not a time of 1ms or more, such as 30s or 5m"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// In a file, either is a string or a bare number.
macro_rules! in_files {
    ($unit:ident, $example:literal) => {
        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match toml::Value::deserialize(deserializer)? {
                    toml::Value::String(text) => text.parse(),
                    other => other.to_string().parse(),
                }
                .map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $unit {
            fn schema_name() -> Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"], "exclusiveMinimum": 0, "examples": [$example]})
            }
        }
    };
}

in_files!(Size, "512M");
in_files!(Span, "30s");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_in_every_spelling() {
        for text in ["512M", "512m", "512MB", "512 MiB", "0.5G", "536870912"] {
            assert_eq!(text.parse(), Ok(Size(512 << 20)), "{text}");
        }
        for text in ["", "0", "-1M", "M", "12 parsecs", "99999999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_is_refused_or_within_bounds() {
        #[rustfmt::skip]
        let pieces = [
            "0", "1", "9", "18446744073709551615", "999999999", ".", "-", "+", "e", "_", " ", "k", "M", "G", "t", "p",
            "i", "B", "s", "ms", "ns", "h", "d", "y", "inf", "İ", "µ", "\0",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let text: String = (0..random.usize(..8)).filter_map(|_| random.choice(pieces)).collect();
            if let Ok(size) = text.parse::<Size>() {
                assert!((1..=LARGEST).contains(&size.bytes()), "{text:?}");
                accepted += 1;
            }
            if let Ok(span) = text.parse::<Span>() {
                assert!((1..=LONGEST.as_millis() as u64).contains(&span.millis()), "{text:?}");
                assert_eq!(span.to_string().parse(), Ok(span), "{text:?}");
                accepted += 1;
            }
        }
        assert!(accepted > 1000);
    }

    #[test]
    fn a_bare_number_is_seconds() {
        for text in ["90", "90s", "1m30s", "1M 30S", "1.5m", "90000ms"] {
            assert_eq!(text.parse(), Ok(Span::from_millis(90_000)), "{text}");
        }
        for text in ["", "0", "-1", "nan", "inf", "soon", "1e30"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
