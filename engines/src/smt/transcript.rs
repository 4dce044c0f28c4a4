//! Matches a solver's output to the steps of its script.

use super::Answer;
use super::script::{Script, Step};
use crate::text::excerpt;

const MAX_MODEL_CHARS: usize = 16_384;

#[derive(Debug, Default, PartialEq)]
pub struct Transcript {
    pub name: Option<String>,
    pub version: Option<String>,
    /// One for each query, until the first error.
    pub replies: Vec<Reply>,
    /// Why the other queries have no reply.
    pub error: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    /// `None` for `unknown`.
    pub answer: Option<Answer>,
    pub model: Option<String>,
}

pub fn read(script: &Script, output: &str) -> Transcript {
    let mut transcript = Transcript::default();
    let mut lines = output.lines();
    for step in &script.steps {
        let mut said = Vec::new();
        // cvc5 echoes the quotes, and Z3 does not.
        let ended = lines.any(|line| {
            let is_marker = line.trim_matches('"') == script.marker;
            said.extend((!is_marker).then_some(line));
            is_marker
        });
        let said = said.join("\n");
        let info = || said.split('"').nth(1).map(|value| excerpt(value, 80));
        match (step, said.trim()) {
            (_, "") if !ended => break,
            (Step::Name, _) if ended => transcript.name = info(),
            (Step::Version, _) if ended => transcript.version = info(),
            (Step::Statements | Step::Setting, "") | (Step::Setting, "unsupported") => {}
            (Step::Query, word @ ("sat" | "unsat" | "unknown")) if ended => {
                transcript.replies.push(Reply { answer: word.parse().ok(), model: None });
            }
            (Step::Model, model) => {
                let reply = transcript.replies.last_mut().filter(|reply| reply.answer == Some(Answer::Sat));
                if let Some(reply) = reply.filter(|_| ended && !model.starts_with("(error")) {
                    reply.model = Some(excerpt(model, MAX_MODEL_CHARS));
                }
            }
            (_, other) => {
                let error = without_columns(&other.replace(&format!("(echo \"{}\")", script.marker), ""));
                let error = error.replace(&script.marker, "");
                transcript.error =
                    Some(if other.is_empty() { "no answer".into() } else { excerpt(&error, 1000) });
                break;
            }
        }
    }
    transcript
}

/// A solver counts in our script, where only the line on which a command starts is the file's.
/// cvc5 does not count lines on stdin at all, but it quotes the command.
fn without_columns(error: &str) -> String {
    let cut = |mark| {
        let (before, rest) = error.split_once(mark)?;
        rest.split_once(": ").map(|(position, after)| (before, position, after))
    };
    match (cut("(error \"line "), cut("<stdin>:")) {
        (Some((before, position, after)), _) => {
            let line = position.split(' ').next().unwrap_or_default();
            format!("{before}(error \"in the command on line {line}: {after}")
        }
        (_, Some((before, _, after))) => format!("{before}{after}"),
        _ => error.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `/` stands for the marker's line.
    fn transcript(file: &str, output: &str) -> Transcript {
        let output = format!("(:name \"Z3\")\n/(:version \"4\")\n/{output}").replace('/', "th-m\n");
        read(&Script::new(file.as_bytes(), "m").unwrap(), &output)
    }

    fn answers(transcript: &Transcript) -> Vec<Option<Answer>> {
        transcript.replies.iter().map(|reply| reply.answer).collect()
    }

    #[test]
    fn each_answer_goes_to_its_query() {
        let read = transcript(
            "(check-sat)(check-sat)(check-sat)",
            "/sat\n/(m)\n//unsat\n/(error \"no\")\n//unknown\n//",
        );
        assert_eq!(answers(&read), [Some(Answer::Sat), Some(Answer::Unsat), None]);
        assert_eq!(
            (read.replies[0].model.as_deref(), read.version.as_deref(), read.error),
            (Some("(m)"), Some("4"), None)
        );
    }

    #[test]
    fn an_error_names_no_position_that_is_not_the_files() {
        for (said, shown) in [
            ("(error \"line 2 column 11: no y\")", "(error \"in the command on line 2: no y\")"),
            ("(error \"Parse Error: <stdin>:1.12: no y\")", "(error \"Parse Error: no y\")"),
        ] {
            assert_eq!(transcript("(assert y)(check-sat)", &format!("{said}\n/")).error.unwrap(), shown);
        }
    }

    #[test]
    fn anything_but_one_verdict_in_its_place_is_no_answer() {
        for output in [
            "(error \"x\")\n/sat\n//",
            "unsat\n///",
            "/sat\n(error \"x\")\n//",
            "/sat\nsat\n//",
            "/sat\n",
            "///",
            "",
        ] {
            assert_eq!(answers(&transcript("(assert y)(check-sat)", output)), [], "{output}");
        }
    }
}
