//! Damaged ledgers, envelopes and lines: none verifies, and none stops a reader.

#[path = "../../tests/mangle.rs"]
mod mangle;

use std::fs;

use serde_json::{Value, json};
use th_evidence::json_lines::JsonLines;
use th_evidence::verification::{Demands, verify_files};
use th_evidence::{LEDGER_FILE, LedgerReader, Predicate, Receipt, Store, Trust};
use th_policy::Host;

#[derive(serde::Serialize)]
struct Note {}

impl Predicate for Note {
    const SCHEMA: &str = "th.note.v1";
    const ID_PREFIX: &str = "note";
}

struct Signer {
    folder: tempfile::TempDir,
    trust: Trust,
    receipts: [Receipt; 3],
}

impl Signer {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let host = Host {
            variables: Default::default(),
            state: folder.path().join("state"),
            ..Host::current().unwrap()
        };
        let store = Store::open(&host).unwrap();
        let receipts = [(); 3].map(|()| store.sign(&Note {}).unwrap());
        Self { folder, trust: Trust::new(vec![store.public_key().clone()]), receipts }
    }

    /// The ids that a reader finds in this ledger, newest first, if it verifies.
    fn verified(&self, ledger: &[u8]) -> Option<Vec<String>> {
        let path = self.folder.path().join(LEDGER_FILE);
        fs::write(&path, ledger).unwrap();
        let ids = LedgerReader::open(&path)
            .unwrap()
            .newest_first()
            .flatten()
            .map(|receipt| receipt.id().into())
            .collect();
        let found = verify_files(&[path], &self.trust, &Demands::default(), &|_| {});
        found.is_ok_and(|found| found.verified).then_some(ids)
    }

    fn envelope(&self) -> Value {
        serde_json::from_str(self.receipts[0].line()).unwrap()
    }
}

#[test]
fn a_mangled_ledger_verifies_only_as_the_start_of_what_was_signed() {
    let (signer, stranger) = (Signer::new(), Signer::new());
    let ledger = signer.receipts.each_ref().map(Receipt::line).concat();
    let words = ["{\n", "}\n", "\0\n", "{\n\0\n", "\u{feff}", stranger.receipts[1].line()];
    let mut verified = 0;
    mangle::each(300, &[&ledger], &words, |ledger| {
        let Some(ids) = signer.verified(ledger) else { return };
        verified += 1;
        let signed = signer.receipts.each_ref().map(Receipt::id);
        assert!(ids.iter().rev().eq(&signed[..ids.len()]), "{ids:?}");
    });
    assert!(verified > 3, "{verified}");
}

#[test]
fn entries_cannot_hide_in_what_looks_like_a_torn_line() {
    let (signer, stranger) = (Signer::new(), Signer::new());
    let (own, foreign) = (signer.receipts[0].line(), stranger.receipts[1].line());
    assert!(signer.verified(format!("{own}{{\"pay\0\0").as_bytes()).is_some());
    assert_eq!(signer.verified(format!("{own}{{\n\0\n{foreign} ").as_bytes()), None);
}

#[test]
fn any_of_an_envelopes_signatures_counts_and_is_the_one_that_is_kept() {
    let signer = Signer::new();
    let mut envelope = signer.envelope();
    envelope["signatures"] = json!([Signer::new().envelope()["signatures"][0], envelope["signatures"][0]]);
    let verified = signer.trust.verify_bytes(envelope.to_string().as_bytes()).unwrap();
    assert_eq!(verified.exact_line(), signer.receipts[0].line());
}

#[test]
fn what_other_dsse_verifiers_cannot_decode_is_refused() {
    let signer = Signer::new();
    let mut envelope = signer.envelope();
    let as_array = json!([envelope["payloadType"], envelope["payload"], envelope["signatures"]]);
    envelope["signatures"] = json!([{"sig": "?"}, envelope["signatures"][0]]);
    for refused in [as_array, envelope] {
        assert!(signer.trust.verify_bytes(refused.to_string().as_bytes()).is_err(), "{refused}");
    }
}

#[test]
fn a_mangled_line_is_read_as_json_reads_it_or_refused() {
    let sample =
        "{\"command\": [\"a\", \"\\u00e9\"], \"id\": 7}\r\n\n{\"id\": \"b\", \"files\": {\"id\": \"\\n\"}}\n";
    let mut read = 0;
    mangle::each(3000, &[sample], &["[", "{\"a\":", "\u{feff}", "\\ud800", "1e999"], |input| {
        let lines: Vec<_> = input.split(|byte| *byte == b'\n').collect();
        for line in JsonLines::new(input).map_while(Result::ok) {
            let text = lines[line.number as usize - 1];
            let plain =
                serde_json::from_slice::<Value>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text));
            let (parsed, id) = (line.parse::<Value>().ok(), line.id());
            assert_eq!(parsed, plain.ok().filter(Value::is_object));
            read += usize::from(parsed.is_some());
            assert!(parsed.is_none_or(|object| object.get("id").is_some() == id.is_some()));
        }
    });
    assert!(read > 1000, "{read}");
}

#[test]
fn lines_that_end_in_a_carriage_return_are_refused_with_the_fix() {
    let line = JsonLines::new(&b"{}\r{}\r"[..]).next().unwrap().unwrap();
    assert!(line.parse::<Value>().unwrap_err().contains("LF or CRLF"));
}
