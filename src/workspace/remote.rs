//! `[remote]` in `omni-pack.toml`, and the platform properties that route each action to a compatible worker.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};

use omni_core::target::Arch;
use omni_exec::Action;
use omni_exec::remote::RemoteEndpoint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A server of the Bazel Remote Execution API.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoteSpec {
    /// Take results from this server, such as `grpcs://farm.example.com:443`.
    #[schemars(with = "Option<String>")]
    pub cache: Option<RemoteEndpoint>,
    /// Run actions on this server's workers. It is then the cache too.
    #[schemars(with = "Option<String>")]
    pub executor: Option<RemoteEndpoint>,
    /// The SoCs that workers have NPUs of. Their packages are verified there.
    pub npus: Option<Vec<String>>,
    /// Actions on the server at once, running or queued [default: 64].
    pub jobs: Option<NonZeroUsize>,
    /// Seconds that actions may stay queued while no worker runs any [default: 300].
    pub queue_timeout: Option<NonZeroU32>,
    /// Seconds to keep trying an executor that does not answer [default: 60].
    pub retry_timeout: Option<NonZeroU32>,
    /// The server's names for the platform properties. An empty name leaves the property out.
    pub properties: Option<PropertyNames>,
    /// More platform properties, which every action asks for.
    pub platform: Option<BTreeMap<String, String>>,
    /// Environment variables with which a worker starts omni-pack, such as `PATH`.
    pub environment: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PropertyNames {
    /// Holds `x86-64` or `arm-a64` [default: `ISA`].
    pub arch: Option<String>,
    /// Holds `build`, for all but verification [default: `role`].
    pub role: Option<String>,
    /// Holds the toolkit's release [default: `cann`].
    pub cann: Option<String>,
    /// Holds the SoC, for verification on the emulator [default: `soc`].
    pub soc: Option<String>,
    /// Holds the SoC, for verification on an NPU [default: `npu`].
    pub npu: Option<String>,
}

impl RemoteSpec {
    /// Returns the platform properties that a worker must have to run `action`.
    pub(crate) fn get_platform_properties(&self, action: &Action) -> BTreeMap<String, String> {
        let mut requirements = action.platform.clone();
        let arch = requirements.get("arch").and_then(|name| name.parse().ok()).unwrap_or(Arch::HOST);
        // The spelling of the API's platform lexicon.
        requirements.insert("arch".into(), if arch == Arch::X86_64 { "x86-64" } else { "arm-a64" }.into());
        // Without `role`, the server may schedule a build action on any worker, including one with an NPU.
        if !requirements.contains_key("soc") && !requirements.contains_key("npu") {
            requirements.insert("role".into(), "build".into());
        }
        let names = self.properties.clone().unwrap_or_default();
        let mut platform = self.platform.clone().unwrap_or_default();
        platform.extend(
            requirements.into_iter().map(|(property, value)| (names.get_property_name(&property).to_owned(), value)),
        );
        platform.remove("");
        platform
    }
}

impl PropertyNames {
    fn get_property_name<'a>(&'a self, property: &'a str) -> &'a str {
        match property {
            "arch" => self.arch.as_deref().unwrap_or("ISA"),
            "role" => self.role.as_deref().unwrap_or(property),
            "cann" => self.cann.as_deref().unwrap_or(property),
            "soc" => self.soc.as_deref().unwrap_or(property),
            "npu" => self.npu.as_deref().unwrap_or(property),
            _ => property,
        }
    }
}
