//! `import`, on small repositories in the styles that users have.

mod definitions;
mod frameworks;
mod generated_headers;
mod operator_directories;
mod projects;
mod updates;

use crate::common::{TestContext, get_repository_path};

/// An msopgen operator's host file: `Twice`, renamed.
fn create_host_source(op_type: &str) -> String {
    read_fixture_source("op_host").replace("Twice", op_type)
}

/// Its kernel, with this entry function.
fn create_kernel_source(entry: &str) -> String {
    read_fixture_source("op_kernel").replace("void twice(", &format!("void {entry}("))
}

fn read_fixture_source(subdirectory: &str) -> String {
    std::fs::read_to_string(get_repository_path(&format!(
        "tests/emulator_host/workspace/ops/twice/{subdirectory}/twice.cpp"
    )))
    .unwrap()
}

fn read_toml(context: &TestContext, path: &str) -> serde_json::Value {
    toml::from_str(&context.read(path)).unwrap()
}

/// Every file below `directory`, with its bytes.
fn snapshot_directory(context: &TestContext, directory: &str) -> Vec<(std::path::PathBuf, Option<Vec<u8>>)> {
    let entries =
        walkdir::WalkDir::new(context.resolve_path(directory)).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().to_owned(), std::fs::read(entry.path()).ok())).collect()
}

/// Writes the operator `op_type` for `socs` in `repo/math/<type in lower case>`.
fn write_operator(context: &TestContext, op_type: &str, socs: &[&str], cmake_lists: &str) {
    let name = op_type.to_lowercase();
    let tensor = ".DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND})";
    let configs: String = socs.iter().map(|soc| format!(".AddConfig(\"{soc}\")")).collect();
    context.write(
        format!("repo/math/{name}/op_host/{name}_def.cpp"),
        format!(
            "#include \"register/op_def_registry.h\"\nnamespace ops {{\nstruct {op_type} : OpDef {{\n\
             explicit {op_type}(const char *name) : OpDef(name) {{\nInput(\"x\"){tensor};\nOutput(\"y\"){tensor};\n\
             AICore(){configs};\n}}\n}};\nOP_ADD({op_type});\n}}\n"
        ),
    );
    context.write(
        format!("repo/math/{name}/op_host/{name}_tiling.cpp"),
        format!(
            "#include \"register/op_impl_registry.h\"\n\
             static ge::graphStatus Tile(gert::TilingContext *context) {{ return context->SetBlockDim(1); }}\n\
             IMPL_OP_OPTILING({op_type}).Tiling(Tile);\n"
        ),
    );
    context.write(
        format!("repo/math/{name}/op_kernel/{name}.cpp"),
        format!(
            "#include \"kernel_operator.h\"\n\
             extern \"C\" __global__ __aicore__ void {name}(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {{}}\n"
        ),
    );
    context.write(format!("repo/math/{name}/CMakeLists.txt"), cmake_lists);
}
