//! A release's documents, read by programs that others wrote.

use serde_json::Value;

use super::fixture::{RepositoryFixture, find_ci_tool};
use super::{nightly, serve};
use crate::common::CommandOutput;

const IN_TOTO: &str = "
import json, sys
from google.protobuf.json_format import ParseDict
from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
from in_toto_attestation.v1.statement import Statement
document = json.load(open(sys.argv[1]))
Statement.copy_from_pb(ParseDict(document, statement_pb2.Statement())).validate()
predicate = ParseDict(document['predicate'], Provenance())
for resource in [*predicate.build_definition.resolved_dependencies, *predicate.run_details.byproducts]:
    ResourceDescriptor.copy_from_pb(resource).validate()
print(len(predicate.run_details.byproducts), 'records')
";

const JUNIT: &str = "
import sys, junitparser
cases = [case for suite in junitparser.JUnitXml.fromfile(sys.argv[1]) for case in suite]
print(sum(case.is_passed for case in cases), 'passed,', sum(case.is_skipped for case in cases), 'skipped')
";

fn run_python(fixture: &RepositoryFixture, script: &str, file: &std::path::Path) -> CommandOutput {
    CommandOutput::capture(
        fixture.context.create_program_command(find_ci_tool("python3")).args(["-c", script]).arg(file),
    )
    .assert_success()
}

#[test]
#[ignore = "needs minisign, in-toto-attestation and junitparser"]
fn provenance_junit_and_signatures_pass_independent_checkers() {
    let fixture = nightly::create_workspace();
    let (_, version) = nightly::run_release(&fixture);
    run_python(&fixture, IN_TOTO, &fixture.find_stored_file(&version, "provenance.json"))
        .assert_stdout_contains("2 records");
    run_python(&fixture, JUNIT, &fixture.find_stored_file(&version, "junit.xml"))
        .assert_stdout_contains("7 passed, 0 skipped");

    let envelope: Value = serde_json::from_str(&fixture.context.read("repo/channels/nightly.json")).unwrap();
    fixture.context.write("index", envelope["signed"].as_str().unwrap());
    fixture.context.write("index.minisig", envelope["signature"].as_str().unwrap());
    let stored = ["provenance.json", ".run", ".verification.json"].map(|end| fixture.find_stored_file(&version, end));
    for file in stored.into_iter().chain(["index".into()]) {
        let key = fixture.load_signer().public_key().to_string();
        CommandOutput::capture(
            fixture.context.create_program_command("minisign").args(["-V", "-P", &key, "-m"]).arg(file),
        )
        .assert_success();
    }

    let fixture = serve::create_fixture_with_markup();
    run_python(&fixture, JUNIT, &fixture.find_stored_file("1.0.0", "junit.xml"))
        .assert_stdout_contains("3 passed, 1 skipped");
}
