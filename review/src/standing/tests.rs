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

#[test]
fn only_a_check_of_that_very_question_with_its_label_counts() {
    let elsewhere = json!({"source": {"path": "other", "sha256": ""}});
    let unearned = json!({"trust": "exact-computed"});
    let near_misses = [
        (
            smt as fn(Value) -> Value,
            vec![
                elsewhere.clone(),
                unearned.clone(),
                json!({"queries": []}),
                json!({"queries": [{"line": 1, "status": "unknown"}]}),
            ],
        ),
        (
            algebra,
            vec![
                json!({"operation": "expand"}),
                json!({"expression": "2"}),
                json!({"result": "y"}),
                json!({"variable": "y"}),
                unearned.clone(),
                json!({"status": "error"}),
            ],
        ),
        (
            proof,
            vec![
                elsewhere,
                json!({"declaration": "other"}),
                json!({"statement": "Q"}),
                json!({"project": "."}),
                unearned,
                json!({"status": "error"}),
            ],
        ),
    ];
    for (question, changes) in near_misses {
        assert_eq!(state(question(json!({})), &[passed(question(json!({})))]), State::Met);
        for change in changes {
            assert_eq!(
                state(question(json!({})), &[passed(question(change.clone()))]),
                State::Open,
                "{change}"
            );
        }
    }
    let both = || smt(json!({"solver": "both"}));
    assert_eq!(
        [smt(json!({})), both()].map(|asked| state(both(), &[passed(asked)])),
        [State::Open, State::Met]
    );
    let expanded = |variable| algebra(json!({"operation": "expand", "variable": variable}));
    assert_eq!(state(expanded("x"), &[passed(expanded("y"))]), State::Met);
    assert_eq!(state(proof(json!({"statement": null})), &[passed(proof(json!({})))]), State::Met);
}

#[test]
fn after_an_edit_only_a_stated_theorem_of_unchanged_meaning_counts() {
    let edited = |theorems| passed(proof(json!({"source": source("edited"), "theorems": theorems})));
    let before = failed("rejected", proof(json!({"outdated": true})));
    let of_the_library = json!([{"name": "goal", "statement": "P", "definitions": [], "meaning": "any"}]);
    for (need, checks, expected) in [
        (proof(json!({})), vec![before.clone(), edited(meaning("first"))], State::Met),
        (proof(json!({})), vec![before.clone(), edited(meaning("weaker"))], State::Stale),
        (proof(json!({})), vec![edited(of_the_library)], State::Met),
        (proof(json!({})), vec![passed(proof(json!({"outdated": true})))], State::Stale),
        (proof(json!({})), vec![before.clone()], State::Open),
        (proof(json!({"statement": null})), vec![before, edited(meaning("first"))], State::Stale),
        (smt(json!({})), vec![], State::Stale),
    ] {
        assert_eq!(standing("edited", &[need], &checks).state, expected, "{checks:?}");
    }
}

#[test]
fn a_claim_has_its_weakest_label_and_a_gap_for_each_need_that_falls_short() {
    for (need, label) in [(smt(json!({})), Label::SmtChecked), (proof(json!({})), Label::Proved)] {
        let checks = [passed(need.clone())];
        assert_eq!(standing("claimed", &[need], &checks).label, label);
    }
    let needs = [proof(json!({})), algebra(json!({}))];
    let unattested = passed(algebra(json!({"networkAccess": "unknown"})));
    let met = standing("claimed", &needs, &[passed(proof(json!({}))), unattested]);
    assert_eq!((met.label, met.gaps(false).count()), (Label::CrossChecked, 0));
    std::assert_matches!(&Vec::from_iter(met.gaps(true))[..], [gap] if gap.detail.contains("integrate"));
    assert!(met.needs.iter().all(|need| need.command.is_some()));

    let rejected =
        standing("claimed", &needs, &[failed("rejected", proof(json!({}))), passed(algebra(json!({})))]);
    assert_eq!((rejected.label, rejected.needs[0].label), (Label::Unverified, Label::Unverified));
    assert_eq!(Vec::from_iter(rejected.gaps(false).map(|gap| gap.kind)), [GapKind::Rejected]);
}

#[test]
fn a_claim_is_found_by_its_own_id_alone() {
    let folder = tempfile::tempdir().unwrap();
    let claim = |id: &str| Signed { id: id.into(), ..signed(&json!({"statement": id, "needs": []})) };
    let review = Review {
        workspace: &Workspace::open(&folder.path().canonicalize().unwrap()).unwrap(),
        stored: Stored::default(),
        claims: vec![claim("first"), claim("second")],
        checks: Vec::new(),
        engine_runs: Vec::new(),
        findings: Vec::new(),
    };
    let found = review.standing_of("second").unwrap();
    assert_eq!((&*found.statement, found.state, found.label), ("second", State::Open, Label::Unverified));
    assert!(review.standing_of("third").is_err());
}
