//! Turns a file into the script that a solver is given.
//!
//! The solver gets only what states the problem, printed from our own tokens. Each step of the
//! script ends by echoing a marker, so that every line of output belongs to a known step.

use std::borrow::Cow;
use std::ops::Range;

use super::Answer;
use super::names::{Clash, clashes};
use super::syntax::{Command, Commands, Token};
use crate::{Engine, SyntaxError};

/// Later queries get no model, which bounds the output of a long incremental file.
const MAX_MODELS: usize = 32;

#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "assert", "declare-const", "declare-datatype", "declare-datatypes", "declare-fun", "declare-sort", "define-const",
    "define-fun", "define-fun-rec", "define-funs-rec", "define-sort", "pop", "push", "reset", "reset-assertions",
    // Z3's objectives and cvc5's extra theories.
    "assert-soft", "maximize", "minimize", "declare-codatatype", "declare-codatatypes", "declare-heap", "declare-pool",
];

const MAX_WARNINGS: usize = 20;

/// These only print. So does every `get-` command.
const PRINTERS: &[&str] = &["apply", "display", "echo", "eval", "help", "labels", "simplify"];

/// Options that steer a search and leave the question alone. Many others change it, as
/// `:global-negate` and `:solve-real-as-int` do, or redirect the answer.
#[rustfmt::skip]
const SEARCH_OPTIONS: &[&str] = &[
    ":global-declarations", ":global-decls", ":random-seed", ":timeout", ":rlimit", ":auto_config", ":auto-config",
    ":smt.auto_config", ":smt.auto-config", ":smt.mbqi", ":smt.ematching", ":smt.random_seed", ":smt.random-seed",
    ":smt.qi.eager_threshold", ":smt.relevancy", ":smt.case_split", ":smt.macro_finder", ":smt.pull_nested_quantifiers",
];

/// Search options that Z3 is not given. It calls an unknown option an error, where cvc5 says `unsupported`.
#[rustfmt::skip]
const CVC5_OPTIONS: &[&str] = &[
    ":finite-model-find", ":fmf-bound", ":full-saturate-quant", ":mbqi", ":nl-ext-tplanes",
    ":arrays-exp", ":fp-exp", ":sets-ext", ":strings-exp", ":strings-fmf", ":uf-lazy-ll",
    ":cegqi", ":cegqi-all", ":sygus-inst", ":macros-quant", ":miniscope-quant", ":var-elim-quant", ":strings-lazy-pp",
    ":re-elim", ":ite-simp", ":simp-ite-compress",
];

/// Options about output, which nobody misses.
const OUTPUT_OPTIONS: &[&str] =
    &[":produce-", ":print-", ":pp.", ":model", ":verbos", ":interactive", ":incremental"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Name,
    Version,
    /// Must print nothing.
    Statements,
    /// May also print `unsupported`: the solver then keeps every theory and its own settings.
    Setting,
    Query,
    Model,
}

#[derive(Debug, PartialEq)]
pub struct Query {
    pub line: usize,
    /// What the file's `:status` says of it.
    pub declared: Vec<Answer>,
}

#[derive(Debug, Default)]
pub struct Script {
    pub text: Vec<u8>,
    pub marker: String,
    pub steps: Vec<Step>,
    pub queries: Vec<Query>,
    pub incremental: bool,
    pub warnings: Vec<String>,
    line: usize,
    /// Where `text` sets one of `CVC5_OPTIONS`.
    cvc5_only: Vec<Range<usize>>,
}

impl Script {
    /// `marker` must be something that the file cannot hold, such as its own hash.
    pub fn new(file: &[u8], marker: &str) -> Result<Self, SyntaxError> {
        let mut script = Self { marker: format!("th-{marker}"), line: 1, ..Self::default() };
        script.add_own("(get-info :name)", Step::Name);
        script.add_own("(get-info :version)", Step::Version);
        let mut commands = Commands::new(file);
        let mut declared = Vec::new();
        let (mut needed, mut exited, mut unasked) = ((script.text.len(), script.steps.len()), false, None);
        while let Some(command) = commands.read()? {
            let offset = command.offset;
            let refusal = |problem: String| SyntaxError::at(file, offset, problem);
            match &*String::from_utf8_lossy(command.name) {
                "check-sat" | "check-sat-assuming" | "check-sat-using" if exited => {
                    return Err(refusal(
                        "this query comes after `(exit)`, so no solver would answer it".into(),
                    ));
                }
                "check-sat" | "check-sat-assuming" | "check-sat-using" => {
                    script.vet(&command).map_err(refusal)?;
                    script.add_query(command, std::mem::take(&mut declared));
                    (needed, unasked) = ((script.text.len(), script.steps.len()), None);
                }
                "set-info" => declared.extend(status(&command)),
                "set-logic" => drop(script.add_setting(&command)),
                "set-option" => script.add_option(&command),
                "exit" => exited = true,
                name if STATEMENTS.contains(&name) => {
                    script.vet(&command).map_err(refusal)?;
                    script.incremental |= name == "push";
                    unasked = unasked.or((name == "assert").then_some(command.line));
                    script.print(&command);
                }
                name if PRINTERS.contains(&name) || name.starts_with("get-") => {}
                name => {
                    return Err(refusal(format!(
                        "`{name:.40}` is not an SMT-LIB command that `th` can check"
                    )));
                }
            }
        }
        script.text.truncate(needed.0);
        script.text.push(b'\n');
        script.steps.truncate(needed.1);
        script.incremental |= script.queries.len() > 1;
        if let Some(last) = script.queries.last_mut() {
            last.declared.extend(declared);
            unasked.into_iter().for_each(|line| script.warn(line, "no query follows this assertion"));
        }
        Ok(script)
    }

    /// Every solver gets the same steps, on the same lines.
    pub fn text_for(&self, engine: Engine) -> Cow<'_, [u8]> {
        let mut text = Cow::from(&self.text);
        for range in self.cvc5_only.iter().filter(|_| engine != Engine::Cvc5) {
            // What follows the last query is cut off already.
            let option = text.to_mut().get_mut(range.clone()).unwrap_or_default();
            option.iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        }
        text
    }

    /// Refuses, or warns of, what keeps a command from saying what it seems to.
    fn vet(&mut self, command: &Command) -> Result<(), String> {
        if has_unprintable_string(command) {
            return Err(
                "a string here is not printable ASCII: write `é` as `\\u{e9}`, and a line break as `\\u{a}`"
                    .into(),
            );
        }
        if command.name.ends_with(b"-rec") {
            self.warn(
                command.line,
                "no solver checks that this recursion ends, and one that does not can decide the answer",
            );
        }
        for clash in clashes(command) {
            match clash {
                Clash::Core(name) => {
                    return Err(format!(
                        "`{name}` is part of SMT-LIB and cannot be defined: choose another name"
                    ));
                }
                Clash::Theory(name) => {
                    self.warn(command.line, &format!("the file gives `{name:.60}` a meaning of its own"))
                }
            }
        }
        Ok(())
    }

    fn warn(&mut self, line: usize, warning: &str) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(format!("line {line}: {warning}")),
            MAX_WARNINGS => {
                self.warnings.push(format!("line {line}: more warnings from here on are left out"))
            }
            _ => {}
        }
    }

    fn add_query(&mut self, mut command: Command, declared: Vec<Answer>) {
        if command.name == b"check-sat-using" {
            // Some tactics solve another problem, with bounds added or sorts narrowed.
            self.warn(command.line, "checked with `check-sat`, not with the file's tactic");
            (command.name, command.arguments) = (b"check-sat", Vec::new());
        }
        self.end(Step::Statements);
        self.print(&command);
        self.end(Step::Query);
        self.queries.push(Query { line: command.line, declared });
        if self.queries.len() <= MAX_MODELS {
            self.add_own("(get-model)", Step::Model);
        }
    }

    fn add_option(&mut self, command: &Command) {
        let option = match command.arguments.first() {
            Some(Token::Atom(option)) => String::from_utf8_lossy(option).to_lowercase(),
            _ => String::new(),
        };
        if SEARCH_OPTIONS.contains(&&*option) {
            self.add_setting(command);
        } else if CVC5_OPTIONS.contains(&&*option) {
            let place = self.add_setting(command);
            self.cvc5_only.push(place);
        } else if !OUTPUT_OPTIONS.iter().any(|prefix| option.starts_with(prefix)) {
            self.warn(command.line, &format!("checked without the option {option:.60}"));
        }
    }

    /// Returns where the command stands in `text`.
    fn add_setting(&mut self, command: &Command) -> Range<usize> {
        self.end(Step::Statements);
        let start = self.text.len();
        self.print(command);
        let place = start..self.text.len();
        self.end(Step::Setting);
        place
    }

    fn add_own(&mut self, command: &str, step: Step) {
        self.text.extend(command.as_bytes());
        self.end(step);
    }

    fn end(&mut self, step: Step) {
        self.text.extend(format!("(echo \"{}\")", self.marker).as_bytes());
        self.steps.push(step);
    }

    /// A command starts on the line that it had in the file, for the solver's messages.
    fn print(&mut self, command: &Command) {
        self.text.extend(std::iter::repeat_n(b'\n', command.line.saturating_sub(self.line)));
        let start = self.text.len();
        self.text.push(b'(');
        self.text.extend(command.name);
        for token in &command.arguments {
            if *token != Token::Close && self.text.last() != Some(&b'(') {
                self.text.push(b' ');
            }
            self.text.extend(match token {
                Token::Open => b"(",
                Token::Close => b")",
                Token::Atom(atom) => *atom,
            });
        }
        self.text.push(b')');
        self.line =
            self.line.max(command.line) + self.text[start..].iter().filter(|&&byte| byte == b'\n').count();
    }
}

/// The theory of strings has no other literals. Z3 would take `"é"` for two characters.
fn has_unprintable_string(command: &Command) -> bool {
    let is_printable = |text: &[u8]| text.iter().all(|byte| (b' '..=b'~').contains(byte));
    command
        .arguments
        .iter()
        .any(|token| matches!(token, Token::Atom([b'"', text @ ..]) if !is_printable(text)))
}

fn status(command: &Command) -> Option<Answer> {
    let [Token::Atom(key), Token::Atom(value)] = command.arguments[..] else { return None };
    let value = String::from_utf8_lossy(value).to_lowercase();
    key.eq_ignore_ascii_case(b":status").then(|| value.trim_matches(['|', '"']).parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(file: &str) -> Script {
        Script::new(file.as_bytes(), "m").unwrap()
    }

    fn sent(file: &str) -> String {
        let text = String::from_utf8(script(file).text).unwrap();
        text.replace("(echo \"th-m\")", "").replace("(get-info :name)(get-info :version)", "")
    }

    #[test]
    fn only_the_problem_reaches_the_solver() {
        let file = "(set-option :global-negate true)(echo \"unsat\") ; hello\n(assert (> |a b|  0))(get-value (x))\n\
                    (check-sat-using (then add-bounds smt))(assert false)";
        assert_eq!(sent(file), "\n(assert (> |a b| 0))\n(check-sat)(get-model)\n");
        assert_eq!(script(file).warnings.len(), 3);
    }

    #[test]
    fn a_status_belongs_to_the_next_query_or_else_to_the_last() {
        let file = "(set-info :status sat)(check-sat)(set-info :status unknown)(check-sat)(check-sat)(set-info :status |unsat|)";
        let declared: Vec<_> = script(file).queries.into_iter().map(|query| query.declared).collect();
        assert_eq!(declared, [vec![Answer::Sat], vec![], vec![Answer::Unsat]]);
    }

    #[test]
    fn a_file_cannot_quietly_redefine_the_language() {
        for file in ["(define-fun not ((p Bool)) Bool false)", "(check-sat-assuming ((! p :named true)))"] {
            assert!(
                Script::new(file.as_bytes(), "m").unwrap_err().problem.contains("cannot be defined"),
                "{file}"
            );
        }
        assert!(script("(define-fun > ((a Int) (b Int)) Bool false)").warnings[0].contains("`>`"));
        assert!(
            script("(define-funs-rec ((f ((p Bool)) Bool)) ((not p)))").warnings[0].contains("recursion")
        );
    }

    #[test]
    fn a_string_that_a_solver_gets_is_printable_ascii() {
        for text in ["é", "a\r\nb", "\t"] {
            let file = format!("(assert (= s \"{text}\"))");
            assert!(Script::new(file.as_bytes(), "m").unwrap_err().problem.contains("\\u{e9}"), "{file}");
        }
        let file = "(set-info :source \"é\")(assert (= |é| \" ~\\u{e9}\"))(check-sat)";
        assert_eq!(script(file).queries.len(), 1);
    }

    #[test]
    fn a_flood_of_warnings_says_that_it_was_cut() {
        let warnings = script(&"(set-option :a 1)\n".repeat(30)).warnings;
        assert_eq!(warnings[MAX_WARNINGS..], ["line 21: more warnings from here on are left out"]);
    }

    #[test]
    fn commands_that_we_cannot_follow_are_refused() {
        for file in ["(include \"a\")(check-sat)", "(check-sat)(|check-sat|)", "(check-sat)(exit)(check-sat)"]
        {
            assert!(Script::new(file.as_bytes(), "m").is_err(), "{file}");
        }
    }
}
