//! Validates names that are used in paths, C++ and CANN's files.

use anyhow::{Result, ensure};

const MAX_NAME_LENGTH: usize = 100;

pub(crate) fn validate_identifier(name: &str) -> Result<()> {
    ensure!(
        name.starts_with(|character: char| character.is_ascii_alphabetic())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_'),
        "`{name}` must start with a letter and contain only letters, digits and `_`"
    );
    ensure!(name.len() <= MAX_NAME_LENGTH, "`{name}` exceeds the limit of {MAX_NAME_LENGTH} characters");
    Ok(())
}

pub(crate) fn validate_op_type(name: &str) -> Result<()> {
    validate_identifier(name)?;
    ensure!(
        !name.contains('_'),
        "CANN's indexes cut an operator type at its first `_`; write `{}`",
        to_camel_case(name)
    );
    Ok(())
}

/// Validates that `name` is a single path component.
pub(crate) fn validate_file_name(name: &str) -> Result<()> {
    let has_valid_characters =
        name.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    ensure!(
        has_valid_characters && !name.is_empty() && !name.starts_with(['.', '-']),
        "`{name}` must be a plain file name"
    );
    Ok(())
}

/// Converts `scaled_add` to `ScaledAdd`.
pub(crate) fn to_camel_case(name: &str) -> String {
    let capitalize_word = |word: &str| {
        let mut characters = word.chars();
        characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect::<String>()
    };
    name.split(['_', '-']).map(capitalize_word).collect()
}
