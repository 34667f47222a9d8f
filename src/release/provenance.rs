//! A release's provenance: an in-toto statement with a SLSA v1 predicate.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::candidate::ReleaseCandidate;
use super::origin::Checkout;
use super::{ReleaseDraft, RepositoryFile};

/// It claims only what the packages and their signed records say, and nothing of the host that publishes them.
pub(crate) fn create_statement(draft: &ReleaseDraft) -> Value {
    let release = &draft.release;
    let list_build_records = || draft.candidates.iter().filter_map(|candidate| candidate.build.as_ref());
    let sources: BTreeSet<_> = list_build_records().flat_map(|record| &record.sources).collect();
    let sources = sources.into_iter().map(|(path, digest)| json!({ "name": path, "digest": { "sha256": digest } }));
    let origin = draft.builds.first().map(|build| &build.origin).filter(|_| release.commit.is_some());
    let checkouts = origin.into_iter().flat_map(|origin| {
        let other_checkouts = origin.others.iter().map(|other| describe_checkout("checkout", other));
        [describe_checkout("workspace", &origin.workspace)].into_iter().chain(other_checkouts)
    });

    let mut run_details = json!({
        "builder": { "id": "urn:omni-pack:builder" },
        "byproducts": draft.candidates.iter().filter_map(describe_verification).collect::<Vec<_>>(),
    });
    if let Some(build) = draft.builds.first() {
        run_details["builder"]["version"] = json!({ "omni-pack": build.program_version });
        run_details["metadata"] = json!({
            "startedOn": draft.builds.iter().map(|build| build.started).min(),
            "finishedOn": draft.builds.iter().map(|build| build.finished).max(),
        });
    }
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": draft.candidates.iter().flat_map(describe_subjects).collect::<Vec<_>>(),
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:omni-pack:release:1",
                "externalParameters": { "version": release.version, "commit": release.commit },
                "resolvedDependencies": checkouts.chain(sources).collect::<Vec<_>>(),
            },
            "runDetails": run_details,
        },
    })
}

fn describe_resource(file: &RepositoryFile, annotations: Value) -> Value {
    json!({ "name": file.name(), "digest": { "sha256": file.sha256 }, "annotations": annotations })
}

/// The package and its wheels.
fn describe_subjects(candidate: &ReleaseCandidate) -> impl Iterator<Item = Value> {
    let mut annotations = json!(candidate.published.identity);
    annotations["tools"] = json!(candidate.build.as_ref().map(|record| &record.tools));
    let package = &candidate.published;
    let wheels =
        package.wheels.iter().map(|wheel| describe_resource(&wheel.file, json!({ "package": package.file.name() })));
    [describe_resource(&package.file, annotations)].into_iter().chain(wheels)
}

fn describe_verification(candidate: &ReleaseCandidate) -> Option<Value> {
    let package = &candidate.published;
    let annotations =
        json!({ "package": package.file.name(), "device": package.device, "operators": package.operators });
    Some(describe_resource(package.record.as_ref()?, annotations))
}

fn describe_checkout(name: &str, checkout: &Checkout) -> Value {
    let mut resource = json!({ "name": name, "digest": { "gitCommit": checkout.commit } });
    // A stored build record may hold a remote that was not redacted.
    if let Some(url) = checkout.remote.as_deref().and_then(super::origin::redact_remote) {
        resource["uri"] = json!(format!("git+{url}"));
    }
    resource
}
