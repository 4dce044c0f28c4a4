//! Our own tree of an expression, and how each engine is given it.
//!
//! Nothing that the user wrote reaches an engine: numbers are digits, functions come from our
//! table, and variables are renamed `v0`, `v1`, ... so that none is an engine's own word.

use serde_json::{Value, json};

#[rustfmt::skip]
pub const FUNCTIONS: &[&str] = &[
    "sin", "cos", "tan", "cot", "sec", "csc", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh",
    "exp", "log", "sqrt", "abs", "erf",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// Exactly `digits * 10^exponent`.
    Number {
        digits: String,
        exponent: i32,
    },
    /// An index into [`Variables`].
    Variable(usize),
    Pi,
    E,
    Neg(Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    /// One of [`FUNCTIONS`].
    Call(&'static str, Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
}

impl Operator {
    fn spellings(self) -> (&'static str, char) {
        match self {
            Self::Add => ("add", '+'),
            Self::Sub => ("sub", '-'),
            Self::Mul => ("mul", '*'),
            Self::Div => ("div", '/'),
            Self::Pow => ("pow", '^'),
        }
    }
}

impl Expr {
    /// For SymPy and Sage, whose scripts build their own objects from it.
    pub fn to_json(&self) -> Value {
        let node = |kind: &str, parts: &[&Expr]| {
            std::iter::once(kind.into()).chain(parts.iter().map(|part| part.to_json())).collect()
        };
        match self {
            Self::Number { digits, exponent } => json!(["number", digits, exponent]),
            Self::Variable(index) => json!(["variable", Variables::alias(*index)]),
            Self::Pi => node("pi", &[]),
            Self::E => node("E", &[]),
            Self::Neg(inner) => node("neg", &[inner]),
            Self::Binary(operator, left, right) => node(operator.spellings().0, &[left, right]),
            Self::Call(function, argument) => node(function, &[argument]),
        }
    }

    /// With every parenthesis written, so that Maxima's precedence plays no part.
    pub fn to_maxima(&self) -> String {
        match self {
            Self::Number { digits, exponent: 0 } => digits.clone(),
            Self::Number { digits, exponent } => format!("({digits}*10^({exponent}))"),
            Self::Variable(index) => Variables::alias(*index),
            Self::Pi => "%pi".into(),
            Self::E => "%e".into(),
            Self::Neg(inner) => format!("(-{})", inner.to_maxima()),
            Self::Binary(operator, left, right) => {
                format!("({}{}{})", left.to_maxima(), operator.spellings().1, right.to_maxima())
            }
            Self::Call(function, argument) => format!("{function}({})", argument.to_maxima()),
        }
    }

    /// The rough value of plain arithmetic, to refuse a number that no engine could write down.
    pub fn estimate(&self) -> Option<f64> {
        Some(match self {
            Self::Number { digits, exponent } => format!("{digits}e{exponent}").parse().ok()?,
            Self::Neg(inner) => -inner.estimate()?,
            Self::Binary(operator, left, right) => {
                let (left, right) = (left.estimate()?, right.estimate()?);
                match operator {
                    Operator::Add => left + right,
                    Operator::Sub => left - right,
                    Operator::Mul => left * right,
                    Operator::Div => (right != 0.0).then_some(left / right)?,
                    Operator::Pow => left.powf(right),
                }
            }
            _ => return None,
        })
    }
}

/// The user's names for the variables of one check.
#[derive(Debug, Default)]
pub struct Variables {
    pub names: Vec<String>,
}

impl Variables {
    pub fn alias(index: usize) -> String {
        format!("v{index}")
    }

    pub fn index(&mut self, name: &str) -> usize {
        self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }

    /// Rewrites what an engine said in the user's names and our own syntax.
    pub fn translate(&self, said: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let mut translated = String::new();
        for piece in said.replace("**", "^").split_inclusive(|c| !is_word(c)) {
            let word = piece.trim_end_matches(|c| !is_word(c));
            let name = word.strip_prefix('v').and_then(|index| self.names.get(index.parse::<usize>().ok()?));
            translated += match (name, word) {
                (Some(name), _) => name,
                (_, "I") => "sqrt(-1)",
                (_, "Abs") => "abs",
                _ => word,
            };
            translated += &piece[word.len()..];
        }
        translated
    }
}
