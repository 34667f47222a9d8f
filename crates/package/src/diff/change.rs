//! One difference between two packages, and the set that collects them.

use std::collections::BTreeSet;
use std::fmt::Display;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackageChange {
    #[serde(rename = "breaking")]
    pub is_breaking: bool,
    pub area: ChangeArea,
    /// An operator, a symbol, a struct, or `package`.
    pub subject: String,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeArea {
    Platform,
    Operator,
    Signature,
    Attribute,
    Kernel,
    Symbol,
    Tiling,
    Files,
}

impl Display for PackageChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.subject, self.detail)
    }
}

#[derive(Default)]
pub(super) struct ChangeSet(pub IndexSet<PackageChange>);

pub(super) const BREAKING: bool = true;
pub(super) const COMPATIBLE: bool = false;

impl ChangeSet {
    pub(super) fn add_change(&mut self, is_breaking: bool, area: ChangeArea, subject: &str, detail: String) {
        // Several SoCs often share a change.
        self.0.insert(PackageChange { is_breaking, area, subject: subject.into(), detail });
    }

    /// Adds a breaking change for each removed item, and a compatible change for each added item.
    pub(super) fn diff_sets<T: Ord + Display>(
        &mut self,
        area: ChangeArea,
        subject: &str,
        item_label: &str,
        old_items: &BTreeSet<T>,
        new_items: &BTreeSet<T>,
    ) {
        for (is_breaking, verb, items) in [
            (BREAKING, "drops", old_items.difference(new_items)),
            (COMPATIBLE, "adds", new_items.difference(old_items)),
        ] {
            items.for_each(|item| self.add_change(is_breaking, area, subject, format!("{verb} {item_label} {item}")));
        }
    }
}

pub(super) fn format_or_none(value: &Option<impl Display>) -> String {
    value.as_ref().map_or("none".into(), ToString::to_string)
}
