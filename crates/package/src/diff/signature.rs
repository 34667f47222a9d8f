//! Compares two definitions of one operator. aclnn passes arguments by position and graphs by name, so both count.

use std::collections::BTreeSet;

use omni_core::opp::OpsInfoSection;

use super::change::{BREAKING, COMPATIBLE, ChangeArea, ChangeSet, format_or_none};

pub(super) fn diff_signature(changes: &mut ChangeSet, op_type: &str, old: &OpsInfoSection, new: &OpsInfoSection) {
    let mut comparison = SignatureComparison { changes, op_type, old, new };
    let has_same_inputs = comparison.diff_tensors("input");
    if comparison.diff_tensors("output") && has_same_inputs {
        comparison.changes.diff_sets(
            ChangeArea::Signature,
            op_type,
            "the combination",
            &collect_combinations(old),
            &collect_combinations(new),
        );
    }
    comparison.diff_attributes();
    comparison.diff_settings();
}

struct SignatureComparison<'a> {
    changes: &'a mut ChangeSet,
    op_type: &'a str,
    old: &'a OpsInfoSection,
    new: &'a OpsInfoSection,
}

impl SignatureComparison<'_> {
    /// Returns whether both definitions have the same tensors in the same order.
    fn diff_tensors(&mut self, direction: &str) -> bool {
        let names = list_tensor_names(self.old, direction);
        let is_unchanged =
            self.diff_list(ChangeArea::Signature, direction, &names, &list_tensor_names(self.new, direction));
        for (index, name) in names.iter().enumerate().filter(|_| is_unchanged) {
            for key in ["paramType", "valueDepend", "initValue", "outputShapeDependOnCompute"] {
                self.diff_value(
                    ChangeArea::Signature,
                    &format!("{direction}{index}.{key}"),
                    &format!("{key} of `{name}`"),
                    BREAKING,
                );
            }
        }
        is_unchanged
    }

    fn diff_attributes(&mut self) {
        let [old, new] = [self.old, self.new].map(|section| parse_list(section, "attr.list"));
        self.diff_list(ChangeArea::Attribute, "attribute", &old, &new);
        for name in old.iter().filter(|name| new.contains(name)) {
            for (key, label) in [("type", "type"), ("paramType", "paramType"), ("defaultValue", "default")] {
                let key = format!("attr_{name}.{key}");
                self.diff_value(
                    ChangeArea::Attribute,
                    &key,
                    &format!("{label} of `{name}`"),
                    self.old.contains_key(&key),
                );
            }
        }
    }

    /// Flags and file names, which callers do not see.
    fn diff_settings(&mut self) {
        let is_signature_key = |key: &&String| ["input", "output", "attr"].iter().any(|group| key.starts_with(group));
        for key in self.old.keys().chain(self.new.keys()).filter(|key| !is_signature_key(key)).collect::<BTreeSet<_>>()
        {
            self.diff_value(ChangeArea::Operator, key, key, COMPATIBLE);
        }
    }

    fn diff_list(&mut self, area: ChangeArea, item_label: &str, old: &[&str], new: &[&str]) -> bool {
        if old != new {
            self.changes.add_change(
                BREAKING,
                area,
                self.op_type,
                format!("{item_label}s: ({}) -> ({})", old.join(", "), new.join(", ")),
            );
        }
        old == new
    }

    fn diff_value(&mut self, area: ChangeArea, key: &str, label: &str, is_breaking: bool) {
        let (old, new) = (self.old.get(key), self.new.get(key));
        let parse_number = |text: Option<&String>| text?.parse::<f64>().ok().filter(|_| self.is_float(key));
        if old != new && (parse_number(old).is_none() || parse_number(old) != parse_number(new)) {
            let is_relaxed = key.ends_with(".paramType")
                && old.is_none_or(|old| old == "required")
                && new.is_some_and(|new| new != "dynamic");
            self.changes.add_change(
                is_breaking && !is_relaxed,
                area,
                self.op_type,
                format!("{label}: {} -> {}", format_or_none(&old), format_or_none(&new)),
            );
        }
    }

    /// `1e-06` and `0.000001` are one default.
    fn is_float(&self, key: &str) -> bool {
        self.old.get(&key.replace(".defaultValue", ".type")).is_some_and(|kind| kind == "float")
    }
}

fn list_tensor_names<'a>(section: &'a OpsInfoSection, direction: &str) -> Vec<&'a str> {
    (0..).map_while(|index| section.get(&format!("{direction}{index}.name")).map(String::as_str)).collect()
}

fn parse_list<'a>(section: &'a OpsInfoSection, key: &str) -> Vec<&'a str> {
    section.get(key).iter().flat_map(|list| list.split_terminator(',')).map(str::trim).collect()
}

/// Each column, such as `(float16, int8 FRACTAL_NZ)`.
fn collect_combinations(section: &OpsInfoSection) -> BTreeSet<String> {
    let iter_groups = |direction: &'static str| {
        (0..list_tensor_names(section, direction).len()).map(move |index| format!("{direction}{index}"))
    };
    let parse_lists = |group: String| {
        (parse_list(section, &format!("{group}.dtype")), parse_list(section, &format!("{group}.format")))
    };
    let tensors: Vec<_> = iter_groups("input").chain(iter_groups("output")).map(parse_lists).collect();
    let format_column = |index: usize| {
        let cells = tensors.iter().map(|(dtypes, formats)| {
            let dtype = dtypes.get(index).unwrap_or(&"any");
            formats
                .get(index)
                .filter(|format| **format != "ND")
                .map_or(dtype.to_string(), |format| format!("{dtype} {format}"))
        });
        format!("({})", cells.collect::<Vec<_>>().join(", "))
    };
    (0..tensors.first().map_or(0, |(dtypes, _)| dtypes.len())).map(format_column).collect()
}
