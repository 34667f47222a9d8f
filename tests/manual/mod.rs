//! Checks the manual and `--help` against the program.

mod examples;
mod guides;
mod names;

use std::path::PathBuf;

use crate::common::get_repository_path;

/// A Markdown file of the repository.
struct ManualPage {
    path: PathBuf,
    text: String,
}

impl ManualPage {
    fn read(name: &str) -> Self {
        Self { path: get_repository_path(name), text: fs_err::read_to_string(get_repository_path(name)).unwrap() }
    }

    fn read_all() -> Vec<Self> {
        let list_directory = |directory: &'static str| {
            let entries = std::fs::read_dir(get_repository_path(directory)).unwrap();
            entries.map(move |entry| format!("{directory}/{}", entry.unwrap().file_name().display()))
        };
        list_directory(".")
            .chain(list_directory("docs"))
            .chain(list_directory("docs/guides"))
            .filter(|name| name.ends_with(".md"))
            .map(|name| Self::read(&name))
            .collect()
    }

    /// The fenced blocks of one language.
    fn list_code_blocks(&self, language: &str) -> Vec<&str> {
        let fenced_blocks = self.text.split("```").skip(1).step_by(2);
        fenced_blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    }

    /// The text outside fenced code blocks.
    fn extract_prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }
}
