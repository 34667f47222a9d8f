//! Compiles and links hand-written aclnn code and AI CPU kernels. They may need parts of CANN that the emulator lacks,
//! and the package's other functions still work, so neither a compile error nor an undefined symbol fails the build.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use omni_core::files;
use omni_core::process::create_command;

/// The output of [`try_compile`].
pub const OBJECT_FILE: &str = "host.o";
const ELF_MAGIC: &[u8] = b"\x7fELF";
const MAX_ERROR_LENGTH: usize = 300;

/// Runs the compiler `command`. After an error in the source, [`OBJECT_FILE`] holds the first error line.
pub(crate) fn try_compile(command: &[String]) -> Result<()> {
    let (is_success, log) = run_compiler(command)?;
    std::io::stderr().write_all(log.as_bytes())?;
    if is_success {
        return Ok(());
    }
    // A compiler that was killed reports that with no source location, and its failure must not be cached.
    let has_location = |line: &&str| line.split(':').nth(1).is_some_and(|text| text.parse::<u32>().is_ok());
    let error_line = log.lines().filter(has_location).find(|line| line.contains(" error: "));
    let error_line: String = error_line.context("The compiler failed")?.chars().take(MAX_ERROR_LENGTH).collect();
    files::write(Path::new(OBJECT_FILE), error_line)
}

fn run_compiler(command: &[String]) -> Result<(bool, String)> {
    let (program, arguments) = command.split_first().context("The compiler's command line is empty")?;
    let output =
        create_command(program).args(arguments).output().with_context(|| format!("Failed to start `{program}`"))?;
    Ok((output.status.success(), String::from_utf8_lossy(&output.stderr).into_owned()))
}

/// The outputs of [`try_compile`] for one library.
pub(crate) struct OptionalObjects {
    /// Each path, with its object code or the error that keeps it out of the library.
    objects: Vec<(String, Result<Vec<u8>, String>)>,
    undefined_symbols: BTreeSet<String>,
}

impl OptionalObjects {
    /// Reads `paths`, and runs `link_command` with those that compiled to find the symbols that nothing defines.
    pub(crate) fn link<'a>(paths: impl Iterator<Item = &'a String>, link_command: &[String]) -> Result<Self> {
        let read_object = |path: &String| {
            let bytes = fs_err::read(path)?;
            let error = (!bytes.starts_with(ELF_MAGIC)).then(|| String::from_utf8_lossy(&bytes).into_owned());
            Ok((path.clone(), error.map_or(Ok(bytes), Err)))
        };
        let objects = BTreeSet::from_iter(paths).into_iter().map(read_object).collect::<Result<_>>()?;
        let mut result = Self { objects, undefined_symbols: BTreeSet::new() };
        if result.iter_linked_paths().next().is_none() {
            return Ok(result);
        }
        let mut command = link_command.to_vec();
        command.extend(result.iter_linked_paths().map(String::from));
        command.extend(["-Wl,--no-demangle", "-Wl,-z,defs", "-o", "probe.so"].map(String::from));
        let (is_success, log) = run_compiler(&command)?;
        result.undefined_symbols = log.lines().filter_map(parse_undefined_symbol).collect();
        ensure!(is_success || !result.undefined_symbols.is_empty(), "The linker failed:\n{log}");
        Ok(result)
    }

    fn iter_linked_paths(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter(|(_, object)| object.is_ok()).map(|(path, _)| path.as_str())
    }

    /// The compile error of the first of `paths` that has one.
    pub(crate) fn find_error(&self, paths: &[String]) -> Option<&str> {
        let objects = self.objects.iter().filter(|(path, _)| paths.contains(path));
        objects.filter_map(|(_, object)| object.as_ref().err()).map(String::as_str).next()
    }

    /// Whether an object defines the C function `name`.
    pub(crate) fn defines_symbol(&self, name: &str) -> bool {
        let table_entry = format!("{name}\0");
        let has_symbol = |bytes: &Vec<u8>| memchr::memmem::find(bytes, table_entry.as_bytes()).is_some();
        !self.undefined_symbols.contains(name) && self.objects.iter().flat_map(|(_, object)| object).any(has_symbol)
    }

    /// Writes `<name>.args`, a response file of the objects to link, and `<name>.cpp`, in which each undefined symbol
    /// reports that it is not emulated. `is_generated` tells the symbols that the library gets from another source.
    pub(crate) fn write_link_inputs(&self, name: &str, is_generated: impl Fn(&str) -> bool) -> Result<()> {
        let mut source = String::from("namespace omni { void RejectSymbol(const char *); }\n");
        let symbols = self.undefined_symbols.iter().filter(|symbol| !symbol.starts_with("_ZN4omni"));
        for (index, symbol) in symbols.filter(|symbol| !is_generated(symbol)).enumerate() {
            source += &format!(
                "void *Missing{index}() __asm__(\"{symbol}\");\n\
                 void *Missing{index}() {{ return omni::RejectSymbol(\"{symbol}\"), nullptr; }}\n"
            );
        }
        files::write(Path::new(&format!("{name}.cpp")), source)?;
        files::write(Path::new(&format!("{name}.args")), Vec::from_iter(self.iter_linked_paths()).join("\n"))
    }
}

/// Reads the messages of GNU ld, gold and lld.
fn parse_undefined_symbol(line: &str) -> Option<String> {
    let (_, text) = line.split_once("undefined reference to ").or_else(|| line.split_once("undefined symbol: "))?;
    let is_symbol_character = |character: char| character.is_ascii_alphanumeric() || character == '_';
    Some(text.trim_start_matches(['`', '\'']).chars().take_while(|character| is_symbol_character(*character)).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn undefined_symbol_is_read_from_each_linker() {
        for line in [
            "a.cpp:(.text+0x1): undefined reference to `_ZN4l0op3MulEv'",
            "a.o:a.cpp:function f: error: undefined reference to '_ZN4l0op3MulEv'",
            "ld.lld: error: undefined symbol: _ZN4l0op3MulEv",
        ] {
            assert_eq!(super::parse_undefined_symbol(line).unwrap(), "_ZN4l0op3MulEv");
        }
    }
}
