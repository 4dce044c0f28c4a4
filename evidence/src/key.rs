//! Ed25519 keys, in the PEM forms that OpenSSL reads and writes.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use th_policy::{Host, random};

use crate::digest::sha256;
use crate::error::{Context, Error, Result, optional};
use crate::folder::{Folder, read_within};
use crate::text;

const KEY_FILE: &str = "signing-key.pem";
const RETIRED_FOLDER: &str = "retired-keys";
const VARIABLE: &str = "TH_SIGNING_KEY";
const MAX_PEM_BYTES: usize = 64 << 10;

pub struct SecretKey {
    key: SigningKey,
    public: PublicKey,
    /// The file that `TH_SIGNING_KEY` named. It lies outside the state folder, so no default hides it.
    pub(crate) named_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey {
    key: VerifyingKey,
    id: String,
}

impl SecretKey {
    /// The key that `TH_SIGNING_KEY` supplies, else the state folder's, which is made on first use.
    pub(crate) fn for_signing(state: &Folder, host: &Host) -> Result<Self> {
        if let Some(key) = Self::supplied(host)? {
            return Ok(key);
        }
        loop {
            if let Some(key) = Self::stored(state)? {
                return Ok(key);
            }
            // When several `th` get here at once, one write wins and all read that one.
            state.write_new(KEY_FILE, fresh_pem().as_bytes())?;
        }
    }

    fn supplied(host: &Host) -> Result<Option<Self>> {
        let Some(value) = host.variable(VARIABLE).map(OsStr::to_string_lossy) else { return Ok(None) };
        if value.contains("-----BEGIN") {
            return Self::parse(value.as_bytes(), VARIABLE).map(Some);
        }
        // The error leaves out the path: it may be a mangled key.
        let unreadable =
            |error| invalid(VARIABLE, &format!("it is neither PEM text nor a readable file: {error}"));
        let path = host.cwd.join(&*value);
        let pem = File::open(&path).and_then(|file| read_within(file, MAX_PEM_BYTES)).map_err(unreadable)?;
        Ok(Some(Self { named_file: path.canonicalize().ok(), ..Self::parse(&pem, VARIABLE)? }))
    }

    fn stored(state: &Folder) -> Result<Option<Self>> {
        let Some(file) = optional(state.open_with(Path::new(KEY_FILE), rustix::fs::OFlags::RDONLY))? else {
            return Ok(None);
        };
        let path = state.path().join(KEY_FILE);
        let origin = format!("the signing key {path:?}");
        let metadata = file.metadata().to("read", &path)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(invalid(&origin, "another user owns it. Set TH_STATE_DIR to a folder of your own"));
        }
        if metadata.mode() & 0o077 != 0 {
            return Err(invalid(&origin, "other users can open it. Run `chmod 600` on it"));
        }
        Self::parse(&read_within(file, MAX_PEM_BYTES).to("read", &path)?, &origin).map(Some)
    }

    fn parse(pem: &[u8], origin: &str) -> Result<Self> {
        let blocks = pem_blocks(pem, "PRIVATE KEY").map_err(|problem| invalid(origin, problem))?;
        let key = blocks.first().and_then(|block| SigningKey::from_pkcs8_pem(block).ok());
        let fix =
            "it is not an unencrypted Ed25519 private key. `openssl genpkey -algorithm ed25519` makes one";
        key.map(Self::new).ok_or_else(|| invalid(origin, fix))
    }

    fn new(key: SigningKey) -> Self {
        Self { public: PublicKey::new(key.verifying_key()), key, named_file: None }
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }

    /// Replaces the state folder's key. Its public half is kept, so that its receipts still verify.
    pub(crate) fn rotate(state: &Folder, host: &Host) -> Result<()> {
        if host.variable(VARIABLE).is_some() {
            return Err(invalid(VARIABLE, "it supplies the key, so replace the key where that is set"));
        }
        if let Some(Self { public, .. }) = Self::stored(state)? {
            state.write(format!("{RETIRED_FOLDER}/{}.pem", public.id), public.pem().as_bytes())?;
        }
        state.write(KEY_FILE, fresh_pem().as_bytes())
    }
}

fn fresh_pem() -> String {
    // With the public half included, OpenSSL before 3.4 cannot read the file.
    let key = KeypairBytes { secret_key: random(), public_key: None };
    key.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode").to_string()
}

impl PublicKey {
    fn new(key: VerifyingKey) -> Self {
        Self { id: sha256(key.as_bytes())[..16].to_owned(), key }
    }

    /// Every key in a PEM file.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let pem =
            File::open(path).and_then(|file| read_within(file, MAX_PEM_BYTES)).to("read the key", path)?;
        Self::parse(&pem, &format!("the key {path:?}"))
    }

    pub fn parse(pem: &[u8], origin: &str) -> Result<Vec<Self>> {
        let blocks = pem_blocks(pem, "PUBLIC KEY").map_err(|problem| invalid(origin, problem))?;
        let parsed =
            |block: &String| VerifyingKey::from_public_key_pem(block).ok().filter(|key| !key.is_weak());
        let keys: Option<Vec<_>> = blocks.iter().map(|block| parsed(block).map(Self::new)).collect();
        let fix = "it is not an Ed25519 public key in PEM form. The signer gets one from `th key`";
        keys.filter(|keys| !keys.is_empty()).ok_or_else(|| invalid(origin, fix))
    }

    /// The keys that this user signs with or once did. None is made.
    pub(crate) fn own(host: &Host) -> Result<Vec<Self>> {
        let mut keys: Vec<_> = SecretKey::supplied(host)?.into_iter().map(|key| key.public).collect();
        let Some(state) = optional(Folder::open(&host.state))? else { return Ok(keys) };
        keys.extend(SecretKey::stored(&state)?.map(|key| key.public));
        if let Some(retired) = optional(state.folder(RETIRED_FOLDER))? {
            for name in
                retired.names()?.iter().filter(|name| Path::new(name).extension() == Some("pem".as_ref()))
            {
                let origin = format!("the key {:?}", retired.path().join(name));
                keys.extend(Self::parse(&retired.read(name, MAX_PEM_BYTES)?, &origin)?);
            }
        }
        Ok(keys)
    }

    /// The first 16 hex digits of the SHA-256 of the key's 32 bytes.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn pem(&self) -> String {
        self.key.to_public_key_pem(LineEnding::LF).expect("32 bytes always encode")
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.key.verify_strict(message, &signature).is_ok())
    }
}

/// Each block with this label, without the indents, blank lines and lost line breaks of a paste.
fn pem_blocks(pem: &[u8], label: &str) -> Result<Vec<String>, &'static str> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let pem = String::from_utf8_lossy(text::without_mark(pem)?).replace("\\n", "\n");
    let bodies = pem.split(&begin).skip(1).filter_map(|rest| rest.split_once(&end));
    let wrapped = |body: &str| {
        let digits: Vec<_> = body.chars().filter(|digit| !digit.is_whitespace()).collect();
        digits.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
    };
    Ok(bodies.map(|(body, _)| format!("{begin}\n{}\n{end}\n", wrapped(body))).collect())
}

fn invalid(origin: &str, problem: &str) -> Error {
    Error::Key { origin: origin.to_owned(), problem: problem.to_owned() }
}
