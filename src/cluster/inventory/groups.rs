//! Hosts, nested groups, and Ansible's rules for the precedence of their variables.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use indexmap::{IndexMap, IndexSet};

use super::constants::MAX_HOSTS;
use super::variables::{GROUP_PRIORITY, InventoryVariables};

const ALL_GROUP: &str = "all";
pub(crate) const UNGROUPED: &str = "ungrouped";
const MAX_DEPTH: usize = 100;
/// The most hosts that all lines expand to. A host counts once for each line that lists it.
const MAX_HOST_ENTRIES: usize = 500_000;

type MemberMap = IndexMap<String, InventoryMember>;

/// A host or a group.
#[derive(Default)]
pub struct InventoryMember {
    parents: BTreeSet<String>,
    /// A group's own hosts, as indexes into `Groups::hosts`, and its child groups. Both are in Ansible's order.
    host_indexes: Vec<usize>,
    children: IndexSet<String>,
    pub variables: InventoryVariables,
    /// From `group_vars/` or `host_vars/`.
    pub file_variables: InventoryVariables,
    /// The length of the longest path to `all`.
    depth: usize,
}

pub struct InventoryGroups {
    hosts: MemberMap,
    groups: MemberMap,
    host_entry_count: usize,
    /// False for an export, which may have sorted the hosts and the groups.
    pub has_source_order: bool,
}

/// The hosts of a group and of its descendants.
pub struct HostList<'a> {
    pub names: Vec<&'a str>,
    /// Whether Ansible always lists them in this order.
    pub is_ordered: bool,
}

impl InventoryGroups {
    pub fn new(has_source_order: bool) -> Self {
        let mut groups =
            Self { hosts: IndexMap::new(), groups: IndexMap::new(), host_entry_count: 0, has_source_order };
        groups.add_child(ALL_GROUP, UNGROUPED);
        groups
    }

    pub(crate) fn find_host(&self, name: &str) -> Option<&str> {
        self.hosts.get_key_value(name).map(|(name, _)| name.as_str())
    }

    pub(crate) fn find_group(&self, name: &str) -> Option<&str> {
        self.groups.get_key_value(name).map(|(name, _)| name.as_str())
    }

    /// Adds the host `name` to `group`, and returns the host.
    pub(crate) fn add_host(&mut self, group: &str, name: &str) -> Result<&mut InventoryMember> {
        let is_new_member = self.get_or_insert_host(name)?.parents.insert(group.into());
        let index = self.hosts.get_index_of(name);
        self.get_or_insert_group(group).host_indexes.extend(index.filter(|_| is_new_member));
        Ok(&mut self.hosts[name])
    }

    pub(crate) fn add_child(&mut self, parent: &str, child: &str) {
        self.get_or_insert_group(parent).children.insert(child.into());
        self.get_or_insert_group(child).parents.insert(parent.into());
    }

    /// Adds the hosts of one entry of a file to `group`. `port` is the one in their pattern.
    pub(crate) fn add_hosts(
        &mut self,
        group: &str,
        names: Vec<String>,
        port: Option<&str>,
        host_variables: &InventoryVariables,
    ) -> Result<()> {
        self.host_entry_count += names.len();
        ensure!(self.host_entry_count <= MAX_HOST_ENTRIES, "the lines expand to more than {MAX_HOST_ENTRIES} entries");
        for name in names {
            let is_new = self.find_host(&name).is_none();
            let host = self.add_host(group, &name)?;
            if let Some(port) = port {
                // Ansible would keep the first port and silently lose the second machine.
                let previous_port = host.variables.insert("ansible_port".into(), port.into());
                ensure!(
                    is_new || previous_port.is_some_and(|previous_port| previous_port == port),
                    "`{name}` is listed with two ports; give each machine a name of its own, and `ansible_host={name}`"
                );
            }
            host.variables.extend(host_variables.clone());
        }
        Ok(())
    }

    /// Returns the groups and the hosts.
    pub(crate) fn get_members_mut(&mut self) -> (&mut MemberMap, &mut MemberMap) {
        (&mut self.groups, &mut self.hosts)
    }

    /// The host of that name, which is added if it is new.
    pub(crate) fn get_or_insert_host(&mut self, name: &str) -> Result<&mut InventoryMember> {
        ensure!(self.hosts.len() < MAX_HOSTS || self.hosts.contains_key(name), "it has more than {MAX_HOSTS} hosts");
        Ok(self.hosts.entry(name.into()).or_default())
    }

    /// The group of that name, which is added if it is new.
    pub(crate) fn get_or_insert_group(&mut self, name: &str) -> &mut InventoryMember {
        self.groups.entry(name.into()).or_default()
    }

    /// Computes the ungrouped hosts and the depth of each group, after every file is parsed.
    pub(crate) fn finalize(mut self) -> Result<Self> {
        let mut ungrouped_indexes: IndexSet<usize> = self.groups[UNGROUPED].host_indexes.iter().copied().collect();
        for (index, host) in self.hosts.values_mut().enumerate() {
            host.parents.retain(|group| group != ALL_GROUP && group != UNGROUPED);
            if host.parents.is_empty() {
                host.parents.insert(UNGROUPED.into());
                ungrouped_indexes.insert(index);
            }
        }
        ungrouped_indexes.retain(|index| self.hosts[*index].parents.contains(UNGROUPED));
        self.groups[UNGROUPED].host_indexes = ungrouped_indexes.into_iter().collect();
        for (name, group) in &self.groups {
            let is_valid = group.variables.get(GROUP_PRIORITY).is_none_or(|text| text.parse::<i64>().is_ok());
            ensure!(is_valid, "`{GROUP_PRIORITY}` of the group `{name}` is not an integer");
        }
        let roots = self.groups.iter().filter(|(name, group)| *name != ALL_GROUP && group.parents.is_empty());
        for name in Vec::from_iter(roots.map(|(name, _)| name.clone())) {
            self.add_child(ALL_GROUP, &name);
        }
        while let depth_updates @ [_, ..] = self.find_depth_updates().as_slice() {
            for (name, depth) in depth_updates {
                ensure!(
                    *depth <= MAX_DEPTH,
                    "the groups above `{name}` form a cycle, or nest more than {MAX_DEPTH} deep"
                );
                self.get_or_insert_group(name).depth = *depth;
            }
        }
        Ok(self)
    }

    /// The groups whose depth does not exceed that of all their parents, each with its required depth.
    fn find_depth_updates(&self) -> Vec<(String, usize)> {
        let compute_update = |(name, group): (&String, &InventoryMember)| {
            let depth = group.parents.iter().map(|parent| self.groups[parent].depth + 1).max()?;
            (depth > group.depth).then(|| (name.clone(), depth))
        };
        self.groups.iter().filter_map(compute_update).collect()
    }

    /// The hosts, in the order of their first mention.
    pub(crate) fn host_names(&self) -> impl Iterator<Item = &str> {
        self.hosts.keys().map(String::as_str)
    }

    pub(crate) fn group_names(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// Lists the hosts of `group` and of its descendants, breadth first.
    pub(crate) fn list_hosts(&self, group: &str) -> HostList<'_> {
        let mut visited_groups = IndexSet::from([group]);
        let (mut level_start, mut is_ordered) = (0, true);
        while level_start < visited_groups.len() {
            let level = visited_groups[level_start..].iter().map(|name| &self.groups[*name].children);
            let child_lists: Vec<_> = level.filter(|children| !children.is_empty()).collect();
            // Ansible iterates over the groups of one level in hash order.
            is_ordered &= child_lists.len() <= 1;
            level_start = visited_groups.len();
            visited_groups.extend(child_lists.into_iter().flatten().map(String::as_str));
        }
        let indexes: IndexSet<usize> =
            visited_groups.iter().flat_map(|name| &self.groups[*name].host_indexes).copied().collect();
        let names = indexes.into_iter().filter_map(|index| Some(self.hosts.get_index(index)?.0.as_str())).collect();
        HostList { names, is_ordered }
    }

    /// Every group that contains the host, directly or not.
    fn find_host_groups(&self, name: &str) -> BTreeSet<&str> {
        let mut group_names = BTreeSet::new();
        let mut pending_groups: Vec<&String> = self.hosts[name].parents.iter().collect();
        while let Some(group) = pending_groups.pop() {
            if group_names.insert(group.as_str()) {
                pending_groups.extend(&self.groups[group].parents);
            }
        }
        group_names
    }

    /// Host variables have the highest precedence, then the deeper group's, then the higher priority's, then the later
    /// name's. A variable file overrides the inventory: a host's file that host, and a group's file all groups.
    pub(crate) fn resolve_variables(&self, name: &str) -> InventoryVariables {
        let mut groups: Vec<&InventoryMember> =
            self.find_host_groups(name).into_iter().map(|group| &self.groups[group]).collect();
        let get_priority = |group: &InventoryMember| group.variables.get(GROUP_PRIORITY)?.parse::<i64>().ok();
        groups.sort_by_key(|group| (group.depth, get_priority(group).unwrap_or(1)));
        let host = &self.hosts[name];
        let layers =
            groups.iter().map(|group| &group.variables).chain(groups.iter().map(|group| &group.file_variables));
        layers.chain([&host.variables, &host.file_variables]).flat_map(InventoryVariables::clone).collect()
    }
}
