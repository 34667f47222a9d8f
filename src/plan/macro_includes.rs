//! Resolves the includes and `__has_include` probes whose operand comes from macros.
//!
//! Every definition of a macro counts, whatever the `#if`s around it. A probe whose operand is constructed from tokens
//! is refused: the compiler reports no failed probe, so a missed header would silently select other code.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::includes::{
    DirectiveKind, HeaderName, PROBE_OPERATORS, find_header_names, find_identifiers, parse_directives,
    parse_header_name,
};

#[derive(Default)]
pub struct MacroIncludes {
    definitions: BTreeMap<String, Vec<MacroDefinition>>,
    /// The includes without a literal operand and the conditions, each with the path of its file.
    macro_uses: Vec<(String, DirectiveKind, String)>,
}

struct MacroDefinition {
    parameters: Vec<String>,
    body: String,
}

impl MacroIncludes {
    pub(crate) fn add_file(&mut self, path: &str, bytes: &[u8]) {
        for directive in parse_directives(bytes) {
            let text = directive.text;
            match directive.kind {
                DirectiveKind::Define => self.add_definition(&text),
                DirectiveKind::HeaderName if parse_header_name(&text).is_some() => {}
                kind => self.macro_uses.push((path.into(), kind, text)),
            }
        }
    }

    fn add_definition(&mut self, text: &str) {
        let Some((offset, name)) = find_identifiers(text).next() else { return };
        let remainder = &text[offset + name.len()..];
        let (parameters, body) =
            remainder.strip_prefix('(').and_then(|remainder| remainder.split_once(')')).unwrap_or(("", remainder));
        let parameters = find_identifiers(parameters).map(|(_, name)| name).chain(["__VA_ARGS__"]);
        let definition =
            MacroDefinition { parameters: parameters.map(String::from).collect(), body: body.trim().into() };
        self.definitions.entry(name.into()).or_default().push(definition);
    }

    /// The candidate headers, each with the path of the file whose directive expands to it.
    pub(crate) fn resolve_includes(&self) -> Result<BTreeSet<(String, HeaderName)>> {
        let probe_names = self.find_probe_names();
        let mut includes = BTreeSet::new();
        for (path, kind, text) in &self.macro_uses {
            let is_condition = *kind == DirectiveKind::Condition;
            if is_condition && !find_identifiers(text).any(|(_, name)| probe_names.contains(name)) {
                continue;
            }
            let definitions = self.find_definitions(text);
            let iter_texts = || definitions.iter().map(|definition| definition.body.as_str()).chain([text.as_str()]);
            let mut names: Vec<HeaderName> = iter_texts().flat_map(find_header_names).collect();
            if is_condition {
                let direct_operands = find_operands(text, &probe_names).map(|operand| (operand, &[][..]));
                let nested_operands = definitions.iter().flat_map(|definition| {
                    find_operands(&definition.body, &probe_names).map(|operand| (operand, &definition.parameters[..]))
                });
                for (operand, parameters) in direct_operands.chain(nested_operands) {
                    ensure!(
                        !self.is_constructed(operand, parameters),
                        "`{path}` has `#if {text}`, where macros construct the header name `{operand}` for \
                         `__has_include`; write the name as one literal, or as a macro whose value is one"
                    );
                }
            } else {
                // `#include STRINGIZE(name.h)`. A name that this misses is a compile error.
                let arguments = iter_texts().flat_map(|text| text.split(['(', ')', ','])).map(str::trim);
                names.extend(arguments.filter(|name| !name.is_empty()).map(|name| HeaderName::Quoted(name.into())));
            }
            includes.extend(names.into_iter().map(|name| (path.clone(), name)));
        }
        Ok(includes)
    }

    /// The probe operators, and the macros that expand to one.
    fn find_probe_names(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::from(PROBE_OPERATORS);
        loop {
            let previous_count = names.len();
            for (name, definitions) in &self.definitions {
                let mut identifiers = definitions.iter().flat_map(|definition| find_identifiers(&definition.body));
                if identifiers.any(|(_, identifier)| names.contains(identifier)) {
                    names.insert(name);
                }
            }
            if names.len() == previous_count {
                return names;
            }
        }
    }

    /// The definitions that the expansion of `text` may use.
    fn find_definitions(&self, text: &str) -> Vec<&MacroDefinition> {
        let (mut reachable_definitions, mut visited_names, mut pending_texts) =
            (Vec::new(), BTreeSet::new(), vec![text]);
        while let Some(text) = pending_texts.pop() {
            let names = split_unquoted(text).flat_map(find_identifiers).filter(|(_, name)| visited_names.insert(*name));
            for definition in names.filter_map(|(_, name)| self.definitions.get(name)).flatten() {
                reachable_definitions.push(definition);
                pending_texts.push(&definition.body);
            }
        }
        reachable_definitions
    }

    /// Whether `operand`, in a macro with `parameters`, may expand to a name that is no literal of the sources.
    fn is_constructed(&self, operand: &str, parameters: &[String]) -> bool {
        let constructs_name = |text: &str, parameters: &[String]| {
            let is_replaced = |name: &str| {
                self.definitions.contains_key(name) || parameters.iter().any(|parameter| parameter == name)
            };
            let has_replaced_token = |angled_text: &str| {
                angled_text
                    .split_once('>')
                    .is_none_or(|(name, _)| find_identifiers(name).any(|(_, name)| is_replaced(name)))
            };
            split_unquoted(text).any(|part| part.contains('#') || part.split('<').skip(1).any(has_replaced_token))
        };
        constructs_name(operand, parameters)
            || self
                .find_definitions(operand)
                .iter()
                .any(|definition| constructs_name(&definition.body, &definition.parameters))
    }
}

/// The parts of `text` outside string literals.
fn split_unquoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('"').step_by(2)
}

/// The argument list of each call of one of `names` in `text`.
fn find_operands<'a>(text: &'a str, names: &BTreeSet<&str>) -> impl Iterator<Item = &'a str> {
    find_identifiers(text).filter(|(_, name)| names.contains(name)).filter_map(|(offset, name)| {
        let remainder = text[offset + name.len()..].trim_start().strip_prefix('(')?;
        let mut depth = 1;
        let end = remainder.find(|character| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            depth == 0
        });
        Some(&remainder[..end.unwrap_or(remainder.len())])
    })
}
