//! The engines that `th` knows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Z3,
    Cvc5,
    Maxima,
    Sage,
    Sympy,
    Lean,
    Lake,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Smt,
    Cas,
    Proof,
}

pub struct Facts {
    pub id: &'static str,
    pub name: &'static str,
    pub kind: Kind,
    /// Names its flag and its variable: `--z3-command`, `TRUTH_HARNESS_Z3`.
    setting: &'static str,
    pub(crate) programs: &'static [&'static str],
    pub(crate) install: &'static str,
    /// Arguments that make it print its version, if it works.
    pub(crate) version: &'static [&'static str],
}

impl Engine {
    pub const ALL: [Self; 7] =
        [Self::Z3, Self::Cvc5, Self::Maxima, Self::Sage, Self::Sympy, Self::Lean, Self::Lake];

    #[rustfmt::skip]
    pub fn facts(self) -> Facts {
        let plain = |id, name, kind, programs, install| Facts { id, name, kind, setting: id, programs, install, version: &["--version"] };
        match self {
            Self::Z3 => plain("z3", "Z3", Kind::Smt, &["z3"], "apt install z3"),
            Self::Cvc5 => plain("cvc5", "cvc5", Kind::Smt, &["cvc5"], "apt install cvc5"),
            Self::Maxima => plain("maxima", "Maxima", Kind::Cas, &["maxima", "maxima-sage"], "apt install maxima-sage"),
            Self::Sage => plain("sage", "Sage", Kind::Cas, &["sage"], "apt install sagemath"),
            Self::Sympy => Facts {
                setting: "python",
                version: &["-I", "-c", "import sympy; print(sympy.__version__)"],
                ..plain("sympy", "SymPy", Kind::Cas, &["python3", "python"], "apt install python3-sympy")
            },
            Self::Lean => plain("lean", "Lean", Kind::Proof, &["lean"], "elan default stable"),
            Self::Lake => plain("lake", "Lake", Kind::Proof, &["lake"], "elan default stable"),
        }
    }

    pub fn name(self) -> &'static str {
        self.facts().name
    }

    pub fn flag(self) -> String {
        format!("{}-command", self.facts().setting)
    }

    pub fn variable(self) -> String {
        format!("TRUTH_HARNESS_{}", self.facts().setting.to_uppercase())
    }
}
