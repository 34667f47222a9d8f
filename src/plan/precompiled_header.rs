//! Derives from a compile the action that precompiles its first header.

use std::sync::Arc;

use omni_exec::{Action, ActionInput, PrecompiledHeader};

/// Prefixes of the options that a precompiled header is built without. GCC checks that the macros are compatible, and
/// the executor checks the include directories.
const OMITTED_OPTIONS: [&str; 7] = ["-D", "-U", "-I", "-MMD", "-W", "-w", "-l"];
/// Such options whose operand is the next argument.
const OMITTED_OPTIONS_WITH_OPERAND: [&str; 3] = ["-MF", "-include", "-o"];
/// Prefixes of the options that must be equal in a precompiled header and in the compiles that use it.
const COPIED_OPTIONS: [&str; 5] = ["-f", "-std=", "-O", "-g", "-pthread"];

/// Lets the executor precompile the input `header_path`, unless `compile` has an option whose effect on it is unknown.
/// The first `common_argument_count` arguments are copied as they are.
pub(crate) fn attach_precompiled_header(
    compile: &mut Action,
    header_path: &str,
    common_argument_count: usize,
    relative_cost: usize,
) {
    let mut compiler = Action {
        argv: compile.argv[..common_argument_count].to_vec(),
        env: compile.env.clone(),
        tools: compile.tools.clone(),
        platform: compile.platform.clone(),
        ..Action::new("header", "")
    };
    let is_shared_tree =
        |path: &str| matches!(compile.inputs.get(path), Some(ActionInput::InputTree(tree)) if tree.is_shared());
    let mut arguments = compile.argv[common_argument_count..].iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| argument.starts_with(prefix));
        if OMITTED_OPTIONS_WITH_OPERAND.contains(&argument) {
            arguments.next();
        } else if argument == "-isystem" {
            let Some(directory) = arguments.next().filter(|directory| is_shared_tree(directory)) else { return };
            compiler.argv.extend([argument, directory].map(String::from));
        } else if has_prefix(&COPIED_OPTIONS) || argument.strip_prefix("-I").is_some_and(is_shared_tree) {
            compiler.argv.push(argument.into());
        } else if argument.starts_with('-') && !has_prefix(&OMITTED_OPTIONS) {
            return;
        }
    }
    let inputs = compile.inputs.iter().filter(|(path, _)| *path == header_path || is_shared_tree(path));
    compiler.inputs = inputs.map(|(path, input)| (path.clone(), input.clone())).collect();
    compile.precompiled_header = Some(Arc::new(PrecompiledHeader::new(compiler, header_path, relative_cost)));
}
