//! Ansible's INI inventory. A plain list of hosts is one without sections.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::groups::{InventoryGroups, UNGROUPED};
use super::ini_values::{parse_value, require_utf8, split_words, strip_comment};
use super::variables::{self, InventoryVariables};
use super::{deployer, pattern};

/// What Python's `str.splitlines` splits at, besides `\n`.
const LINE_SEPARATORS: [char; 9] = ['\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Copy, PartialEq)]
enum InventorySection {
    Hosts,
    Children,
    Variables,
}

struct InventoryParser<'a> {
    groups: &'a mut InventoryGroups,
    group: &'a str,
    section: InventorySection,
    declared_groups: BTreeSet<String>,
    /// The groups that were given variables or a parent, with their lines.
    group_references: Vec<(&'a str, usize)>,
    /// The parents of each group that has no section yet. Ansible links them at that section, which sets their order.
    pending_parents: BTreeMap<&'a str, Vec<&'a str>>,
}

/// Adds to `groups`, which may hold the groups of earlier files.
pub fn parse(text: &str, groups: &mut InventoryGroups) -> Result<()> {
    let mut parser = InventoryParser {
        group: UNGROUPED,
        section: InventorySection::Hosts,
        declared_groups: groups.group_names().map(String::from).collect(),
        groups,
        group_references: Vec::new(),
        pending_parents: BTreeMap::new(),
    };
    for (line, line_number) in text.lines().flat_map(|line| line.split(LINE_SEPARATORS)).map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with(['#', ';']) {
            parser.parse_line(line, line_number).with_context(|| format!("line {line_number} is not valid"))?;
        }
    }
    if let Some((group, line_number)) =
        parser.group_references.iter().find(|(group, _)| !parser.declared_groups.contains(*group))
    {
        bail!("line {line_number} names the group `{group}`, but there is no `[{group}]` or `[{group}:children]`");
    }
    Ok(())
}

impl<'a> InventoryParser<'a> {
    fn parse_line(&mut self, line: &'a str, line_number: usize) -> Result<()> {
        if let Some(header) = strip_comment(line).strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            return self.parse_section_header(header, line_number);
        }
        match self.section {
            InventorySection::Hosts => self.parse_host_line(line),
            InventorySection::Variables => self.parse_variable_line(line),
            InventorySection::Children => {
                let child = validate_group_name(strip_comment(line))?;
                self.group_references.push((child, line_number));
                if self.groups.find_group(child).is_some() {
                    self.groups.add_child(self.group, child);
                } else {
                    self.pending_parents.entry(child).or_default().push(self.group);
                }
                Ok(())
            }
        }
    }

    fn parse_section_header(&mut self, header: &'a str, line_number: usize) -> Result<()> {
        let (name, kind) = header.split_once(':').unwrap_or((header, "hosts"));
        self.section = match kind {
            "hosts" => InventorySection::Hosts,
            "children" => InventorySection::Children,
            "vars" => InventorySection::Variables,
            _ => bail!("`[{header}]` is none of `[GROUP]`, `[GROUP:vars]` and `[GROUP:children]`"),
        };
        self.group = validate_group_name(name)?;
        self.groups.get_or_insert_group(name);
        if self.section == InventorySection::Variables {
            self.group_references.push((name, line_number));
        } else {
            self.declared_groups.insert(name.into());
            for parent in self.pending_parents.remove(name).unwrap_or_default() {
                self.groups.add_child(parent, name);
            }
        }
        Ok(())
    }

    fn parse_host_line(&mut self, line: &str) -> Result<()> {
        let words = split_words(line)?;
        let (host_pattern, assignments) = words.split_first().context("it contains no host")?;
        ensure!(
            host_pattern != "---" && (!host_pattern.ends_with(':') || host_pattern.ends_with("::")),
            "`{host_pattern}` is not a host name; the line looks like YAML, but the file does not start as YAML"
        );
        if let Some((key, _)) = host_pattern.split_once('=') {
            bail!("`{key}=` is not a host name; a group's variables go under `[GROUP:vars]`");
        }
        require_utf8(host_pattern, "the host's name")?;
        let mut host_variables = parse_assignments(assignments)?;
        let (names, port) = match deployer::is_address_range(host_pattern) {
            true => (deployer::expand_address_range(host_pattern, &host_variables)?, None),
            false => pattern::expand_pattern(host_pattern)?,
        };
        host_variables.remove(deployer::STEP_KEY);
        self.groups.add_hosts(self.group, names, port, &host_variables)
    }

    fn parse_variable_line(&mut self, line: &str) -> Result<()> {
        // The rest of the line may be a password.
        let first_word = line.split([' ', '\t', ':']).next().unwrap_or_default();
        let (key, value) =
            line.split_once('=').with_context(|| format!("expected `key=value`, found `{first_word}` without `=`"))?;
        let key = key.trim();
        if variables::is_relevant(key) {
            self.groups
                .get_or_insert_group(self.group)
                .variables
                .insert(key.into(), parse_value(key, value.trim(), true)?);
        }
        Ok(())
    }
}

/// The relevant variables among the `key=value` words of a host's line.
fn parse_assignments(words: &[String]) -> Result<InventoryVariables> {
    let mut host_variables = InventoryVariables::new();
    let mut previous_key = "";
    for word in words {
        let Some((key, value)) = word.split_once('=') else {
            ensure!(!previous_key.contains("pass"), "expected `key=value` after `{previous_key}`; quote its value");
            bail!("expected `key=value`, found `{}`", word.split(':').next().unwrap_or_default());
        };
        if variables::is_relevant(key) || key == deployer::STEP_KEY {
            host_variables.insert(key.into(), parse_value(key, value, false)?);
        }
        previous_key = key;
    }
    Ok(host_variables)
}

fn validate_group_name(name: &str) -> Result<&str> {
    let is_valid = !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ":]".contains(c));
    ensure!(is_valid, "{name:?} is not the name of a group");
    require_utf8(name, "the group's name")?;
    Ok(name)
}
