//! Compares the message types with `v<PROTOCOL_VERSION>.json`, which has a sample of each message.
//!
//! Never edit the samples of an existing version: raise [`PROTOCOL_VERSION`], and rename the file first.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::install::InstallCheck;

const HINT: &str = "the messages changed: raise PROTOCOL_VERSION, and write the samples of the new version";

fn load_samples() -> Value {
    let path = format!("{}/src/node/protocol/v{PROTOCOL_VERSION}.json", env!("CARGO_MANIFEST_DIR"));
    omni_core::files::read_json(path.as_ref()).expect(HINT)
}

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(sample: &Value) {
    let message: T = serde_json::from_value(sample.clone()).expect(HINT);
    assert_eq!(json!(message), *sample, "{HINT}");
}

/// Reads the variant names from serde's error for `sample`, whose tag is not a variant of `T`.
fn list_variants<T: DeserializeOwned>(sample: Value) -> Value {
    let error = serde_json::from_value::<T>(sample).err().unwrap().to_string();
    error.split('`').skip(3).step_by(2).collect()
}

#[test]
fn message_fields_match_protocol_version() {
    let samples = load_samples();
    assert_round_trip::<NodeRequest>(&samples["request"]);
    assert_round_trip::<Vec<NodeOperation>>(&samples["steps"]);
    assert_round_trip::<NodeReply<InstalledVendors>>(&samples["status_reply"]);
    assert_round_trip::<NodeReply<ProbeResult>>(&samples["probe_reply"]);
    assert_round_trip::<NodeReply<RollbackResult>>(&samples["rollback_reply"]);
    assert_round_trip::<NodeReply<()>>(&samples["error_reply"]);
    assert_eq!(samples["greeting"], format!("{LINE_PREFIX}{}", format_greeting()), "{HINT}");
}

#[test]
fn enum_variants_match_protocol_version() {
    let variants = json!({
        "step": list_variants::<NodeOperation>(json!("?")),
        "check": list_variants::<InstallCheck>(json!("?")),
        "origin": list_variants::<InstalledVersion>(json!({ "origin": "?" })),
    });
    assert_eq!(variants, load_samples()["variants"], "{HINT}");
}
