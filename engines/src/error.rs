//! Why a question could not be put, or its answer not stored.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the {part} does not parse at {error}")]
    Syntax { part: &'static str, error: SyntaxError },
    /// Described in full, with the fix.
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Evidence(#[from] th_evidence::Error),
}

impl From<Error> for th_evidence::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Evidence(error) => error,
            input => Self::Invalid(input.to_string()),
        }
    }
}

/// Where a parser gave up. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

impl SyntaxError {
    pub(crate) fn at(text: &[u8], offset: usize, problem: impl Into<String>) -> Self {
        let lines = text[..offset].split(|&byte| byte == b'\n');
        let column =
            String::from_utf8_lossy(lines.clone().next_back().unwrap_or_default()).chars().count() + 1;
        Self { line: lines.count(), column, problem: problem.into() }
    }
}
