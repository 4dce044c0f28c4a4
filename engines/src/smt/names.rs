//! The names that a command introduces. The standard forbids a theory's own, and solvers take them.

use super::syntax::{Command, Token};

const CORE: &[&str] = &["true", "false", "not", "and", "or", "xor", "=>", "=", "distinct", "ite"];

/// In a logic without their theory these are free names.
#[rustfmt::skip]
const THEORIES: &[&str] = &[
    "+", "-", "*", "/", "<", "<=", ">", ">=", "div", "mod", "abs", "to_real", "to_int", "is_int",
    "select", "store", "concat", "bvnot", "bvand", "bvor", "bvnand", "bvnor", "bvxor", "bvxnor", "bvcomp", "bvneg",
    "bvadd", "bvsub", "bvmul", "bvudiv", "bvurem", "bvsdiv", "bvsrem", "bvsmod", "bvshl", "bvlshr", "bvashr",
    "bvult", "bvule", "bvugt", "bvuge", "bvslt", "bvsle", "bvsgt", "bvsge",
];
const SORTS: &[&str] = &["Int", "Real"];
const THEORY_PREFIXES: &[&str] = &["str.", "re.", "fp."];

#[derive(Debug, PartialEq)]
pub enum Clash<'a> {
    /// Every logic has it, so the assertions do not say what they seem to.
    Core(&'a str),
    Theory(&'a str),
}

/// What a list is, by where it stands.
#[derive(Clone, Copy)]
enum List<'a> {
    /// A command or a term, with its first word.
    Form(&'a str),
    /// Of `let`, a quantifier or a function: `((name ...) ...)`.
    Variables,
    Variable,
    /// Of `define-funs-rec`: `((name variables sort) ...)`.
    Signatures,
    Signature,
    /// Of `match`: `((pattern term) ...)`.
    Cases,
    Case,
    /// A pattern or a datatype. Any word in it may be a new name.
    Words,
    /// Of a sort or a datatype: `(name ...)`.
    Parameters,
}

impl List<'_> {
    fn list_at(self, place: usize, previous: &str) -> Self {
        match (self, place) {
            (Self::Form("declare-datatypes" | "declare-codatatypes"), 1) | (Self::Form("define-sort"), 2) => {
                Self::Parameters
            }
            (Self::Words, 1) if previous == "par" => Self::Parameters,
            (Self::Form("let" | "forall" | "exists" | "lambda") | Self::Signature, 1)
            | (Self::Form("define-fun" | "define-fun-rec"), 2) => Self::Variables,
            (Self::Variables, _) => Self::Variable,
            (Self::Form("define-funs-rec"), 1) => Self::Signatures,
            (Self::Signatures, _) => Self::Signature,
            (Self::Form("match"), 2..) => Self::Cases,
            (Self::Cases, _) => Self::Case,
            (Self::Form("declare-datatype" | "declare-datatypes"), _)
            | (Self::Form("declare-codatatype" | "declare-codatatypes"), _)
            | (Self::Words | Self::Parameters, _)
            | (Self::Case, 0) => Self::Words,
            _ => Self::Form(""),
        }
    }
}

pub fn clashes<'a>(command: &Command<'a>) -> Vec<Clash<'a>> {
    let (mut list, mut place, mut outer) = (List::Form(symbol(command.name)), 1, Vec::new());
    let (mut clashes, mut previous) = (Vec::new(), "");
    let defines = command.name.starts_with(b"declare-") || command.name.starts_with(b"define-");
    for token in &command.arguments {
        match token {
            Token::Open => {
                outer.push((list, place + 1));
                (list, place) = (list.list_at(place, previous), 0);
            }
            Token::Close => (list, place) = outer.pop().unwrap_or((list, place)),
            Token::Atom(atom) => {
                let name = symbol(atom);
                let is_defined = previous == ":named"
                    || (defines && outer.is_empty() && place == 1)
                    || matches!((list, place), (List::Signature, 0));
                let is_bound = matches!(
                    (list, place),
                    (List::Variable | List::Case, 0) | (List::Words | List::Parameters, _)
                );
                // As in the selector `(size Int)`.
                let uses_sort = matches!((list, place), (List::Words, 1..)) && SORTS.contains(&name);
                if (is_defined || is_bound) && CORE.contains(&name) {
                    clashes.push(Clash::Core(name));
                } else if (is_defined || (is_bound && !uses_sort)) && is_of_a_theory(name) {
                    clashes.push(Clash::Theory(name));
                }
                (list, place) = match (list, place) {
                    (List::Form(_), 0) => (List::Form(name), 1),
                    // Z3 also takes `(match term (case pattern term) ...)`.
                    (List::Cases, 0) => (List::Case, 0),
                    _ => (list, place + 1),
                };
                previous = name;
            }
        }
    }
    clashes
}

/// `|not|` is `not`.
fn symbol(atom: &[u8]) -> &str {
    str::from_utf8(atom).unwrap_or_default().trim_matches('|')
}

fn is_of_a_theory(name: &str) -> bool {
    SORTS.contains(&name)
        || THEORIES.contains(&name)
        || THEORY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::super::syntax::Commands;
    use super::*;

    fn found(text: &str) -> Vec<Clash<'_>> {
        clashes(&Commands::new(text.as_bytes()).read().unwrap().unwrap())
    }

    #[test]
    fn every_way_to_introduce_a_name_is_seen() {
        for form in [
            "(declare-const N Bool)",
            "(declare-fun |N| (Int Int) Bool)",
            "(define-fun N ((p Bool)) Bool p)",
            "(define-fun f ((p Bool) (N Bool)) Bool p)",
            "(define-funs-rec ((f ((p Bool)) Bool) (N ((p Bool)) Bool)) (p p))",
            "(define-funs-rec ((f ((N Bool)) Bool)) (p))",
            "(assert (or p (! q :named N)))",
            "(assert (! q:named N))",
            "(assert (let ((a (f (g b))) (N p)) a))",
            "(assert (let ((a (|let| ((N#b0)) b))) a))",
            "(assert (forall ((N Bool)) p))",
            "(assert (match t ((nil p) (N q))))",
            "(assert (match t (((cons N rest) q))))",
            "(assert (match t (case nil p) (case (cons N rest) q)))",
            "(declare-datatypes ((T 0)) (((N (a Int) (b Int)))))",
            "(declare-datatype T ((make (N Bool))))",
            "(declare-datatypes () ((T a N)))",
            "(declare-codatatype T ((make (N T))))",
        ] {
            for name in CORE {
                assert_eq!(found(&form.replace('N', name)), [Clash::Core(name)], "{form}");
            }
            assert_eq!(found(&form.replace('N', "+")), [Clash::Theory("+")], "{form}");
        }
    }

    #[test]
    fn using_a_name_is_no_clash() {
        for text in [
            "(assert true)",
            "(define-fun f ((a Int)) Bool (and (not true) (> (mod a 2) 0)))",
            "(define-const c Bool false)",
            "(define-funs-rec ((f ((p Bool)) Bool)) ((not p)))",
            "(assert (let ((a true) (b (not a))) (or (and a b) false)))",
            "(assert (! (not p) :named a :pattern ((= p true))))",
            "(assert (match (ite p a b) ((nil true) ((cons a b) (not a)))))",
            "(declare-datatype T ((make (a Int))))",
            "(declare-datatypes ((T 1)) ((par (X) ((make (a (Array Int Real)))))))",
        ] {
            assert_eq!(found(text), [], "{text}");
        }
    }

    #[test]
    fn another_theorys_name_is_told_from_the_cores() {
        for name in ["mod", "bvadd", "str.len", "Real"] {
            assert_eq!(found(&format!("(define-fun {name} () Int 0)")), [Clash::Theory(name)]);
        }
        for text in [
            "(declare-datatypes ((Real 0)) (((make (a Int)))))",
            "(declare-datatype T (par (X Real) ((make (a Real)))))",
            "(define-sort S (X Real) Real)",
        ] {
            assert_eq!(found(text), [Clash::Theory("Real")], "{text}");
        }
    }
}
