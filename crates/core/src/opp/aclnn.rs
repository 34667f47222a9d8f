//! Parses the aclnn declarations in a vendor's headers, and checks calls against them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use super::{layout, strip_comments};

static FUNCTION_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(aclnn\w+|\w+GetWorkspaceSize)\s*\(([^()]*)\)\s*(?:;|__attribute__)").expect("the pattern is valid")
});

/// Each function in the text of a header, with its parameters.
pub fn parse_function_declarations(header: &str) -> Vec<(String, Vec<String>)> {
    let split_parameters = |list: &str| list.split(',').map(|text| text.trim().to_owned()).collect();
    FUNCTION_PATTERN
        .captures_iter(&strip_comments(header))
        .map(|captures| (captures[1].into(), split_parameters(&captures[2])))
        .collect()
}

/// The C type of one argument.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum CType {
    /// Any pointer, a null one included.
    Pointer,
    /// Any integer, `bool` or enumeration.
    Integer,
    /// A type name as written in a header: `aclTensor`, `double`.
    Named(String),
}

impl CType {
    fn matches_parameter(&self, parameter: &str) -> bool {
        let has_word = |word| parameter.split(|c: char| !c.is_alphanumeric() && c != '_').any(|token| token == word);
        match self {
            Self::Pointer => parameter.contains('*') || has_word("aclrtStream"),
            Self::Integer => !parameter.contains('*') && !has_word("double") && !has_word("float"),
            Self::Named(name) => has_word(name),
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Pointer => "pointer",
            Self::Integer => "integer",
            Self::Named(name) => name,
        }
    }
}

/// The parameters of each `<name>GetWorkspaceSize` by `<name>`, without the trailing workspace size and executor.
#[derive(Debug, Serialize, Deserialize)]
pub struct AclnnDeclarations(BTreeMap<String, Vec<String>>);

impl AclnnDeclarations {
    pub fn read(tree: &Path) -> Result<Self> {
        let mut declarations = BTreeMap::new();
        let headers = walkdir::WalkDir::new(tree.join(layout::OP_API_HEADERS)).sort_by_file_name();
        for header in headers.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            for (name, mut parameters) in
                parse_function_declarations(&String::from_utf8_lossy(&fs_err::read(header.path())?))
            {
                parameters.truncate(parameters.len().saturating_sub(2));
                declarations.extend(name.strip_suffix("GetWorkspaceSize").map(|name| (name.to_owned(), parameters)));
            }
        }
        Ok(Self(declarations))
    }

    /// Fails if `argument_types` differ in count or type from the declaration of `function`. An undeclared function
    /// passes.
    pub fn check_call(&self, function: &str, argument_types: &[CType]) -> Result<()> {
        let matches_arguments = |parameters: &[String]| {
            parameters.len() == argument_types.len()
                && argument_types
                    .iter()
                    .zip(parameters)
                    .all(|(argument_type, text)| argument_type.matches_parameter(text))
        };
        let Some(parameters) = self.0.get(function).filter(|parameters| !matches_arguments(parameters)) else {
            return Ok(());
        };
        let is_version = |name: &str| name.strip_prefix(function).is_some_and(|suffix| suffix.starts_with('V'));
        let hint = match self.0.iter().find(|(name, parameters)| is_version(name) && matches_arguments(parameters)) {
            Some((name, _)) => format!("`{name}` takes those, so name it in `verify.aclnn.name`"),
            None => "list its arguments in `verify.aclnn.args`".into(),
        };
        let (parameters, argument_types) =
            (parameters.join(", "), Vec::from_iter(argument_types.iter().map(CType::name)).join(", "));
        bail!(
            "the package declares {function}GetWorkspaceSize({parameters}, ...), and the call would pass ({argument_types}); \
             {hint}"
        )
    }
}
