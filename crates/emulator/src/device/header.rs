//! Generates `omni/instructions.h` from the tables of opcodes and parameters.

use std::sync::LazyLock;

use super::abi;
use super::opcodes::Opcode;
use super::parameters::{STRUCT_LAYOUTS, StructLayout};

/// The version that a kernel must export. It includes a checksum of both tables, so any change to them changes it.
pub(crate) static ABI_VERSION: LazyLock<u64> =
    LazyLock::new(|| abi::VERSION << 32 | u64::from(crc32fast::hash(format_declarations().as_bytes())));

/// Returns the text of `omni/instructions.h`.
pub fn generate_instruction_header() -> String {
    format!(
        "// Generated from `opcodes.rs` and `parameters.rs` in `crates/emulator/src/device`. Do not edit.\n\
         #pragma once\n\n#include \"operand.h\"\n\nnamespace _omni {{\n\n\
         constexpr uint64_t OMNI_ABI_VERSION = {:#x};\n\n{}\n}}  // namespace _omni\n",
        *ABI_VERSION,
        format_declarations()
    )
}

fn format_declarations() -> String {
    let opcodes: String = Opcode::ALL.iter().map(|opcode| format!("    {opcode:?},\n")).collect();
    let structs: String = STRUCT_LAYOUTS.iter().map(format_struct).collect();
    format!("enum class Opcode : uint64_t {{\n{opcodes}}};\n{structs}")
}

fn format_struct(StructLayout { name, type_id, size_bytes, fields }: &StructLayout) -> String {
    let fields: String = fields.iter().map(|(cpp_type, field)| format!("    {cpp_type} {field}{{}};\n")).collect();
    format!(
        "\nstruct {name} {{\n    static constexpr uint64_t TYPE_ID = {type_id};\n{fields}}};\n\
         static_assert(sizeof({name}) == {size_bytes});\n"
    )
}
