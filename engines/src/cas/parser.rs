//! Reads an expression with the usual mathematical precedence.
//!
//! ```text
//! sum     = product {("+" | "-") product}
//! product = signed {("*" | "/") signed}
//! signed  = ("+" | "-") signed | atom [("^" | "**") signed]
//! atom    = number | name | name "(" sum ")" | "(" sum ")"
//! ```

use super::expression::{Expr, FUNCTIONS, Operator, Variables};
use crate::SyntaxError;

const MAX_BYTES: usize = 20_000;
const MAX_NESTING: usize = 64;
/// A long sum is a deep tree, and the engines' readers recurse.
const MAX_DEPTH: usize = 400;
const MAX_EXPONENT: f64 = 100_000.0;

/// As variables these would give `inf - inf = 0` a label.
const NOT_NUMBERS: &[&str] = &["inf", "infinity", "minf", "oo", "zoo", "nan", "undefined"];

pub fn parse(text: &str, variables: &mut Variables) -> Result<Expr, SyntaxError> {
    let mut parser = Parser { text, rest: text, variables, nesting: 0 };
    if text.len() > MAX_BYTES {
        return Err(parser.error(format!("an expression may have {MAX_BYTES} characters at most")));
    }
    let (expr, _) = parser.sum()?;
    match parser.peek() {
        None => Ok(expr),
        Some(')') => Err(parser.error("this `)` closes nothing")),
        Some(_) => Err(parser.unexpected()),
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    variables: &'a mut Variables,
    nesting: usize,
}

/// A tree and its depth.
type Parsed = Result<(Expr, usize), SyntaxError>;

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Parsed {
        self.chain([("+", Operator::Add), ("-", Operator::Sub)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain([("*", Operator::Mul), ("/", Operator::Div)], Self::signed)
    }

    fn chain(&mut self, operators: [(&str, Operator); 2], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            let right = operand(self)?;
            left = self.binary(operator, left, right)?;
        }
        Ok(left)
    }

    fn binary(&self, operator: Operator, left: (Expr, usize), right: (Expr, usize)) -> Parsed {
        let depth = left.1.max(right.1) + 1;
        if depth > MAX_DEPTH {
            return Err(self.error(format!("an expression may chain {MAX_DEPTH} operations at most")));
        }
        Ok((Expr::Binary(operator, left.0.into(), right.0.into()), depth))
    }

    fn signed(&mut self) -> Parsed {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self.error(format!("an expression may nest {MAX_NESTING} deep at most")));
        }
        let parsed = if self.eat("-") {
            self.signed().map(|(inner, depth)| (Expr::Neg(inner.into()), depth + 1))
        } else if self.eat("+") {
            self.signed()
        } else {
            self.power()
        };
        self.nesting -= 1;
        parsed
    }

    fn power(&mut self) -> Parsed {
        let base = self.atom()?;
        if !(self.eat("^") || self.eat("**")) {
            return Ok(base);
        }
        let start = self.rest;
        let exponent = self.signed()?;
        if exponent.0.estimate().is_some_and(|value| value.abs() > MAX_EXPONENT) {
            return Err(self.error_at(start, format!("an exponent may be {MAX_EXPONENT} at most")));
        }
        self.binary(Operator::Pow, base, exponent)
    }

    fn atom(&mut self) -> Parsed {
        match self.peek() {
            Some('(') => self.group(),
            Some('0'..='9' | '.') => Ok((self.number()?, 1)),
            Some(c) if c.is_ascii_alphabetic() => self.named(),
            _ => Err(self.error("expected a number, a name or `(`")),
        }
    }

    fn group(&mut self) -> Parsed {
        let start = self.rest;
        self.eat("(");
        let inner = self.sum()?;
        match self.peek() {
            _ if self.eat(")") => Ok(inner),
            None => Err(self.error_at(start, "this `(` is never closed")),
            Some(_) => Err(self.unexpected()),
        }
    }

    fn number(&mut self) -> Result<Expr, SyntaxError> {
        let start = self.rest;
        let whole = self.take(|c| c.is_ascii_digit());
        let fraction = if self.eat_here(".") { self.take(|c| c.is_ascii_digit()) } else { "" };
        if whole.is_empty() && fraction.is_empty() {
            return Err(self.error_at(start, "expected a digit beside `.`"));
        }
        let mut exponent = 0;
        if let Some(after) = self.rest.strip_prefix(['e', 'E']) {
            let unsigned = after.strip_prefix(['+', '-']).unwrap_or(after);
            let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
            if rest.len() < unsigned.len() {
                let written = after[..after.len() - rest.len()].parse::<i32>().ok();
                let written = written.filter(|written| f64::from(*written).abs() <= MAX_EXPONENT);
                exponent = written
                    .ok_or_else(|| self.error(format!("an exponent may be {MAX_EXPONENT} at most")))?;
                self.rest = rest;
            }
        }
        Ok(Expr::Number { digits: format!("{whole}{fraction}"), exponent: exponent - fraction.len() as i32 })
    }

    fn named(&mut self) -> Parsed {
        let start = self.rest;
        let name = self.take(|c| c.is_ascii_alphanumeric() || c == '_');
        let leaf = match (function(name), self.peek() == Some('('), name) {
            (Some(function), true, _) => {
                return self
                    .group()
                    .map(|(argument, depth)| (Expr::Call(function, argument.into()), depth + 1));
            }
            (Some(_), false, _) => {
                return Err(self.error_at(start, format!("`{name}` is a function: write `{name}(x)`")));
            }
            (None, true, _) => {
                let known = FUNCTIONS.join(", ");
                let problem =
                    format!("`{name}` is not a function: write `{name}*(` for a product, or use ln, {known}");
                return Err(self.error_at(start, problem));
            }
            (_, _, "pi") => Expr::Pi,
            (_, _, "E") => Expr::E,
            _ if NOT_NUMBERS.contains(&&*name.to_lowercase()) => {
                return Err(
                    self.error_at(start, format!("`{name}` is not a number, and cannot name a variable"))
                );
            }
            _ => Expr::Variable(self.variables.index(name)),
        };
        Ok((leaf, 1))
    }

    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.peek();
        self.eat_here(symbol)
    }

    fn eat_here(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).inspect(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn unexpected(&self) -> SyntaxError {
        self.error(match self.rest.chars().next() {
            Some(',') => "a function takes one argument, and a decimal is written with `.`",
            Some(c) if c.is_ascii_alphanumeric() || c == '(' => {
                "expected an operator: write a product with `*`"
            }
            _ => "expected one of + - * / ^",
        })
    }

    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        self.error_at(self.rest, problem)
    }

    fn error_at(&self, rest: &str, problem: impl Into<String>) -> SyntaxError {
        SyntaxError::at(self.text.as_bytes(), self.text.len() - rest.trim_start().len(), problem)
    }
}

fn function(name: &str) -> Option<&'static str> {
    let name = match name {
        "ln" => "log".into(),
        _ => name.strip_prefix("arc").map_or_else(|| name.into(), |rest| format!("a{rest}")),
    };
    FUNCTIONS.iter().copied().find(|function| *function == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, SyntaxError> {
        parse(text, &mut Variables::default()).map(|expr| expr.to_maxima())
    }

    #[test]
    fn precedence_and_names_are_the_usual_ones() {
        for (text, tree) in [
            ("-x^2", "(-(v0^2))"),
            ("2**3**2", "(2^(3^2))"),
            ("2^-x*y", "((2^(-v0))*v1)"),
            ("a-b-c", "((v0-v1)-v2)"),
            ("a/b*c", "((v0/v1)*v2)"),
            ("ln(E) + arcsin(pi)", "(log(%e)+asin(%pi))"),
            ("0.10 + 2e3", "((010*10^(-2))+(2*10^(3)))"),
            ("gamma + system", "(v0+v1)"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(tree));
        }
    }

    #[test]
    fn text_that_is_no_expression_is_refused_with_its_position() {
        for (text, column) in [
            ("x)*0+(0", 2),
            ("system(true)", 1),
            ("2x", 2),
            ("1; quit()", 2),
            ("", 1),
            ("x + (y", 5),
            ("log(x, 2)", 6),
            ("inf - inf", 1),
            ("9^9^9^9", 5),
            ("1e999999", 2),
            ("x * * 2", 5),
            ("1 2", 3),
            ("x + π", 5),
        ] {
            assert_eq!(read(text).unwrap_err().column, column, "{text}");
        }
    }

    #[test]
    fn size_and_nesting_are_bounded() {
        for text in
            ["(".repeat(9000), "-".repeat(9000), "x^".repeat(9000), "x+".repeat(9000), "1".repeat(30_000)]
        {
            assert!(read(&text).unwrap_err().problem.contains("at most"));
        }
    }
}
