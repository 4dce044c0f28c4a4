//! Reads the requests of `th ask`.

use super::{Cas, CasQuestion};
use crate::Error;

const FORMS: &str = "`th ask` takes \"symbolic OPERATION EXPRESSION\", where OPERATION is simplify, factor, expand, \
                     differentiate or integrate. The last two may end in \"with respect to VARIABLE\". \
                     For example: th ask \"symbolic factor x^2 - 1\"";

pub fn understand(request: &str, cas: Cas) -> Result<CasQuestion, Error> {
    let mut words: Vec<_> = request.split_whitespace().collect();
    if words.first().is_some_and(|word| word.eq_ignore_ascii_case("symbolic")) {
        words.remove(0);
    }
    let (operation, expression, variable) = match &words[..] {
        [operation, expression @ .., "with", "respect", "to", variable]
        | [operation, expression @ .., "wrt", variable] => {
            (operation, expression, Some((*variable).to_owned()))
        }
        [operation, expression @ ..] => (operation, expression, None),
        [] => return Err(Error::Input(FORMS.into())),
    };
    let operation = operation.to_lowercase().parse().ok().filter(|_| !expression.is_empty());
    let operation = operation.ok_or_else(|| Error::Input(FORMS.into()))?;
    Ok(CasQuestion {
        operation,
        expression: expression.join(" "),
        result: None,
        variable,
        cas,
        computed: true,
    })
}
