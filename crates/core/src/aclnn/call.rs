//! The notation for the arguments of an aclnn call.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::aclnn::{AclnnParameter, INNER_FUNCTION_PREFIX, list_parameters};
use crate::error::format_suggestion;
use crate::opp::{AttrValue, OpInfo};

/// One call of an aclnn function.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CallSpec {
    /// The function, without `GetWorkspaceSize`. The default is `aclnn` and the operator's type.
    pub name: Option<String>,
    /// The arguments before `workspaceSize`: names of tensors and attributes, numbers, `true`, `false` or `null`.
    /// A suffix changes the C type: `:tensor`, `:array`, `:scalar`, `:int32` or `:float`.
    pub args: Option<Vec<String>>,
}

/// An entry of [`CallSpec::args`].
#[derive(Debug, Clone, PartialEq)]
pub struct CallSpecArgument {
    pub source: ArgumentSource,
    pub passing_mode: Option<PassingMode>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ArgumentSource {
    Null,
    Literal(AttrValue),
    Attr(String),
    Tensor(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PassingMode {
    Tensor,
    Array,
    Scalar,
    Int32,
    Float,
}

impl CallSpec {
    /// The `aclnnInner` function that the emulator generates for an operator with a hand-written aclnn function.
    pub fn from_inner_function(info: &OpInfo) -> Self {
        Self { name: Some(format!("{INNER_FUNCTION_PREFIX}{}", info.op_type)), args: None }
    }

    pub fn get_function_name(&self, info: &OpInfo) -> String {
        self.name.clone().unwrap_or_else(|| format!("aclnn{}", info.op_type))
    }

    /// Returns the function name and arguments. If `args` is unset, they are those of CANN's generated function.
    pub fn resolve_call(&self, info: &OpInfo) -> Result<(String, Vec<CallSpecArgument>)> {
        let arguments = match &self.args {
            Some(texts) => texts.iter().map(|text| CallSpecArgument::parse(text, info)).collect::<Result<_>>()?,
            None => list_generated_arguments(info),
        };
        Ok((self.get_function_name(info), arguments))
    }
}

fn list_generated_arguments(info: &OpInfo) -> Vec<CallSpecArgument> {
    let to_source = |parameter: AclnnParameter| match parameter {
        AclnnParameter::Attr(_) => ArgumentSource::Attr(parameter.get_name(info).clone()),
        _ => ArgumentSource::Tensor(parameter.get_name(info).clone()),
    };
    list_parameters(info)
        .into_iter()
        .map(|parameter| CallSpecArgument { source: to_source(parameter), passing_mode: None })
        .collect()
}

impl CallSpecArgument {
    pub fn parse(text: &str, info: &OpInfo) -> Result<Self> {
        let (word, suffix) = text.split_once(':').map_or((text, None), |(word, suffix)| (word, Some(suffix.trim())));
        let word = word.trim();
        let source = match serde_json::from_str::<Option<AttrValue>>(word) {
            Ok(literal) => literal.map_or(ArgumentSource::Null, ArgumentSource::Literal),
            Err(_) if info.iter_tensors().any(|tensor| tensor.name == word) => ArgumentSource::Tensor(word.into()),
            Err(_) if info.attrs.iter().any(|attr| attr.name == word) => ArgumentSource::Attr(word.into()),
            Err(_) => {
                let valid_names = info
                    .iter_tensors()
                    .map(|tensor| tensor.name.as_str())
                    .chain(info.attrs.iter().map(|attr| attr.name.as_str()));
                bail!("`{word}` is not a tensor or attribute; {}", format_suggestion(word, valid_names))
            }
        };
        let passing_mode = match (suffix, &source) {
            (None, _) => None,
            (Some("scalar"), _) => Some(PassingMode::Scalar),
            (Some("tensor"), ArgumentSource::Tensor(_)) => Some(PassingMode::Tensor),
            (Some("array"), ArgumentSource::Tensor(_)) => Some(PassingMode::Array),
            (Some(other), ArgumentSource::Tensor(_)) => {
                bail!("a tensor is passed as `tensor`, `array` or `scalar`, not `{other}`")
            }
            (Some("int32"), _) => Some(PassingMode::Int32),
            (Some("float"), _) => Some(PassingMode::Float),
            (Some(other), _) => bail!("a value is passed as `int32`, `float` or `scalar`, not `{other}`"),
        };
        Ok(Self { source, passing_mode })
    }
}
