use serde_json::{Value, json};
use th_evidence::Workspace;
use th_evidence::stored::Stored;

use super::*;

const FILE: &str = "A.lean";

fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

fn source(text: &str) -> Value {
    json!({"path": FILE, "sha256": th_evidence::sha256(text)})
}

fn smt(changes: Value) -> Value {
    with(json!({"kind": "smt", "solver": "z3", "expect": "unsat", "source": source("claimed")}), changes)
}

fn algebra(changes: Value) -> Value {
    let question = json!({"kind": "cas", "operation": "integrate", "expression": "1", "result": "x", "variable": "x", "cas": "maxima"});
    with(question, changes)
}

fn proof(changes: Value) -> Value {
    with(
        json!({"kind": "proof", "declaration": "goal", "statement": "P", "source": source("claimed")}),
        changes,
    )
}

/// A check that earned its label for this question.
fn passed(question: Value) -> Value {
    let found = match question["kind"].as_str().unwrap() {
        "smt" => {
            json!({"status": "unsat", "trust": "smt-checked", "queries": [{"line": 1, "status": "unsat"}]})
        }
        "cas" => {
            json!({"status": "passed", "trust": "cross-checked", "opinions": {"maxima": "equal", "sympy": "equal"}})
        }
        _ => json!({"status": "accepted", "trust": "proved", "theorems": meaning("first")}),
    };
    let rest = json!({
        "message": "", "networkAccess": "none", "source": source(""), "timeoutMs": 1, "backend": {"id": "z3"},
        "engines": [], "runIds": [], "runs": [],
    });
    with(with(rest, found), question)
}

fn failed(status: &str, question: Value) -> Value {
    with(passed(question), json!({"status": status, "trust": "unverified"}))
}

fn meaning(hash: &str) -> Value {
    json!([{"name": "goal", "statement": "P", "definitions": ["P"], "meaning": hash}])
}

fn signed<T: serde::de::DeserializeOwned>(record: &Value) -> Signed<T> {
    let record = serde_json::from_value(record.clone()).unwrap();
    Signed { id: String::new(), created_at: String::new(), path: "receipt".into(), record }
}

/// With `text` in the file. A check is of the present sources unless it has the key `outdated`.
fn standing(text: &str, needs: &[Value], checks: &[Value]) -> Standing {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(FILE), text).unwrap();
    let checks = checks.iter().map(|check| StoredCheck {
        signed: signed(check),
        sources: check.get("outdated").is_none().then(Vec::new),
    });
    let review = Review {
        workspace: &Workspace::open(&folder.path().canonicalize().unwrap()).unwrap(),
        stored: Stored::default(),
        claims: vec![signed(&json!({"statement": "s", "needs": needs}))],
        checks: checks.collect(),
        engine_runs: Vec::new(),
        findings: Vec::new(),
    };
    review.standings().remove(0)
}

fn state(need: Value, checks: &[Value]) -> State {
    let standing = standing("claimed", &[need], checks);
    assert_eq!(standing.label != Label::Unverified, standing.state == State::Met);
    standing.state
}

#[test]
fn a_failed_check_of_the_same_algebra_vetoes_one_that_passed() {
    for (opinions, expected) in [
        (json!({"maxima": "equal", "sympy": "different"}), State::Rejected),
        (json!({"maxima": "equal", "sympy": "wrong-form"}), State::Rejected),
        (json!({"sage": "undefined", "sympy": "equal"}), State::Rejected),
        (json!({"maxima": "undecided", "sympy": "equal"}), State::Rejected),
        (json!({"sage": "undecided", "sympy": "equal"}), State::Met),
    ] {
        let (yes, no) =
            (passed(algebra(json!({}))), failed("failed", algebra(json!({"opinions": opinions}))));
        assert_eq!(state(algebra(json!({})), &[yes.clone(), no.clone()]), expected, "{opinions}");
        assert_eq!(state(algebra(json!({})), &[no, yes]), expected, "{opinions}");
    }
}

#[test]
fn the_other_answer_vetoes_even_from_a_check_that_earned_nothing() {
    for (query, expected) in [
        (json!({"line": 1, "status": "sat"}), State::Rejected),
        (json!({"line": 1, "status": "error", "unconfirmed": ["unsat", "sat"]}), State::Rejected),
        (json!({"line": 1, "status": "unknown", "unconfirmed": ["unsat"]}), State::Met),
    ] {
        let checks = [failed("error", smt(json!({"queries": [query]}))), passed(smt(json!({})))];
        assert_eq!(state(smt(json!({})), &checks), expected, "{query}");
    }
}

#[test]
fn a_proof_in_an_edited_project_counts_only_with_the_meaning_that_was_claimed() {
    let in_project =
        |hash: &str, changes| with(proof(json!({"project": ".", "projectSha256": hash})), changes);
    let (need, before) =
        (in_project("then", json!({})), passed(in_project("then", json!({"outdated": true}))));
    let after = |hash| passed(in_project("now", json!({"theorems": meaning(hash)})));
    assert_eq!(state(need.clone(), &[passed(need.clone())]), State::Met);
    assert_eq!(state(need.clone(), &[before.clone(), after("first")]), State::Met);
    assert_eq!(state(need.clone(), &[before, after("weaker")]), State::Stale);
    assert_eq!(state(need, &[after("first")]), State::Stale);
    assert_eq!(state(proof(json!({"project": "."})), &[after("first")]), State::Stale);
}
