//! CANN's file formats, against what CANN's own scripts wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use omni_core::digest::Digest;
use omni_core::opp;
use omni_core::opp::{BinaryIndex, CoreType, KernelBuild, OpInfo, VersionInfo};
use serde_json::Value;

/// One operator on one SoC.
struct GoldenCase {
    directory: PathBuf,
    soc: String,
    ini: String,
    info: OpInfo,
}

fn load_golden_cases() -> Vec<GoldenCase> {
    let entries =
        walkdir::WalkDir::new(crate::common::get_repository_path("tests/opp/golden")).sort_by_file_name().into_iter();
    let ini_paths =
        entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.extension() == Some("ini".as_ref()));
    let load_case = |path: PathBuf| {
        let (directory, ini) = (path.parent().unwrap().to_owned(), read(&path));
        GoldenCase { soc: get_file_name(&directory), info: opp::parse_ini(&ini).unwrap().remove(0), directory, ini }
    };
    let goldens: Vec<GoldenCase> = ini_paths.map(load_case).collect();
    assert_eq!(goldens.len(), 10);
    goldens
}

fn read(path: &Path) -> String {
    fs_err::read_to_string(path).unwrap()
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap().to_str().unwrap().to_owned()
}

impl GoldenCase {
    fn read_directory(&self, directory: &str) -> BTreeMap<String, String> {
        let paths = fs_err::read_dir(self.directory.join(directory)).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (get_file_name(&path), read(&path))).collect()
    }

    fn read_kernels(&self) -> BTreeMap<String, Value> {
        let format_path = |name| format!("{}/{}/{name}", self.soc, self.info.get_op_file());
        self.read_directory("opc-out")
            .into_iter()
            .map(|(name, text)| (format_path(name), text.parse().unwrap()))
            .collect()
    }
}

#[test]
fn ops_info_is_byte_equal() {
    for GoldenCase { directory, soc, ini, info } in load_golden_cases() {
        let json = read(&directory.join(format!("aic-{soc}-ops-info.json")));
        assert_eq!(info.to_ini(), ini);
        assert_eq!(opp::format_ops_info_json([&info]), json);
        assert_eq!(
            opp::format_supported_ops_json([&*info.op_type]),
            read(&directory.join("../npu_supported_ops.json"))
        );
        assert_eq!(opp::parse_ops_info(json.as_bytes()).unwrap(), [info]);
    }
}

#[test]
fn binary_names_and_parameters_are_byte_equal() {
    for golden in load_golden_cases() {
        let files = golden.info.list_binaries().into_iter().map(|b| (format!("{}_param.json", b.name), b.param_json));
        assert_eq!(files.collect::<BTreeMap<_, _>>(), golden.read_directory("param"));
    }
}

#[test]
fn kernel_json_is_byte_equal_except_object_digest() {
    for golden in load_golden_cases() {
        let core = if golden.soc.starts_with("ascend310") { CoreType::AiCore } else { CoreType::VectorCore };
        for (name, text) in golden.read_directory("opc-out") {
            let binary = golden.info.list_binaries().into_iter().find(|binary| name.starts_with(&binary.name)).unwrap();
            let deterministic = (golden.info.op_type == "AtomicRowSum").then(|| name.contains("_deterministic"));
            let build = KernelBuild { object: b"object", tiling_keys: &[1, 2], tiling_bytes: 8, core, deterministic };
            let recorded_digest = text.parse::<Value>().unwrap()["sha256"].as_str().unwrap().to_owned();
            let expected = text.replace(&recorded_digest, &Digest::from_bytes("object").to_string());
            assert_eq!(opp::format_kernel_json(&golden.info, &binary, &build), expected);
        }
    }
}

#[test]
fn indexes_are_byte_equal() {
    for golden in load_golden_cases() {
        assert_eq!(
            opp::generate_indexes(&golden.soc, &golden.read_kernels()).unwrap(),
            golden.read_directory("config")
        );
        if golden.info.op_type == "AtomicRowSum" {
            let packaged_texts =
                golden.read_kernels().into_iter().map(|(p, json)| opp::format_packaged_kernel_json(&p, &json).unwrap());
            assert!(packaged_texts.eq(golden.read_directory("kernel").into_values()));
        }
    }
}

#[test]
fn golden_index_maps_each_column_to_its_binary() {
    for golden in load_golden_cases() {
        let index = BinaryIndex::parse(golden.read_directory("config")["binary_info_config.json"].as_bytes()).unwrap();
        for column in 0..golden.info.count_columns() {
            let indexed_binary = index.find_binary(&golden.info.format_simplified_key(column, false, true)).unwrap();
            let matching_binaries =
                golden.info.list_binaries().into_iter().filter(|binary| binary.columns.contains(&column));
            let paths = matching_binaries
                .map(|binary| format!("{}/{}/{}.o", golden.soc, golden.info.get_op_file(), binary.name));
            assert_eq!(paths.collect::<Vec<_>>(), [indexed_binary.bin_path.as_str()]);
        }
    }
}

#[test]
fn version_info_is_byte_equal() {
    let text = read(&crate::common::get_repository_path("tests/opp/golden/gamma_add_rms_norm/version.info"));
    let info = VersionInfo::parse(&text);
    assert_eq!(info.compiler_version.as_deref(), Some("7.7.0.1.238"));
    assert_eq!(info.to_string(), text);
}

#[test]
fn non_finite_floats_round_trip_through_json() {
    let values = opp::AttrValue::List([1.0, f64::NEG_INFINITY, f64::NAN].map(opp::AttrValue::Float).into());
    let text = serde_json::to_string(&values).unwrap();
    assert_eq!(text, r#"[1.0,{"float":"-inf"},{"float":"NaN"}]"#);
    assert_eq!(format!("{:?}", serde_json::from_str::<opp::AttrValue>(&text).unwrap()), format!("{values:?}"));
}
