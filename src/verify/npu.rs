//! Detects this machine's NPUs through CANN's runtime, which accounts for container limits and
//! `ASCEND_RT_VISIBLE_DEVICES`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use omni_cann::toolkit::Toolkit;
use omni_core::process::create_command;
use omni_core::target::{Arch, Soc, TargetCatalog};
use omni_package::verification::DeviceInfo;
use serde::{Deserialize, Serialize};

use super::acl::AclRuntime;

const PROBE_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_DRIVER_DIRECTORY: &str = "/usr/local/Ascend/driver/lib64";
/// The environment variables that are forwarded to the runtime.
const FORWARDED_VARIABLES: [&str; 4] =
    ["ASCEND_RT_VISIBLE_DEVICES", "ASCEND_GLOBAL_LOG_LEVEL", "ASCEND_SLOG_PRINT_TO_STDOUT", "ASCEND_PROCESS_LOG_PATH"];
const FORWARDED_HCCL_VARIABLES: [&str; 6] = [
    "HCCL_BUFFSIZE",
    "HCCL_CONNECT_TIMEOUT",
    "HCCL_IF_BASE_PORT",
    "HCCL_IF_IP",
    "HCCL_OP_EXPANSION_MODE",
    "HCCL_SOCKET_IFNAME",
];

/// The devices that are visible to one CANN installation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Npu {
    pub root: PathBuf,
    #[serde(rename = "facts")]
    pub device_info: DeviceInfo,
    #[serde(rename = "count")]
    pub device_count: u32,
}

impl Npu {
    /// Detects the devices on which the CANN in `root` can run a package for `soc` and `arch`. Fails if there are none.
    pub fn detect(root: &Path, soc: &Soc, arch: Arch) -> Result<Self> {
        static PROBE_CACHE: Mutex<BTreeMap<PathBuf, Result<Npu, String>>> = Mutex::new(BTreeMap::new());
        ensure!(arch == Arch::HOST, "the package is for {arch}, and this machine is {}", Arch::HOST);
        let mut probe_cache = PROBE_CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let probe_result = probe_cache
            .entry(root.into())
            .or_insert_with(|| run_probe_process(root).map_err(|error| format!("{error:#}")));
        let npu = probe_result.clone().map_err(|reason| anyhow!("no NPU was found ({reason})"))?;
        let chip = &npu.device_info.chip;
        let family = TargetCatalog::load_builtin().resolve_device_name(chip).map(|soc| soc.name.clone());
        let is_listed = soc.devices.iter().any(|device| device.names.contains(chip));
        ensure!(
            is_listed || family.is_ok_and(|name| name == soc.name),
            "this machine's NPU is {chip}, not {}",
            soc.name
        );
        Ok(npu)
    }

    /// The variables that an action inherits from this process: the driver's library path and `FORWARDED_VARIABLES`.
    pub(crate) fn get_forwarded_environment() -> BTreeMap<String, String> {
        let read_variable = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let names = FORWARDED_VARIABLES.into_iter().chain(FORWARDED_HCCL_VARIABLES).chain(["LD_LIBRARY_PATH"]);
        names.filter_map(read_variable).collect()
    }
}

/// The variables that select the CANN in `root` and no other, and the driver.
pub(crate) fn build_environment(root: &Path) -> Result<BTreeMap<&'static str, OsString>> {
    let home_variables = ["ASCEND_HOME_PATH", "ASCEND_AICPU_PATH"].map(|name| (name, root.to_owned()));
    let base_variables = home_variables
        .into_iter()
        .chain([("ASCEND_OPP_PATH", root.join("opp")), ("LD_LIBRARY_PATH", root.join("lib64"))]);
    let mut variables: BTreeMap<_, OsString> = base_variables.map(|(name, path)| (name, path.into())).collect();
    // A runtime-only installation has only `base_variables`.
    let toolkit_variables = Toolkit::open(root).map(|toolkit| toolkit.build_environment()).unwrap_or_default();
    variables.extend(toolkit_variables.into_iter().map(|(name, value)| (name, value.into())));

    let inherited_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let driver_directories =
        std::env::split_paths(&inherited_path).filter(|directory| directory.iter().any(|part| part == "driver"));
    let default_directories = ["driver", "common", ""].map(|part| Path::new(DEFAULT_DRIVER_DIRECTORY).join(part));
    let directories =
        std::env::split_paths(&variables["LD_LIBRARY_PATH"]).chain(driver_directories).chain(default_directories);
    variables.insert("LD_LIBRARY_PATH", std::env::join_paths(directories)?);
    Ok(variables)
}

/// Runs [`probe_devices`] in a child process, since a broken driver can crash or hang its caller.
fn run_probe_process(root: &Path) -> Result<Npu> {
    ensure!(root.join("lib64/libascendcl.so").exists(), "`{}` has no runtime", root.display());
    let mut command = create_command(std::env::current_exe()?);
    command
        .args(["step", "verify-probe"])
        .arg(root)
        .env_clear()
        .envs(Npu::get_forwarded_environment())
        .envs(build_environment(root)?);
    command.envs(std::env::home_dir().map(|home| ("HOME", home)));
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let stdout = BufReader::new(child.stdout.take().context("the probe has no pipe")?);
    let (sender, response) = mpsc::channel();
    std::thread::spawn(move || stdout.lines().map_while(Result::ok).last().map(|line| sender.send(line)));
    let response = response.recv_timeout(PROBE_TIMEOUT);
    child.kill().ok();
    child.wait()?;
    serde_json::from_str::<Result<Npu, String>>(&response.context("CANN's runtime crashed or hung")?)?
        .map_err(|reason| anyhow!(reason))
}

/// Prints, as JSON, the devices that are visible to the CANN in `root`, or the error.
pub(crate) fn probe_devices(root: &Path) -> Result<()> {
    let mut response_pipe = super::worker::take_stdout()?;
    let query_devices = || {
        let mut runtime = AclRuntime::load(root)?;
        ensure!(!runtime.is_emulator(), "`{}` is the emulator", root.display());
        let device_count = runtime.get_device_count()?;
        ensure!(device_count > 0, "`aclrtGetDeviceCount` returned 0");
        runtime.open_device(0, PROBE_TIMEOUT)?;
        let device_info = runtime.get_device_info()?;
        runtime.release_device(0)?;
        Ok(Npu { root: root.into(), device_info, device_count })
    };
    Ok(writeln!(response_pipe, "{}", serde_json::to_string(&query_devices().map_err(|error| format!("{error:#}")))?)?)
}
