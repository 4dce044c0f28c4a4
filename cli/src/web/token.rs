//! The bearer token. Loopback is no secret from the machine's other users.

use subtle::ConstantTimeEq;
use th_evidence::{Error, random_hex};

const VARIABLE: &str = "TH_WEB_TOKEN";

pub struct Token(String);

impl Token {
    pub fn from_environment() -> Result<Self, Error> {
        let Some(given) = std::env::var_os(VARIABLE).filter(|given| !given.is_empty()) else {
            return Ok(Self(random_hex::<24>()));
        };
        // What both a header and a link can carry as it is.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte);
        let token =
            given.into_string().ok().filter(|token| token.len() <= 512 && token.bytes().all(is_plain));
        token.map(Self).ok_or_else(|| {
            Error::Invalid(format!(
                "{VARIABLE} may hold up to 512 letters, digits and -._~+/=. `openssl rand -hex 24` makes one"
            ))
        })
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn is_in(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, shown)| {
            scheme.eq_ignore_ascii_case("bearer") && shown.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}
