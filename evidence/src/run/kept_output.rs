//! The head and tail of captured output, kept beside the ledger for the newest runs. It is not signed.

use std::io::Write;
use std::path::Path;

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use th_supervisor::{Outcome, Output};

use crate::error::{Context, Result, optional};
use crate::folder::Folder;
use crate::receipt::Receipt;

const FOLDER: &str = "output";
/// A run takes the file of the one that came this many receipts earlier.
const SLOTS: u64 = 1024;
const MAX_STREAM_BYTES: usize = 32 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptOutput {
    run_id: String,
    pub stdout: String,
    pub stderr: String,
}

impl KeptOutput {
    pub(super) fn save(state: &Folder, receipt: &Receipt, outcome: &Outcome) -> Result<()> {
        let text = |output| shortened(kept_text(output));
        let (stdout, stderr) = (text(&outcome.stdout), outcome.stderr.as_ref().map_or_default(text));
        let Some(name) = slot(receipt).filter(|_| !stdout.is_empty() || !stderr.is_empty()) else {
            return Ok(());
        };
        let json = serde_json::to_vec(&Self { run_id: receipt.id().to_owned(), stdout, stderr })
            .to("write", &name)?;
        // Truncating to zero would make ext4 flush the file when it is closed.
        let mut file =
            state.make_folder(FOLDER)?.open_with(Path::new(&name), OFlags::WRONLY | OFlags::CREATE)?;
        file.write_all(&json).and_then(|()| file.set_len(json.len() as u64)).to("write", name)
    }

    /// `None` for relayed output, and once a newer run has taken its place.
    pub fn load(state: &Path, receipt: &Receipt) -> Option<Self> {
        let path = Path::new(FOLDER).join(slot(receipt)?);
        let json = optional(Folder::open(state).ok()?.read(path, 16 * MAX_STREAM_BYTES)).ok()??;
        serde_json::from_slice::<Self>(&json).ok().filter(|kept| kept.run_id == receipt.id())
    }
}

fn slot(receipt: &Receipt) -> Option<String> {
    Some(format!("{}.json", receipt.header.ledger.as_ref()?.sequence % SLOTS))
}

/// What was kept of a stream, with a note where bytes were dropped.
pub fn kept_text(Output { digest, head, tail }: &Output) -> String {
    let dropped = digest.byte_length.saturating_sub((head.len() + tail.len()) as u64);
    if dropped == 0 || tail.is_empty() {
        return String::from_utf8_lossy_owned([&head[..], tail].concat());
    }
    joined(&String::from_utf8_lossy(head), dropped, &String::from_utf8_lossy(tail))
}

fn shortened(text: String) -> String {
    if text.len() <= MAX_STREAM_BYTES {
        return text;
    }
    let head = text.floor_char_boundary(MAX_STREAM_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_STREAM_BYTES / 2);
    joined(&text[..head], (tail - head) as u64, &text[tail..])
}

fn joined(head: &str, dropped: u64, tail: &str) -> String {
    format!("{head}\n[{dropped} bytes not kept]\n{tail}")
}
