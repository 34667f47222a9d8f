//! The recording `OpDef` gives the ini that `op_build` would.

use omni_core::opp::parse_ini;

use crate::common::{BINARY_PATH, CommandOutput, TestContext};

/// Runs a definition whose constructor has this body.
fn describe_definition(body: &str) -> (TestContext, CommandOutput) {
    let context = TestContext::new();
    for (path, bytes) in omni_emulator::sources::get_host_files() {
        context.write(format!("host/{path}"), bytes);
    }
    let class =
        format!("class Op : public OpDef {{ public: explicit Op(const char *name) : OpDef(name) {{ {body} }} }};");
    let preamble = "#include \"library.cpp\"\n#include \"op_host/util/op_arch_helper.h\"\nusing namespace ge;";
    context.write("def.cpp", format!("{preamble}\nnamespace ops {{ {class} OP_ADD(Op); }}\n"));
    let flags = "-std=c++17 -Wall -Wextra -Werror -shared -fPIC -Ihost def.cpp -o def.so";
    CommandOutput::capture(context.create_program_command("g++").args(flags.split(' '))).assert_success();
    let output = CommandOutput::capture(context.create_program_command(BINARY_PATH).args([
        "step",
        "emulator-describe",
        "def.so",
        "out",
    ]));
    (context, output)
}

fn read_ini(context: &TestContext, soc: &str) -> String {
    context.read(format!("out/ini/aic-{soc}-ops-info.ini"))
}

#[test]
fn lists_expand_columns_and_soc_config_overrides_them() {
    let (context, output) = describe_definition(
        r#"const std::vector<DataType> floats = {DT_FLOAT16, DT_FLOAT};
           const Format formats[] = {FORMAT_ND, FORMAT_FRACTAL_NZ};
           Input("x").DataType(floats).FormatList({formats, formats + 2});
           Input("index").ParamType(OPTIONAL).DataTypeList({DT_INT32, DT_INT64}).ValueDepend(OPTIONAL);
           Output("y").Follow("x", FollowType::DTYPE).InitValue({ScalarType::FLOAT32, 1.5});
           AICore().AddConfig("ascend910b");
           OpAICoreConfig config;
           config.Input("x").DataType({DT_BF16}).Format({FORMAT_ND});
           config.NeedCheckSupportFlag(true).ExtendCfgInfo("opFile.value", "op_apt");
           AICore().AddConfig("ascend950", config);
           config.DynamicFormatFlag(true);"#,
    );
    output.assert_success();
    let expected_dtypes = "float16,float16,float16,float16,float32,float32,float32,float32";
    for line in [
        &format!("input0.dtype={expected_dtypes}\n"),
        "input0.format=ND,ND,FRACTAL_NZ,FRACTAL_NZ,ND,ND,FRACTAL_NZ,FRACTAL_NZ\n",
        "input1.dtype=int32,int64,int32,int64,int32,int64,int32,int64\n",
        "input1.paramType=optional\ninput1.valueDepend=optional\n",
        &format!("output0.dtype={expected_dtypes}\noutput0.format=ND,ND,ND,ND,ND,ND,ND,ND\n"),
        "output0.initValue={ \"is_list\" : false, \"type\": \"float32\", \"value\": 1.500000}\n",
    ] {
        assert!(read_ini(&context, "ascend910b").contains(line), "no {line} in\n{}", read_ini(&context, "ascend910b"));
    }
    let ascend950_ini = read_ini(&context, "ascend950");
    assert!(ascend950_ini.contains("output0.dtype=bfloat16,bfloat16\n"), "{ascend950_ini}");
    let expected_suffix = "needCheckSupport.flag=true\nopFile.value=op_apt\nprebuildPattern.value=Opaque\ncoreType.value=AiCore\n\
                opInterface.value=op\n";
    assert!(ascend950_ini.ends_with(expected_suffix), "{ascend950_ini}");
}

#[test]
fn attributes_of_every_type_are_written_as_in_the_golden_ini() {
    let (context, output) = describe_definition(
        r#"Input("x").DataType({DT_FLOAT});
           Attr("ksize").ListInt(); Attr("mode").AttrType(REQUIRED).String("unused");
           Attr("alpha").Float(); Attr("count").Int();
           Attr("strides").AttrType(OPTIONAL).ListInt({1, 1}); Attr("scales").AttrType(OPTIONAL).ListFloat({0.5, 2});
           Attr("mask").AttrType(OPTIONAL).ListBool({});
           Attr("pads").AttrType(OPTIONAL).ListListInt({std::vector<int64_t>{}});
           Attr("layout").AttrType(OPTIONAL).String("NCHW"); Attr("ceil_mode").AttrType(OPTIONAL).Bool(true);
           Attr("axis").AttrType(OPTIONAL).Int(-1); Attr("beta").AttrType(OPTIONAL).Float(1);
           AICore().AddConfig("ascend910b");"#,
    );
    output.assert_success();
    let golden_path =
        crate::common::get_repository_path("tests/opp/golden/window_pool/ascend910b/aic-ascend910b-ops-info.ini");
    let extract_attributes = |ini: &str| ini[ini.find("attr.list").unwrap()..ini.find("opFile").unwrap()].to_owned();
    assert_eq!(
        extract_attributes(&read_ini(&context, "ascend910b")),
        extract_attributes(&std::fs::read_to_string(golden_path).unwrap())
    );
    assert_eq!(parse_ini(&read_ini(&context, "ascend910b")).unwrap()[0].attrs.len(), 12);
}

#[test]
fn calls_that_cann_ignores_are_ignored() {
    let (context, output) = describe_definition(
        r#"Input("x").DataType({DT_FLOAT, DT_INT8}).DataType({}).FormatList({FORMAT_NCHW, FORMAT_NCHW});
           Output("y").DataType({DT_BOOL, DT_INT8}).Format({FORMAT_NHWC, FORMAT_NHWC}).FormatList({FORMAT_NCHW});
           AICore().AddConfig("ascend910b");"#,
    );
    output.assert_success();
    for line in ["input0.dtype=float32,int8\ninput0.format=ND,ND\n", "output0.format=NHWC,NHWC\n"] {
        assert!(read_ini(&context, "ascend910b").contains(line), "no {line} in\n{}", read_ini(&context, "ascend910b"));
    }
}

#[test]
fn mismatched_column_lengths_are_rejected() {
    let body = r#"Input("x").DataType({DT_FLOAT, DT_INT8}).Format({FORMAT_ND}); AICore().AddConfig("ascend910b");"#;
    describe_definition(body)
        .1
        .assert_failure()
        .assert_stderr_contains("The `OpDef` of `Op` is invalid")
        .assert_stderr_contains("the same length, but there are 2 and 1");
}

#[test]
fn architecture_config_adds_each_soc_of_architecture() {
    let (context, output) = describe_definition(
        r#"Input("x").DataType({DT_FLOAT}).Format({FORMAT_ND});
           Output("y").Follow("x");
           opbase::ArchConfigHelper::AddConfigByArch(AICore(), Ops::Base::DAV_2201);
           OpAICoreConfig config;
           config.ExtendCfgInfo("opFile.value", "op_apt");
           opbase::ArchConfigHelper::AddConfigByArch(AICore(), Ops::Base::DAV_3510, config);"#,
    );
    output.assert_success();
    let has_own_entry = |soc| read_ini(&context, soc).contains("opFile.value=op_apt");
    assert_eq!(["ascend910b", "ascend910_93", "ascend950"].map(has_own_entry), [false, false, true]);
}
