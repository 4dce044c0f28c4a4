//! Writes each answer once, even across a kill.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::journal::Journal;
use crate::digest::sha256;
use crate::error::{Context, Result};
use crate::ledger::LinesBack;
use crate::receipt::Receipt;
use crate::run::KeptOutput;
use crate::text;

const START: &[u8] = b"{\"id\":";

pub struct Answers {
    pub output: File,
    pub journal: Journal,
    pub with_envelopes: bool,
}

#[derive(Serialize)]
struct Answer<'a, R> {
    id: &'a Value,
    line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl Answers {
    pub fn record(&mut self, id: &Value, line: u64, record: impl Serialize, receipt: &Receipt) -> Result<()> {
        let envelope = self.with_envelopes.then(|| receipt.line().trim_end());
        self.write(&Answer { id, line, record: Some(record), receipt: envelope, error: None }, receipt.id())
    }

    pub fn error(&mut self, id: &Value, line: u64, error: &str, fingerprint: &str) -> Result<()> {
        self.write(&Answer { id, line, record: None::<()>, receipt: None, error: Some(error) }, fingerprint)
    }

    /// An answer is noted right after it is written, so only the last one can be in doubt.
    fn write(&mut self, answer: &impl Serialize, noted_as: &str) -> Result<()> {
        self.output.write_all((text::json_line(answer) + "\n").as_bytes()).to("write to", "stdout")?;
        self.journal.note(noted_as)
    }

    /// Answers for the jobs that ran just before a kill, unless the output file ends with that answer.
    pub fn catch_up(&mut self, unanswered: &[Receipt], state: &Path) -> Result<()> {
        let last = self.mend_output().to("mend the end of", "stdout")?.unwrap_or_default();
        let (written, rest): (Vec<_>, _) =
            unanswered.iter().partition(|receipt| last["record"]["runId"] == receipt.id());
        written.iter().try_for_each(|receipt| self.journal.note(receipt.id()))?;
        for receipt in rest {
            let mut record: Value = receipt.predicate()?;
            let kept = KeptOutput::load(state, receipt).map_or_default(|kept| [kept.stdout, kept.stderr]);
            for (stream, text) in ["stdout", "stderr"].into_iter().zip(kept) {
                if record[stream].is_object() {
                    record[stream]["truncated"] = (record[stream]["sha256"] != sha256(&text)).into();
                    record[stream]["text"] = text.into();
                }
            }
            self.record(
                &record["id"],
                record["batch"]["line"].as_u64().unwrap_or_default(),
                &record,
                receipt,
            )?;
        }
        Ok(())
    }

    /// If the output is a file, drops an answer that the kill cut short, and gives the last whole one.
    fn mend_output(&self) -> io::Result<Option<Value>> {
        let metadata = self.output.metadata()?;
        let reopen = || File::open(format!("/proc/self/fd/{}", self.output.as_raw_fd())).ok();
        let Some(file) = metadata.is_file().then(reopen).flatten() else { return Ok(None) };
        for line in LinesBack::new(&file, metadata.len()) {
            let line = line?;
            if line.is_ended || !line.bytes.iter().zip(START).all(|(byte, ours)| byte == ours) {
                return Ok(serde_json::from_slice(&line.bytes).ok());
            }
            self.output.set_len(line.start)?;
        }
        Ok(None)
    }
}
