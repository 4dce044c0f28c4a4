//! Reads SMT-LIB 2.6 into commands. Text that two solvers would split differently is refused.

use crate::SyntaxError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Open,
    Close,
    /// A symbol, keyword or literal, as it was written.
    Atom(&'a [u8]),
}

/// One top-level list. Terms stay flat, so no depth of nesting costs any stack.
#[derive(Debug)]
pub struct Command<'a> {
    pub name: &'a [u8],
    /// What stands between the name and the closing parenthesis.
    pub arguments: Vec<Token<'a>>,
    pub offset: usize,
    pub line: usize,
}

pub struct Commands<'a> {
    text: &'a [u8],
    offset: usize,
    line: usize,
}

impl<'a> Commands<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    pub fn read(&mut self) -> Result<Option<Command<'a>>, SyntaxError> {
        self.skip_blanks()?;
        let (offset, line) = (self.offset, self.line);
        match self.token()? {
            None => return Ok(None),
            Some(Token::Open) => {}
            Some(_) => return Err(self.error(offset, "expected `(` to start a command")),
        }
        let Some(Token::Atom(name)) = self.token()? else {
            return Err(self.error(offset, "expected a command's name after `(`"));
        };
        let (mut arguments, mut depth) = (Vec::new(), 0_usize);
        loop {
            let token = self.token()?.ok_or_else(|| self.error(offset, "this `(` is never closed"))?;
            match token {
                Token::Close if depth == 0 => return Ok(Some(Command { name, arguments, offset, line })),
                Token::Close => depth -= 1,
                Token::Open => depth += 1,
                Token::Atom(_) => {}
            }
            arguments.push(token);
        }
    }

    fn token(&mut self) -> Result<Option<Token<'a>>, SyntaxError> {
        self.skip_blanks()?;
        let rest = &self.text[self.offset..];
        let (token, length) = match rest.first() {
            None => return Ok(None),
            Some(b'(') => (Token::Open, 1),
            Some(b')') => (Token::Close, 1),
            Some(_) => {
                let length = atom_length(rest).map_err(|problem| self.error(self.offset, problem))?;
                (Token::Atom(&rest[..length]), length)
            }
        };
        self.advance(length);
        Ok(Some(token))
    }

    fn skip_blanks(&mut self) -> Result<(), SyntaxError> {
        loop {
            let rest = &self.text[self.offset..];
            match rest.first() {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.advance(1),
                Some(b';') => {
                    let comment = rest.split(|&byte| byte == b'\n').next().unwrap_or(rest);
                    if comment.trim_ascii_end().contains(&b'\r') {
                        let problem = "solvers disagree on whether a lone carriage return ends this comment: \
                                       save the file with LF or CRLF line endings";
                        return Err(self.error(self.offset, problem));
                    }
                    self.offset += comment.len();
                }
                _ => return Ok(()),
            }
        }
    }

    fn advance(&mut self, length: usize) {
        self.line += self.text[self.offset..][..length].iter().filter(|&&byte| byte == b'\n').count();
        self.offset += length;
    }

    fn error(&self, offset: usize, problem: &str) -> SyntaxError {
        SyntaxError::at(self.text, offset, problem)
    }
}

fn atom_length(text: &[u8]) -> Result<usize, &'static str> {
    let after_next =
        |from: usize, end: u8| text[from..].iter().position(|&byte| byte == end).map(|at| from + at + 1);
    let length = match text[0] {
        b'|' => after_next(1, b'|').ok_or("this `|` is never closed")?,
        b'"' => {
            let mut length = 0;
            // Inside a string, a doubled quote is a quote.
            while text.get(length) == Some(&b'"') {
                length = after_next(length + 1, b'"').ok_or("this string is never closed")?;
            }
            length
        }
        first => {
            // These only start a token, so `p:named` is two.
            let sign = usize::from(matches!(first, b':' | b'#'));
            let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"~!@$%^&*_-+=<>.?/',".contains(byte);
            sign + text[sign..].iter().take_while(is_part).count()
        }
    };
    match &text[..length] {
        [] => Err("SMT-LIB has no such character outside a string, a |symbol| or a comment"),
        [b'|', .., b'\\', b'|'] => {
            Err("solvers disagree on whether `\\|` ends this symbol: remove the backslash")
        }
        [b'#'] if text.get(length) == Some(&b'|') => Err("SMT-LIB has no `#|` comments: use `;`"),
        atom if atom.contains(&0) => Err("this holds a NUL byte"),
        _ => Ok(length),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<Vec<String>, SyntaxError> {
        let (mut commands, mut names) = (Commands::new(text.as_bytes()), Vec::new());
        while let Some(command) = commands.read()? {
            names.push(format!("{}@{}", String::from_utf8_lossy(command.name), command.line));
        }
        Ok(names)
    }

    #[test]
    fn strings_symbols_and_comments_hide_commands() {
        let text =
            "(echo \"a\"\")(check-sat)\\\") ; (check-sat)\r\n(set-info :source |)\n(check-sat);|)\n(exit)";
        assert_eq!(names(text).unwrap(), ["echo@1", "set-info@2", "exit@4"]);
    }

    #[test]
    fn what_solvers_read_differently_is_refused_with_its_position() {
        for (text, column) in
            [("(a) ;\r(b)", 5), ("(a |b\\|)", 4), ("(a #|b|#)", 4), ("(a \"\0\")", 4), ("(a))", 4)]
        {
            assert_eq!(names(text).unwrap_err().column, column, "{text}");
        }
    }

    #[test]
    fn nesting_costs_no_stack() {
        let text = format!("(assert {}true{})", "(not ".repeat(200_000), ")".repeat(200_000));
        assert_eq!(names(&text).unwrap(), ["assert@1"]);
    }
}
