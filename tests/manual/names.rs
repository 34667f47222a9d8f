//! Every command, option, key, variable and link that the manual names exists.

use std::collections::BTreeSet;

use omni_core::target::CatalogFile;
use omni_pack::workspace::config::WorkspaceConfig;
use omni_pack::workspace::manifest::OperatorManifest;
use regex_lite::Regex;

use super::ManualPage;
use crate::common::{TestContext, get_repository_path};

/// The first group of each match.
fn find_captures<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|groups| groups.get(1).unwrap().as_str()).collect()
}

/// The calls of omni-pack in a shell script, each as its words.
fn extract_invocations(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let lines = find_captures(r"(?m)(?:^\s*|\$ |&& |\) )(omni-pack [^#&|>\n]*)", &script);
    lines.into_iter().map(|line| shlex::split(line).unwrap()).collect()
}

#[track_caller]
fn assert_parses(invocation: &[String]) {
    if let Err(error) = omni_pack::cli::create_command().try_get_matches_from(invocation) {
        panic!("{}\n{error}", invocation.join(" "));
    }
}

#[test]
fn manual_invocations_parse() {
    let mut pages = ManualPage::read_all();
    // The guides use shell variables, and their tests run them.
    pages.retain(|page| !page.path.starts_with(get_repository_path("docs/guides")));
    let scripts =
        pages.iter().flat_map(|page| [page.list_code_blocks("sh"), page.list_code_blocks("console")].concat());
    let invocations: Vec<_> = scripts.flat_map(extract_invocations).collect();
    assert!(invocations.len() > 40, "{invocations:?}");
    invocations.iter().for_each(|invocation| assert_parses(invocation));
}

#[test]
fn every_command_has_argument_help_and_valid_example() {
    let context = TestContext::new();
    let mut commands = vec![(omni_pack::cli::create_command(), String::new())];
    let mut undocumented_arguments = Vec::new();
    while let Some((command, path)) = commands.pop() {
        let examples = extract_invocations(&context.run(&format!("{path} --help")).assert_success().stdout);
        assert!(!examples.is_empty(), "`{path}` has no example");
        examples.iter().for_each(|invocation| assert_parses(invocation));
        let has_help = |arg: &&clap::Arg| arg.get_help().is_some_and(|help| !help.to_string().starts_with('['));
        let arguments_without_help = command.get_arguments().filter(|arg| !arg.is_hide_set() && !has_help(arg));
        undocumented_arguments.extend(arguments_without_help.map(|arg| format!("{path}: {}", arg.get_id())));
        let visible_subcommands = command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
        commands.extend(
            visible_subcommands.map(|subcommand| (subcommand.clone(), format!("{path} {}", subcommand.get_name()))),
        );
    }
    assert_eq!(undocumented_arguments, [""; 0]);
}

/// Such as `install --force`.
#[test]
fn documented_options_exist_on_their_commands() {
    let mut root = omni_pack::cli::create_command();
    root.build();
    for page in ManualPage::read_all() {
        for code in page.extract_prose().split('`').skip(1).step_by(2) {
            let words = code.trim_start_matches("omni-pack ").split(' ');
            let command = words
                .scan(&root, |parent, word| parent.find_subcommand(word).inspect(|subcommand| *parent = subcommand));
            let Some(command) = command.last() else { continue };
            for option in find_captures(r"[ \[]--([a-z-]+)", code) {
                let is_known = command.get_arguments().any(|arg| arg.get_long() == Some(option));
                assert!(is_known, "`{code}` in {}", page.path.display());
            }
        }
    }
}

#[test]
fn toml_examples_deserialize() {
    let merge_tables = |base: &str, example: &toml::Table| {
        let mut merged_table: toml::Table = base.parse().unwrap();
        merged_table.extend(example.clone());
        merged_table
    };
    for page in ManualPage::read_all() {
        // The credentials file has servers for keys, and its own tests.
        for block in page.list_code_blocks("toml").into_iter().filter(|block| !block.contains("[\"grpcs://")) {
            let example: toml::Table =
                block.replace("sha256 = \"...", &format!("sha256 = \"{:064}", 0)).parse().unwrap();
            let errors = [
                merge_tables("type = 'A'\nsocs = []", &example).try_into::<OperatorManifest>().err(),
                merge_tables("package = { vendor = 'a', version = '1.0.0' }", &example)
                    .try_into::<WorkspaceConfig>()
                    .err(),
                example.try_into::<CatalogFile>().err(),
            ];
            assert!(errors.contains(&None), "{}:\n{block}\n{errors:#?}", page.path.display());
        }
    }
}

#[test]
fn every_variable_in_the_manual_is_read_by_the_program() {
    const VARIABLE: &str = r"\b(OMNI_PACK_[A-Z_]+)";
    let files = ["src", "crates", "toolchains"]
        .into_iter()
        .flat_map(|directory| walkdir::WalkDir::new(get_repository_path(directory)));
    let sources: String = files.filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok()).collect();
    let source_variables: BTreeSet<&str> = find_captures(VARIABLE, &sources).into_iter().collect();
    for page in ManualPage::read_all() {
        for name in find_captures(VARIABLE, &page.text) {
            assert!(source_variables.contains(name), "{name} in {}", page.path.display());
        }
    }
}

#[test]
fn links_resolve_to_files_and_headings() {
    let format_anchor = |heading: &str| {
        let anchor_characters = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        anchor_characters.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in ManualPage::read_all() {
        for link in find_captures(r"\]\(([^):]*\w/?)\)", &page.extract_prose()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            assert!(target.exists(), "{link} in {}", page.path.display());
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut anchors = find_captures(r"(?m)^#+ (.*)", &text).into_iter().map(format_anchor);
                assert!(anchors.any(|anchor| anchor == heading), "{link} in {}", page.path.display());
            }
        }
    }
}

#[test]
fn each_module_uses_only_those_above_it_in_the_architecture() {
    let page = ManualPage::read("ARCHITECTURE.md");
    let table = page.text.split("## ").find(|section| section.starts_with("Modules")).unwrap();
    let order: Vec<&str> = find_captures(r"(?m)^\| (`.*?) \|", table)
        .into_iter()
        .flat_map(|cell| find_captures(r"`(\w+)`", cell))
        .collect();
    let library = fs_err::read_to_string(get_repository_path("src/lib.rs")).unwrap();
    assert_eq!(BTreeSet::from_iter(find_captures(r"mod (\w+);", &library)), order.iter().copied().collect());
    for entry in walkdir::WalkDir::new(get_repository_path("src")).into_iter().map(Result::unwrap) {
        let inside = entry.path().strip_prefix(get_repository_path("src")).unwrap().with_extension("");
        let Some(own) = order.iter().position(|module| inside.starts_with(module)) else { continue };
        let text = std::fs::read_to_string(entry.path()).unwrap_or_default();
        for used in
            find_captures(r"crate::(\w+|\{[^;]*)", &text).into_iter().flat_map(|names| find_captures(r"(\w+)", names))
        {
            assert!(!order[own + 1..].contains(&used), "{} uses `{used}`", entry.path().display());
        }
    }
}
