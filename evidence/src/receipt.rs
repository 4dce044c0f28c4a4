//! A receipt: a DSSE envelope around an in-toto Statement, whose predicate is one of our records.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use th_probes::{NetworkAccess, Provider, Readings};

use crate::digest::{random_hex, sha256};
use crate::dsse::Envelope;
use crate::error::{Error, Result};
use crate::key::SecretKey;
use crate::producer::Producer;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const MAX_RECEIPT_BYTES: usize = 16 << 20;
const RANDOM_ID_DIGITS: usize = 10;

/// A kind of record that can be signed into the ledger. Signing adds the keys `schemaVersion`,
/// `runId`, `createdAt`, `ledger` and `producer`.
///
/// One that has the key `networkAccess` must also have `boundary`, or `runs` that each have both:
/// verification judges those readings again.
pub trait Predicate: Serialize {
    /// Such as `th.run.v1`. The predicate type is then `urn:th:run:v1`.
    const SCHEMA: &'static str;
    /// Lower-case letters that start its ids.
    const ID_PREFIX: &'static str;

    /// The files that it vouches for.
    fn subjects(&self) -> Vec<Subject> {
        Vec::new()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    pub digest: SubjectDigest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectDigest {
    pub sha256: String,
}

impl Subject {
    pub fn new(name: impl Into<String>, sha256: impl Into<String>) -> Self {
        Self { name: name.into(), digest: SubjectDigest { sha256: sha256.into() } }
    }
}

/// A receipt's place in its ledger's chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// Counts from 1.
    pub sequence: u64,
    /// The SHA-256 of the line before, without its line ending.
    pub previous: Option<String>,
    /// The length of a torn line that was dropped to make room for this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub torn_bytes: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: P,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Headed<'a, P> {
    schema_version: &'a str,
    run_id: &'a str,
    created_at: &'a str,
    ledger: &'a Option<Link>,
    producer: &'a Producer,
    #[serde(flatten)]
    pub body: P,
}

/// What every record has.
#[derive(Clone, Debug)]
pub struct Header {
    pub schema_version: String,
    pub run_id: String,
    pub created_at: String,
    pub ledger: Option<Link>,
    pub subjects: Vec<Subject>,
}

impl Header {
    /// The predicate that has this header.
    pub(crate) fn above<'a, P>(&'a self, producer: &'a Producer, body: P) -> Headed<'a, P> {
        let Self { schema_version, run_id, created_at, ledger, .. } = self;
        Headed { schema_version, run_id, created_at, ledger, producer, body }
    }
}

/// The header and all that verification judges, read in one pass.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Essentials {
    schema_version: String,
    run_id: String,
    created_at: String,
    ledger: Option<Link>,
    network_access: Option<NetworkAccess>,
    boundary: Option<Measured>,
    #[serde(default)]
    runs: Vec<Attestation>,
}

/// What a record says of the network, and the readings behind that.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attestation {
    pub network_access: Option<NetworkAccess>,
    pub boundary: Option<Measured>,
    #[serde(skip)]
    pub runs: Vec<Attestation>,
}

#[derive(Deserialize)]
pub(crate) struct Measured {
    pub provider: Provider,
    pub readings: Readings,
}

/// A well-formed receipt. Nothing in it is believed until [`crate::Trust::verify`] accepts it.
#[derive(Clone, Debug)]
pub struct Receipt {
    pub header: Header,
    pub(crate) envelope: Envelope,
    /// With its line ending.
    line: String,
}

impl Receipt {
    /// `offset` is how many bytes the ledger has ever held. The id ends with it, which finds the
    /// receipt again without an index.
    pub(crate) fn sign<P: Predicate>(
        body: &P,
        producer: &Producer,
        key: &SecretKey,
        link: Link,
        offset: u64,
    ) -> Result<Self> {
        let run_id = format!("{}_{}{offset:06x}", P::ID_PREFIX, random_hex::<{ RANDOM_ID_DIGITS / 2 }>());
        let created_at = now();
        let mut subject = body.subjects();
        if subject.is_empty() {
            // A statement must have a subject, and this one matches no file of the job's.
            subject.push(Subject::new(&run_id, sha256(&run_id)));
        }
        let header = Header {
            schema_version: P::SCHEMA.into(),
            run_id,
            created_at,
            ledger: Some(link),
            subjects: subject,
        };
        let statement = Statement {
            kind: STATEMENT_TYPE.into(),
            subject: header.subjects.clone(),
            predicate_type: predicate_type(P::SCHEMA),
            predicate: header.above(producer, body),
        };
        let mut payload = Vec::with_capacity(8 << 10);
        serde_json::to_writer(&mut payload, &statement)
            .map_err(|error| Error::Invalid(format!("cannot write the receipt: {error}")))?;
        let envelope = Envelope::sign(&payload, key);
        let line = envelope.line(key.public());
        if line.len() > MAX_RECEIPT_BYTES {
            return Err(Error::Invalid(too_large()));
        }

        Ok(Self { header, envelope, line })
    }

    /// The error says why these bytes are not a receipt.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        Self::parse_with_attestation(json).map(|(receipt, _)| receipt)
    }

    pub(crate) fn parse_with_attestation(json: &[u8]) -> Result<(Self, Attestation), String> {
        if json.len() > MAX_RECEIPT_BYTES {
            return Err(too_large());
        }
        let json = str::from_utf8(json.trim_ascii()).map_err(|_| "it is not UTF-8 text")?;
        let envelope = Envelope::parse(json.as_bytes())?;
        let (header, attestation) = essentials(&envelope)?;
        Ok((Self { header, envelope, line: [json, "\n"].concat() }, attestation))
    }

    pub(crate) fn attestation(&self) -> Result<Attestation, String> {
        essentials(&self.envelope).map(|(_, attestation)| attestation)
    }

    pub fn id(&self) -> &str {
        &self.header.run_id
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.header.created_at.parse().ok()
    }

    /// The receipt as it is stored, with its line ending.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// What the next receipt in the ledger holds as `previous`.
    pub fn sha256(&self) -> String {
        sha256(self.line.trim_ascii_end())
    }

    pub fn is<P: Predicate>(&self) -> bool {
        self.header.schema_version == P::SCHEMA
    }

    /// The predicate, read as any type that fits it: `serde_json::Value` for all of it.
    pub fn predicate<T: DeserializeOwned>(&self) -> Result<T> {
        let statement = serde_json::from_slice::<Statement<T>>(self.envelope.payload());
        let unreadable = |error| {
            Error::Invalid(format!(
                "receipt {} is not a valid {} record: {error}",
                self.id(),
                self.header.schema_version
            ))
        };
        statement.map(|statement| statement.predicate).map_err(unreadable)
    }

    /// The predicate, if it is of this kind.
    pub fn record<P: Predicate + DeserializeOwned>(&self) -> Result<Option<P>> {
        self.is::<P>().then(|| self.predicate()).transpose()
    }
}

fn essentials(envelope: &Envelope) -> Result<(Header, Attestation), String> {
    let payload = str::from_utf8(envelope.payload()).map_err(|_| "its payload is not UTF-8 text")?;
    let statement: Statement<Essentials> = serde_json::from_str(payload)
        .map_err(|error| format!("its payload is not a statement by th: {error}"))?;
    let Essentials { schema_version, run_id, created_at, ledger, network_access, boundary, runs } =
        statement.predicate;
    if statement.kind != STATEMENT_TYPE || statement.predicate_type != predicate_type(&schema_version) {
        return Err("its statement type, predicate type and schema version do not agree".into());
    }
    // An id becomes part of file names and commands.
    if !is_id(&run_id) {
        return Err("its id is not letters, `_` and hex digits".into());
    }
    let header = Header { schema_version, run_id, created_at, ledger, subjects: statement.subject };
    Ok((header, Attestation { network_access, boundary, runs }))
}

fn predicate_type(schema: &str) -> String {
    format!("urn:{}", schema.replace('.', ":"))
}

pub(crate) fn too_large() -> String {
    format!("a receipt is limited to {} MiB", MAX_RECEIPT_BYTES >> 20)
}

/// The time as records hold it: UTC, to the millisecond.
pub fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

pub(crate) fn is_id(text: &str) -> bool {
    text.len() <= 64
        && text.rsplit_once('_').is_some_and(|(prefix, digits)| {
            prefix.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
                && !digits.is_empty()
                && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        })
}

/// Where in its ledger the receipt with this id was written.
pub(crate) fn offset_in(id: &str) -> Option<u64> {
    u64::from_str_radix(id.rsplit_once('_')?.1.get(RANDOM_ID_DIGITS..)?, 16).ok()
}
