//! The top-level `--help`, which lists the commands by task.

use clap::{Command, Subcommand};

use super::output::format_table;
use super::{cluster, develop, emulator, import, node, package, release, verify};

type AddCommands = fn(Command) -> Command;

/// Each heading with the enums that hold its commands.
const COMMAND_GROUPS: [(&str, &[AddCommands]); 5] = [
    (
        "Write and build operators",
        &[develop::DevelopCommand::augment_subcommands, import::ImportCommand::augment_subcommands],
    ),
    (
        "Verify and measure",
        &[verify::VerifyCommand::augment_subcommands, emulator::EmulatorCommand::augment_subcommands],
    ),
    ("Packages and keys", &[package::PackageCommand::augment_subcommands]),
    ("Publish releases", &[release::ReleaseCommand::augment_subcommands]),
    ("Install on nodes", &[node::NodeCommand::augment_subcommands, cluster::ClusterCommand::augment_subcommands]),
];
/// The heading of the commands that are in no group.
const LAST_HEADING: &str = "Set up this machine";

/// clap puts all subcommands under one heading, so this replaces that list in the help template of `root`.
pub(super) fn group_commands(root: Command) -> Command {
    let groups = COMMAND_GROUPS
        .map(|(heading, enums)| enums.iter().fold(Command::new(heading), |group, add_commands| add_commands(group)));
    let find_heading = |name: &str| {
        groups.iter().find(|group| group.find_subcommand(name).is_some()).map_or(LAST_HEADING, Command::get_name)
    };
    let commands: Vec<&Command> = root.get_subcommands().filter(|command| !command.is_hide_set()).collect();
    let table = format_table(commands.iter().map(|command| {
        [format!("  {}", command.get_name()), command.get_about().map(ToString::to_string).unwrap_or_default()]
    }));
    let mut sections = String::new();
    for heading in groups.iter().map(Command::get_name).chain([LAST_HEADING]) {
        let rows =
            commands.iter().zip(table.lines()).filter(|(command, _)| find_heading(command.get_name()) == heading);
        sections += &format!("{heading}:\n{}\n", rows.map(|(_, row)| format!("{row}\n")).collect::<String>());
    }
    root.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{sections}Options:\n{{options}}{{after-help}}"
    ))
}
