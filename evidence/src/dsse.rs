//! The DSSE envelope: a payload, its type, and signatures over both.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use serde::Deserialize;

use crate::key::{PublicKey, SecretKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const MAX_SIGNATURES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    /// What is signed: DSSE's pre-authentication encoding, which ends with the payload.
    message: Vec<u8>,
    payload_start: usize,
    signatures: Vec<Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored<'a> {
    #[serde(borrow)]
    payload_type: Cow<'a, str>,
    #[serde(borrow)]
    payload: Cow<'a, str>,
    signatures: Vec<StoredSignature>,
}

/// `keyid` is an unsigned hint, so it is never read.
#[derive(Deserialize)]
struct StoredSignature {
    sig: String,
}

impl Envelope {
    fn unsigned(payload: &[u8]) -> Self {
        let prefix = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
        Self {
            message: [prefix.as_bytes(), payload].concat(),
            payload_start: prefix.len(),
            signatures: Vec::new(),
        }
    }

    pub fn sign(payload: &[u8], key: &SecretKey) -> Self {
        let mut envelope = Self::unsigned(payload);
        envelope.signatures.push(key.sign(&envelope.message).into());
        envelope
    }

    pub fn parse(json: &[u8]) -> Result<Self, String> {
        // Serde would also take the fields as an array, which no other verifier does.
        if !json.starts_with(b"{") {
            return Err("it is not a DSSE envelope: that is a JSON object".into());
        }
        let stored: Stored =
            serde_json::from_slice(json).map_err(|error| format!("it is not a DSSE envelope: {error}"))?;
        if stored.payload_type != PAYLOAD_TYPE {
            return Err(format!("its payload type is not {PAYLOAD_TYPE}"));
        }
        if stored.signatures.len() > MAX_SIGNATURES {
            return Err(format!("it has more than {MAX_SIGNATURES} signatures"));
        }
        let payload = decode(&stored.payload).ok_or("its payload is not base64")?;
        let signatures: Option<_> =
            stored.signatures.iter().map(|signature| decode(&signature.sig)).collect();
        let signatures = signatures.ok_or("a signature is not base64")?;
        Ok(Self { signatures, ..Self::unsigned(&payload) })
    }

    pub fn payload(&self) -> &[u8] {
        &self.message[self.payload_start..]
    }

    /// The first of these keys that signed it. Its signature becomes the one that [`Self::line`] writes.
    pub fn signer<'k>(&mut self, keys: &'k [PublicKey]) -> Option<&'k PublicKey> {
        keys.iter().find(|key| {
            let own = self.signatures.iter().position(|signature| key.signed(&self.message, signature));
            own.map(|own| self.signatures.swap(0, own)).is_some()
        })
    }

    /// The envelope as `th` writes it: one line, with its ending.
    pub fn line(&self, signer: &PublicKey) -> String {
        let mut line = String::with_capacity(self.message.len() * 4 / 3 + 256);
        line.extend([r#"{"payloadType":""#, PAYLOAD_TYPE, r#"","payload":""#]);
        STANDARD.encode_string(self.payload(), &mut line);
        line.extend([r#"","signatures":[{"keyid":""#, signer.id(), r#"","sig":""#]);
        STANDARD.encode_string(self.signatures.first().map_or(&[][..], Vec::as_slice), &mut line);
        line + "\"}]}\n"
    }
}

/// DSSE allows either alphabet.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text)).ok()
}
