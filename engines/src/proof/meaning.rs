//! Hashes what a theorem says, so that two checks can be told to be about the same claim.

use th_evidence::sha256;

/// A label, and earlier nodes. The judge prints terms so, because they share their parts.
pub type Node = (String, Vec<usize>);

/// Each node's hash covers all beneath it, and nothing of its place in the list.
pub fn hashes(nodes: &[Node]) -> Option<Vec<String>> {
    let mut hashes: Vec<String> = Vec::with_capacity(nodes.len());
    for (label, parts) in nodes {
        let parts = parts.iter().map(|part| hashes.get(*part)).collect::<Option<Vec<_>>>()?;
        hashes.push(sha256(serde_json::json!([label, parts]).to_string()));
    }
    Some(hashes)
}
