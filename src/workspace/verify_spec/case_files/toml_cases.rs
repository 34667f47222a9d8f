//! A TOML file whose `cases` are written like a manifest's, as `omni-pack test --record` writes them.

use anyhow::Result;
use serde::Deserialize;

use super::LocatedCase;
use crate::workspace::operator::SocVariant;
use crate::workspace::verify_spec::{CaseSpec, VerifySpec};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile {
    cases: Vec<CaseSpec>,
}

pub(super) fn parse_cases(text: &str, _: &str, _: &VerifySpec, _: &SocVariant) -> Result<Vec<LocatedCase>> {
    let cases = toml::from_str::<CaseFile>(text)?.cases.into_iter();
    Ok(cases.enumerate().map(|(index, case)| (format!("case {}", index + 1), case)).collect())
}
