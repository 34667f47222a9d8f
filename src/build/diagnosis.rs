//! Creates the error of a failed action, with an excerpt of its log.

use omni_exec::{ActionGraph, ActionId, GraphResult};

const MAX_LINES: usize = 8;
const MAX_LINE_LENGTH: usize = 400;

/// Returns the error of the first failed action of `run`, if any.
pub(crate) fn ensure_actions_succeeded(graph: &ActionGraph, run: &GraphResult) -> anyhow::Result<()> {
    run.iter_failures().next().map_or(Ok(()), |(id, _)| Err(create_action_error(graph, run, id)))
}

/// The error for an action that failed.
pub(crate) fn create_action_error(graph: &ActionGraph, run: &GraphResult, id: ActionId) -> anyhow::Error {
    let mut lines = extract_log_excerpt(&run.read_log(id).unwrap_or_default());
    let mut heading = format!("{} failed", graph.actions[id.0].label);
    if let Some(failure) = run[id].get_failure() {
        heading += &format!(": {}", failure.reason);
        lines.extend(failure.log_path.as_ref().map(|log| format!("Full log: {}", log.display())));
    }
    if lines.is_empty() { anyhow::Error::msg(heading) } else { anyhow::Error::msg(lines.join("\n")).context(heading) }
}

/// Returns the first error lines of `log`, each after the workspace source line that caused it, or the last lines of
/// `log` if it has no error line.
fn extract_log_excerpt(log: &str) -> Vec<String> {
    let lines: Vec<&str> = log.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let mut selected_lines = indexmap::IndexSet::new();
    // The last workspace source line in the compiler's include or instantiation trace.
    let mut source_line = None;
    for (index, line) in lines.iter().enumerate() {
        let line = line.trim_start().trim_start_matches("In file included from ").trim_start_matches("from ");
        if line.starts_with("error: ") {
            // An error of an omni-pack step ends the log, and may span several lines.
            selected_lines
                .extend(lines[index..].iter().map(|line| line.trim_start_matches("error: ")).take(4 * MAX_LINES));
            break;
        } else if is_error_line(line) {
            if selected_lines.len() < MAX_LINES {
                let find_macro_expansion = || {
                    lines[index + 1..]
                        .iter()
                        .copied()
                        .take_while(|line| !is_error_line(line))
                        .find(|line| is_workspace_location(line))
                };
                selected_lines.extend(if is_workspace_location(line) {
                    None
                } else {
                    source_line.take().or_else(find_macro_expansion)
                });
                selected_lines.insert(line);
            }
        } else if is_workspace_location(line) && !line.contains("warning:") && !line.contains("note:") {
            source_line = source_line
                .filter(|_| index > 0 && line.contains("required from") && lines[index - 1].contains("required from"))
                .or(Some(line));
        }
    }
    if selected_lines.is_empty() {
        selected_lines.extend(&lines[lines.len().saturating_sub(MAX_LINES)..]);
    }
    selected_lines
        .into_iter()
        .map(|line| line.trim_start_matches("./").chars().take(MAX_LINE_LENGTH).collect())
        .collect()
}

/// Returns the first error of `log` that reports a feature that is not emulated, after its workspace location.
pub(super) fn find_not_emulated_error(log: &str) -> Option<String> {
    let line = log.lines().find(|line| is_error_line(line) && line.contains("not emulated"))?;
    let message = line.split_once("error: ").map_or(line, |(_, message)| message);
    let message = ["declared with attribute error: ", "static assertion failed: "]
        .iter()
        .find_map(|prefix| message.split_once(prefix))
        .map_or(message, |(_, remainder)| remainder);
    let location: String = line
        .trim_start_matches("./")
        .split_inclusive(':')
        .take(if is_workspace_location(line) { 2 } else { 0 })
        .collect();
    Some(format!("{location} {message}").trim().chars().take(MAX_LINE_LENGTH).collect())
}

fn is_error_line(line: &str) -> bool {
    [": error:", ": fatal error:", "internal compiler error", "[ERROR]", "undefined reference", "multiple definition"]
        .iter()
        .any(|marker| line.contains(marker))
}

/// Whether the line starts with `file:line` in the workspace. Generated and bundled files are in hidden
/// directories, and system headers have absolute paths.
fn is_workspace_location(line: &str) -> bool {
    let mut parts = line.trim_start_matches("./").split([':', ',']);
    let (file, line_number) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
    !file.starts_with(['/', '.', ' ']) && file.contains('.') && line_number.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excerpt_selects_error_among_warnings() {
        let warnings = "ops/a/k.cpp:1:1: warning: unused \u{fffd}\n".repeat(2500);
        let log = format!("{warnings}ops/a/k.cpp:41:9: error: no member named 'ReduceSumV2'\n{warnings}");
        assert_eq!(extract_log_excerpt(&log), ["ops/a/k.cpp:41:9: error: no member named 'ReduceSumV2'"]);
    }

    #[test]
    fn excerpt_includes_source_line_of_header_error() {
        let log = "In file included from ops/a/k.cpp:1:\n.x/v.h: In instantiation of 'Add':\n\
                   ops/a/k.cpp:30:12:   required from 'Compute'\nops/a/k.cpp:70:3:   required from here\n\
                   .x/v.h:9:5: error: static assertion failed\n";
        assert_eq!(
            extract_log_excerpt(log),
            ["ops/a/k.cpp:30:12:   required from 'Compute'", ".x/v.h:9:5: error: static assertion failed"]
        );
    }

    #[test]
    fn excerpt_shows_first_line_of_compiler_crash() {
        let backtrace = "0x1b2c3d4 internal_error(char const*, ...)\n\t???:0\n".repeat(10);
        let log = format!(
            "ops/a/k.cpp:30:12:   required from here\n.x/v.h:9:5: internal compiler error: in tsubst_copy\n\
             {backtrace}Please submit a full bug report.\n"
        );
        assert_eq!(
            extract_log_excerpt(&log),
            ["ops/a/k.cpp:30:12:   required from here", ".x/v.h:9:5: internal compiler error: in tsubst_copy"]
        );
    }

    #[test]
    fn not_emulated_error_ignores_quoted_source_lines() {
        let log = "ops/a/k.cpp:3:1: error: expected ';'\n    3 | x // SIMT is not emulated\n";
        assert_eq!(find_not_emulated_error(log), None);
        let log = format!("{log}ops/a/k.cpp:7:2: error: SIMT is not emulated\n");
        assert_eq!(find_not_emulated_error(&log).unwrap(), "ops/a/k.cpp:7: SIMT is not emulated");
    }

    #[test]
    fn excerpt_falls_back_to_log_tail() {
        let log: String = (0..20).map(|line_number| format!("line {line_number}\n")).collect();
        assert_eq!(extract_log_excerpt(&log).last().unwrap(), "line 19");
        assert_eq!(extract_log_excerpt(&log).len(), MAX_LINES);
    }
}
