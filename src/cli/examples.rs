//! The examples that end each command's `--help`.

use clap::Command;

use super::output::format_table;

/// One command line each, with an optional `  # comment`.
const EXAMPLES: &str = include_str!("examples.txt");

/// Adds to each subcommand of `parent` the examples that invoke it. `path` is the command line of `parent`.
pub(crate) fn attach_examples(parent: Command, path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{path} {}", command.get_name());
        let invokes_command = |line: &&str| {
            line.strip_prefix(&path).is_some_and(|arguments| arguments.is_empty() || arguments.starts_with(' '))
        };
        let format_row = |line: &str| match line.split_once("  # ") {
            Some((command_line, comment)) => [format!("  {command_line}"), format!("# {comment}")],
            None => [format!("  {line}"), String::new()],
        };
        let examples = format!("Examples:\n{}", format_table(EXAMPLES.lines().filter(invokes_command).map(format_row)));
        attach_examples(command.after_help(examples), &path)
    })
}
