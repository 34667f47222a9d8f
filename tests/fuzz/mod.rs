//! Gives each parser seeded mutations of a valid file, through the command that reads it.
//! `FUZZ_ITERATIONS=5000 cargo test --test main fuzz::` searches for longer.

mod parsers;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::{BINARY_PATH, CommandOutput, TestContext};

const DEFAULT_ITERATION_COUNT: u64 = 40;
/// Ends a parser that loops. It is far above the time of any valid input on a loaded machine.
const TIMEOUT_SECONDS: &str = "120";
/// Enough nesting to overflow the stack of a recursive parser that has no limit.
const REPEAT_COUNT: usize = 30_000;
const TOKENS: &[&str] = &[
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "\\",
    ",",
    ":",
    "=",
    "#",
    "*",
    "-",
    "!",
    "&",
    "/",
    "<",
    "\n",
    "\r",
    "\0",
    " ",
    "0",
    "-1",
    "1e999",
    "4294967296",
    "9223372036854775807",
    "99999999999999999999",
    "中",
    "\u{feff}",
    "null",
];

fn mutate_bytes(bytes: &mut Vec<u8>, random: &mut Xoshiro256PlusPlus) {
    let start = random.random_range(0..=bytes.len());
    let end = (start + random.random_range(0..4)).min(bytes.len());
    let replacement = match random.random_range(0..10) {
        0 => return bytes.truncate(start),
        1 => vec![random.random()],
        2 | 3 if bytes.len() < REPEAT_COUNT => bytes[start..end].repeat(REPEAT_COUNT),
        4 => Vec::new(),
        _ => TOKENS[random.random_range(0..TOKENS.len())].into(),
    };
    bytes.splice(start..end, replacement);
}

/// Asserts that `command_line` accepts the file at `path`, and neither crashes nor hangs on its mutations.
#[track_caller]
fn fuzz_file(context: &TestContext, path: &str, command_line: &str) {
    context.run(command_line).assert_success();
    let valid_bytes = std::fs::read(context.resolve_path(path)).unwrap();
    let iteration_count =
        std::env::var("FUZZ_ITERATIONS").map_or(DEFAULT_ITERATION_COUNT, |text| text.parse().unwrap());
    for seed in 0..iteration_count {
        let (mut bytes, mut random) = (valid_bytes.clone(), Xoshiro256PlusPlus::seed_from_u64(seed));
        (0..=seed % 2).for_each(|_| mutate_bytes(&mut bytes, &mut random));
        context.write(path, &bytes);
        let mut command = context.create_program_command("timeout");
        let output = CommandOutput::capture(
            command.args([TIMEOUT_SECONDS, BINARY_PATH]).args(shlex::split(command_line).unwrap()),
        );
        assert!(
            matches!(output.exit_code, Some(0..=2)) && !output.stderr.contains("panicked"),
            "`{path}` with seed {seed}: exit code {:?}\n{:.500}\n{:.2000}",
            output.exit_code,
            output.stderr,
            String::from_utf8_lossy(&bytes)
        );
    }
    context.write(path, valid_bytes);
}
