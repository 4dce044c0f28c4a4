use serde_json::Value;

use super::*;
use crate::{Trust, mangle};

fn question(declaration: Option<&str>, statement: Option<&str>) -> ProofQuestion {
    ProofQuestion {
        declaration: declaration.map(Into::into),
        statement: statement.map(Into::into),
        project: None,
    }
}

/// What the judge prints for these theorems, on this axiom.
fn report(theorems: &[&str], axiom: &str) -> String {
    let theorems = theorems
        .iter()
        .map(|name| serde_json::json!({"name": name, "statement": "True", "definitions": [], "node": 1}));
    let axioms = serde_json::json!([{"name": axiom, "usedBy": "a"}]);
    serde_json::json!({"theorems": Vec::from_iter(theorems), "axioms": axioms, "nodes": [["True", []], ["statement", [0]]]}).to_string() + "\n"
}

fn verdict(question: &ProofQuestion, file: &str, diagnostics: &str, output: &str) -> Option<Verdict> {
    let Judged { kernel, readings } = Judged::read(output)?;
    Some(verdict::judge(question, &Outline::of(file), diagnostics, &kernel.ok()?, &readings))
}

#[test]
fn a_named_proof_needs_standard_axioms_and_the_statement_asked_for() {
    let sound = report(&["a"], "propext");
    for (statement, output, expected) in [
        (None, sound.clone(), "kernel accepted a"),
        (None, report(&["a"], "sorryAx"), "a rests on `sorry`"),
        (None, report(&["a"], "mine"), "a rests on the axiom mine"),
        (None, report(&[], "propext"), "no proof with the full name a"),
        (Some("True"), sound.clone() + "{\"same\":true}", "kernel accepted a"),
        (Some("True"), sound.clone() + "{\"same\":false}", MISSTATED),
        (Some("True"), sound.clone() + "{\"problem\":\"x\"}", "cannot read the statement"),
        (Some("True"), sound, "was not compared"),
    ] {
        let verdict = verdict(&question(Some("a"), statement), "", "", &output).unwrap();
        assert!(verdict.message.contains(expected), "{verdict:?}");
        assert_eq!(verdict.trust() == Trust::Proved, expected.contains("accepted"));
    }
    assert!(Judged::read("{\"problem\":\"refused\"}").is_some_and(|judged| judged.kernel.is_err()));
}

#[test]
fn a_whole_file_needs_each_theorem_that_a_reader_sees() {
    for (file, diagnostics, compiled, expected) in [
        ("theorem a theorem B.a", "declaration uses x\nsorry", &["a", "B.a", "made"][..], "accepted all 2"),
        ("theorem a theorem B.a", "", &["a"], "B.a never reached"),
        ("theorem a", "", &["made"], "a never reached"),
        ("def a", "", &["made"], "states no theorem"),
        ("theorem a #exit", "", &["a"], "`#exit`"),
        ("theorem a", "using 'exit' to interrupt Lean", &["a"], "`#exit`"),
        ("theorem a", "declaration uses 'sorry'", &["a"], "uses `sorry`"),
    ] {
        let verdict =
            verdict(&question(None, None), file, diagnostics, &report(compiled, "propext")).unwrap();
        assert!(verdict.message.contains(expected), "{verdict:?}");
        assert_eq!(verdict.trust() == Trust::Proved, expected.contains("accepted"));
    }
    let output = report(&["a", "made"], "propext") + "{\"same\":true}\n{\"same\":false}";
    let trust = |file| verdict(&question(None, Some("True")), file, "", &output).unwrap().trust();
    assert_eq!((trust("theorem a"), trust("theorem made")), (Trust::Proved, Trust::Unverified));
}

#[test]
fn a_mangled_report_proves_nothing_unless_it_still_says_all_that_a_proof_needs() {
    let samples = [("propext", true), ("sorryAx", true), ("propext", false)]
        .map(|(axiom, same)| format!("{}{{\"same\":{same}}}\n", report(&["a"], axiom)));
    let words =
        ["{\"same\":true}\n", "{\"problem\":\"x\"}\n", "\"axioms\":[],", "\"same\":true,", "[true]\n", "99"];
    let (question, mut proved) = (question(Some("a"), Some("True")), 0);
    mangle::each(3000, &samples.each_ref().map(String::as_str), &words, |output| {
        let output = String::from_utf8_lossy(output);
        if verdict(&question, "", "", &output).is_some_and(|verdict| verdict.trust() == Trust::Proved) {
            proved += 1;
            let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            assert!(lines.len() == 2 && lines[1]["same"] == true);
            assert!(lines[0]["axioms"].as_array().unwrap().iter().all(|axiom| axiom["name"] == "propext"));
        }
    });
    assert!(proved > 10, "{proved}");
}

#[test]
fn a_mangled_file_has_an_outline_that_keeps_its_first_theorem() {
    let sample = "/- a /- b -/ -/\ndef s := (\"x\\\"\", '\"', r#\"y\"#)\n-- é\nlemma «b c».d₁ : True := trivial\n#exit\n";
    let words = ["/-", "-/", "--", "r#\"", "«", "»", "'\\", "theorem ", "∀", "𝒪"];
    mangle::each(3000, &[sample], &words, |rest| {
        let file = format!("theorem first : True := trivial\n{}", String::from_utf8_lossy(rest));
        let theorems = Outline::of(&file).theorems;
        assert_eq!(theorems[0], "first");
        assert!(theorems.iter().all(|name| name.contains(outline::last_part(name))));
    });
}
