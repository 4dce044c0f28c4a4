use fastrand::Rng;

use super::expression::{FUNCTIONS, Operator};
use super::*;
use crate::{Trust, mangle};

fn trust(sympy: Reply, maxima: Result<Reply, Stop>, computed: bool) -> Trust {
    let verdict = judge(sympy, Engine::Maxima, maxima, computed, &Variables::default());
    verdict.map_or(Trust::Unverified, |verdict| verdict.trust())
}

fn reply(verdict: Opinion) -> Reply {
    Reply { verdict, detail: String::new() }
}

#[test]
fn only_two_opinions_of_equal_are_cross_checked() {
    use Opinion::*;
    let opinions = [Equal, Different, Undecided, Undefined, WrongForm, Question, Computed];
    for (sympy, maxima, computed) in
        opinions.iter().flat_map(|a| opinions.iter().flat_map(move |b| [(*a, *b, false), (*a, *b, true)]))
    {
        let expected = match (sympy, maxima, computed) {
            (Equal, Equal, _) => Trust::CrossChecked,
            (Equal, Undecided, true) => Trust::ExactComputed,
            _ => Trust::Unverified,
        };
        assert_eq!(trust(reply(sympy), Ok(reply(maxima)), computed), expected);
    }
}

#[test]
fn without_a_second_opinion_only_a_computed_result_has_a_label() {
    let missing = || Err(Stop::Unavailable(String::new()));
    assert_eq!(trust(reply(Opinion::Equal), missing(), true), Trust::ExactComputed);
    assert_eq!(trust(reply(Opinion::Equal), missing(), false), Trust::Unverified);
    assert_eq!(trust(reply(Opinion::Equal), Err(Stop::Limit(String::new())), true), Trust::Unverified);
    let asked = judge(
        reply(Opinion::Equal),
        Engine::Maxima,
        Ok(reply(Opinion::Question)),
        true,
        &Variables::default(),
    );
    std::assert_matches!(asked, Err(Stop::Broken(message)) if message.starts_with("Maxima asked"));
}

fn question(operation: Operation, expression: &str, computed: bool) -> CasQuestion {
    let (expression, result) = (expression.into(), Some("0".into()));
    CasQuestion { operation, expression, result, variable: None, cas: Cas::Maxima, computed }
}

#[test]
fn only_a_computed_result_takes_its_variable_from_the_expression() {
    use Operation::*;
    for (operation, expression, computed, expected) in [
        (Differentiate, "t", false, Some("x")),
        (Differentiate, "t", true, Some("t")),
        (Differentiate, "t*x", true, Some("x")),
        (Integrate, "2", true, Some("x")),
        (Expand, "s*t", true, Some("x")),
        (Integrate, "s*t", true, None),
    ] {
        let mut question = question(operation, expression, computed);
        assert_eq!(question.settle().is_ok(), expected.is_some(), "{question:?}");
        assert_eq!(question.variable.as_deref(), expected, "{question:?}");
    }
}

#[test]
fn only_calculus_on_other_variables_lacks_its_own() {
    use Operation::*;
    for (operation, expression, expected) in
        [(Integrate, "t", true), (Integrate, "t*x", false), (Integrate, "2", false), (Expand, "t", false)]
    {
        let problem = Problem::read(&mut question(operation, expression, false)).unwrap();
        assert_eq!(problem.lacks_variable, expected, "{operation:?} {expression}");
    }
}

#[test]
fn the_engine_that_was_named_is_asked_beside_sympy() {
    for (cas, engine) in [(Cas::Maxima, Engine::Maxima), (Cas::Sage, Engine::Sage)] {
        let question = CasQuestion { cas, ..question(Operation::Expand, "x", false) };
        assert_eq!(question.engines(), [engine, Engine::Sympy]);
    }
}

#[test]
fn mangled_output_says_equal_only_in_a_whole_reply_after_the_version() {
    let samples = ["equal", "undecided"]
        .map(|word| format!("loading\nth-version 1\nth-reply {{\"verdict\": \"{word}\"}}\n"));
    let words = ["th-reply ", "th-version 2\n", "equal", "\"verdict\": \"equal\",", "th-reply [\"equal\"]\n"];
    let two_verdicts = r#"th-reply {"verdict": "equal", "verdct": "undecided"}"#;
    assert!(engines::read(&format!("th-version 1\n{two_verdicts}")).unwrap().1.is_none());
    let mut agreed = 0;
    mangle::each(3000, &samples.each_ref().map(String::as_str), &words, |output| {
        let output = String::from_utf8_lossy(output);
        let Some((_, Some(said))) = engines::read(&output) else { return };
        if trust(reply(Opinion::Equal), Ok(said), false) != Trust::Unverified {
            agreed += 1;
            let ours: Vec<_> = output.lines().filter(|line| line.starts_with("th-")).collect();
            assert!(
                ours[0].starts_with("th-version ")
                    && ours[1].contains("\"equal\"")
                    && !ours[1].contains("\"undecided\"")
            );
        }
    });
    assert!(agreed > 100, "{agreed}");
}

#[test]
fn nothing_of_a_mangled_expression_reaches_an_engine_but_numbers_and_our_own_words() {
    let samples = ["-x^2 + 3.5e-2*sin(y)/(1 - system)", "2**-ln(E)*(pi - arctan(a_1))", "((x))^(2^3)"];
    let words = ["(", "^", "-", "sqrt(", "1e99999", "quit()", "$", "%", "inf", "\u{a0}", "π"];
    let mut read = 0;
    mangle::each(3000, &samples, &words, |text| {
        let Ok(expression) = parser::parse(&String::from_utf8_lossy(text), &mut Variables::default()) else {
            return;
        };
        read += 1;
        let is_ours = |word: &str| {
            FUNCTIONS.contains(&word)
                || ["%pi", "%e"].contains(&word)
                || word.trim_start_matches('v').bytes().all(|byte| byte.is_ascii_digit())
        };
        assert!(expression.to_maxima().split(['(', ')', '+', '-', '*', '/', '^']).all(is_ours));
        assert!(expression.to_json().is_array());
    });
    assert!(read > 200, "{read}");
}

/// A tree, its text with no parenthesis that precedence makes needless, and how tightly that binds.
fn written(random: &mut Rng, depth: u8) -> (Expr, String, u8) {
    let form = random.usize(..7);
    let mut part = |binding: u8| match written(random, depth - 1) {
        (tree, text, own) if own < binding => (Box::new(tree), format!("({text})")),
        (tree, text, _) => (Box::new(tree), text),
    };
    if depth == 0 {
        return (Expr::Variable(0), "x".into(), 4);
    }
    let forms = [
        (Operator::Add, "+", 0),
        (Operator::Sub, " - ", 0),
        (Operator::Mul, "*", 1),
        (Operator::Div, "/", 1),
        (Operator::Pow, "^", 3),
        (Operator::Pow, "**", 3),
    ];
    let Some(&(operator, sign, binding)) = forms.get(form) else {
        let (inner, text) = part(2);
        return (Expr::Neg(inner), format!("-{text}"), 2);
    };
    let (left, right) =
        if operator == Operator::Pow { (part(4), part(2)) } else { (part(binding), part(binding + 1)) };
    (Expr::Binary(operator, left.0, right.0), format!("{}{sign}{}", left.1, right.1), binding)
}

#[test]
fn a_tree_that_is_written_with_the_fewest_parentheses_is_read_back() {
    for seed in 0..1000 {
        let (tree, text, _) = written(&mut Rng::with_seed(seed), 4);
        assert_eq!(parser::parse(&text, &mut Variables::default()), Ok(tree), "{text}");
    }
}
