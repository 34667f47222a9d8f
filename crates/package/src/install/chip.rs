//! Detects this machine's chip with `npu-smi`, so that CANN need not be loaded.

use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use omni_core::process::create_command;
use omni_core::target::TargetCatalog;
use serde::{Deserialize, Serialize};

/// `npu-smi` hangs on a faulty device.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chip {
    /// As `aclrtGetSocName` spells it, such as `Ascend910B3`.
    pub name: String,
    /// Its family, such as `ascend910b`.
    pub soc: String,
}

/// The first NPU's chip. Returns `None` when `npu-smi` is absent or lists no device, and fails on an unknown chip.
pub(crate) fn detect_chip() -> Result<Option<Chip>> {
    let Some(device_list) = read_command_output("npu-smi", &["info", "-l"])? else { return Ok(None) };
    let Some(device_id) = find_field(&device_list, "NPU ID") else { return Ok(None) };
    // The 950 takes no `-c`.
    let board_info = match read_command_output("npu-smi", &["info", "-t", "board", "-i", device_id, "-c", "0"])? {
        Some(board_info) if find_field(&board_info, "Chip Name").is_some() => board_info,
        _ => read_command_output("npu-smi", &["info", "-t", "board", "-i", device_id])?.unwrap_or_default(),
    };
    let chip = find_field(&board_info, "Chip Name").context("`npu-smi info -t board` prints no `Chip Name`")?;
    let chip = if chip.starts_with(|c: char| c.is_ascii_digit()) { format!("Ascend{chip}") } else { chip.to_owned() };
    let name_with_model = find_field(&board_info, "NPU Name").map(|model| format!("{chip}_{model}"));
    let catalog = TargetCatalog::load_builtin();
    let find_in_catalog =
        |name: &String| Some(Chip { name: name.clone(), soc: catalog.resolve_device_name(name).ok()?.name.clone() });
    let names: Vec<String> = name_with_model.into_iter().chain([chip]).collect();
    let matching_chip = names.iter().find_map(find_in_catalog);
    matching_chip
        .map(Some)
        .with_context(|| format!("`npu-smi` reports the chip `{}`, which belongs to no known SoC", names[0]))
}

fn find_field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
}

/// Returns the stdout of `program`, or `None` if it is missing or fails. Its environment has no secrets.
pub(super) fn read_command_output(program: &str, args: &[&str]) -> Result<Option<String>> {
    let mut output = std::fs::File::from(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?);
    let mut command = create_command(program);
    command.args(args).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(Stdio::null());
    let Ok(mut child) = command.spawn() else { return Ok(None) };
    let start_time = Instant::now();
    while child.try_wait()?.is_none() {
        if start_time.elapsed() > COMMAND_TIMEOUT {
            child.kill()?;
            bail!("`{program}` timed out after {} s", COMMAND_TIMEOUT.as_secs());
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    let mut bytes = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut bytes)?;
    Ok(child.wait()?.success().then(|| String::from_utf8_lossy(&bytes).into_owned()))
}
