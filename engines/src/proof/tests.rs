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
