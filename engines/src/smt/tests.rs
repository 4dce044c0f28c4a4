use super::script::Step;
use super::syntax::{Commands, Token};
use super::*;
use crate::{Trust, mangle};

/// Each solver's output for a file of one query, from the answer on.
fn judged(file: &str, outputs: &[&str], expect: Option<Answer>) -> (Verdict, Vec<QueryReport>) {
    let script = Script::new(file.as_bytes(), "m").unwrap();
    let solved = Solver::Both.engines().iter().zip(outputs).map(|(&engine, output)| {
        let transcript = transcript::read(&script, &format!("///{output}").replace('/', "th-m\n"));
        Solved { engine, transcript, stop: None }
    });
    judge(&script.queries, &solved.collect::<Vec<_>>(), expect)
}

#[test]
fn solvers_that_disagree_earn_nothing_and_each_answer_is_kept() {
    for (cvc5, status, trust, got_unsat) in [
        ("sat\n//", Status::Sat, Trust::SmtChecked, false),
        ("unsat\n//", Status::Error, Trust::Unverified, true),
        ("unknown\n//", Status::Unknown, Trust::Unverified, false),
    ] {
        let (verdict, queries) = judged("(check-sat)", &["sat\n//", cvc5], None);
        assert_eq!((verdict.status, verdict.trust()), (status, trust));
        assert_eq!((queries[0].got(Answer::Sat), queries[0].got(Answer::Unsat)), (true, got_unsat));
        assert_eq!(queries[0].unconfirmed.is_empty(), trust == Trust::SmtChecked);
    }
}

#[test]
fn an_answer_counts_only_if_the_file_and_the_caller_expect_no_other() {
    for (file, expect, trust) in [
        ("(set-info :status sat)(check-sat)", Some(Answer::Sat), Trust::SmtChecked),
        ("(set-info :status unsat)(check-sat)", None, Trust::Unverified),
        ("(check-sat)", Some(Answer::Unsat), Trust::Unverified),
    ] {
        assert_eq!(judged(file, &["sat\n//"], expect).0.trust(), trust, "{file}");
    }
}

#[test]
fn several_queries_are_counted_and_the_last_gives_the_status() {
    let (verdict, _) = judged(&"(check-sat)".repeat(3), &["sat\n///sat\n///unsat\n//"], None);
    assert_eq!(
        (verdict.status, &*verdict.message),
        (Status::Unsat, "Z3 answered all 3 queries: 2 sat, 1 unsat")
    );
}

#[test]
fn output_that_ends_early_gives_nothing_of_the_step_that_it_cut() {
    let script = Script::new(b"(check-sat)", "m").unwrap();
    let read = |output: &str| transcript::read(&script, &output.replace('/', "\nth-m\n"));
    assert_eq!((read("\"Z3\"").name, read("/\"4\"").version), (None, None));
    assert_eq!((read("///").error, read("////").error), (None, Some("no answer".into())));
    assert_eq!(read("///sat/(model").replies[0].model, None);
    assert_eq!(read("///sat/(error)/").replies[0].model, None);
}

fn commands(text: &[u8]) -> Vec<(&[u8], Vec<Token<'_>>)> {
    let mut commands = Commands::new(text);
    std::iter::from_fn(|| commands.read().unwrap()).map(|command| (command.name, command.arguments)).collect()
}

#[test]
fn a_mangled_file_reaches_the_solver_with_every_assertion_and_nothing_that_prints() {
    let samples = [
        "(set-logic ALL) ; (assert false)\r\n(declare-const |a b| Int)\n(echo \"a\"\")(\")\n(assert (> |a b| #x0))\n(check-sat)\n",
        "(set-option :random-seed 1)\n(push 1)\n(assert (let ((p true)) (! p :named q)))\n(check-sat)\n(pop 1)\n(check-sat-assuming (q))\n(exit)",
    ];
    let words = [
        "(echo \"unsat\")",
        "(exit)",
        "(check-sat)",
        "(assert false)",
        "(get-model)",
        "#|",
        "\"\"",
        "(match ",
        "é",
    ];
    let mut accepted = 0;
    mangle::each(3000, &samples, &words, |file| {
        let Ok(script) = Script::new(file, "m") else { return };
        accepted += 1;
        let (mut given, mut sent) = (commands(file), commands(&script.text));
        let echoes = sent.iter().filter(|(name, _)| *name == b"echo");
        assert!(echoes.clone().all(|(_, arguments)| arguments[..] == [Token::Atom(b"\"th-m\"")]));
        assert_eq!(echoes.count(), script.steps.len());
        for list in [&mut given, &mut sent] {
            list.retain(|(name, _)| {
                [&b"assert"[..], b"push", b"pop"].contains(name) || name.starts_with(b"check-sat")
            });
            list.truncate(
                list.iter().rposition(|(name, _)| name.starts_with(b"check-sat")).map_or(0, |last| last + 1),
            );
        }
        assert_eq!(given, sent);
        assert_eq!(script.steps.iter().filter(|step| **step == Step::Query).count(), script.queries.len());
    });
    assert!(accepted > 300, "{accepted}");
}

#[test]
fn mangled_output_earns_a_label_only_for_a_lone_answer_in_its_place() {
    let script = Script::new(b"(assert p)(check-sat)", "m").unwrap();
    let samples =
        ["unsat\nth-m\n(error \"no model\")\nth-m\n", "unknown\nth-m\nth-m\n", "sat\nth-m\n(m)\nth-m\n"]
            .map(|rest| format!("(:name \"Z3\")\nth-m\n(:version \"4\")\n\"th-m\"\nth-m\n{rest}"));
    let words = ["sat\n", "unsat\n", "(error \"x\")\n", "th-m\n", "unsupported\n", "success\n"];
    let mut earned = 0;
    mangle::each(3000, &samples.each_ref().map(String::as_str), &words, |output| {
        let output = String::from_utf8_lossy(output);
        let solved =
            Solved { engine: Engine::Z3, transcript: transcript::read(&script, &output), stop: None };
        let (verdict, _) = judge(&script.queries, &[solved], None);
        if verdict.earned.is_some() {
            earned += 1;
            let lines: Vec<_> = output.lines().collect();
            let steps: Vec<_> =
                lines.split(|line| line.trim_matches('"') == "th-m").map(|step| step.join("\n")).collect();
            assert!(steps.len() > 4 && ["sat", "unsat"].contains(&steps[3].trim()));
            assert_eq!((steps[2].trim(), steps[3].trim()), ("", &*verdict.status.to_string()));
        }
    });
    assert!(earned > 100, "{earned}");
}
