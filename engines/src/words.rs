//! An enumeration is read and printed as the word that a record holds for it.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;

use crate::{Answer, Availability, Cas, CaseStatus, Kind, Operation, Solver, Status, Trust};

macro_rules! as_words {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                Self::deserialize(word.into_deserializer()).map_err(|error: Error| error.to_string().replace("variant", "word"))
            }
        }
    )*};
}

as_words!(Answer, Availability, Cas, CaseStatus, Kind, Operation, Solver, Status, Trust);
