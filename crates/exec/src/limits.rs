//! The CPU and memory limits of this process: the host's resources, restricted by its cgroups (v1 or v2).

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResourceLimits {
    pub max_jobs: usize,
    /// In bytes, for all running actions together.
    pub max_memory_bytes: u64,
}

impl ResourceLimits {
    pub fn detect() -> Self {
        Self::from_system_root(Path::new("/"), std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Reads the limits from `proc` and `sys` under `root`, for a process whose affinity mask has `cpu_count` CPUs.
    pub fn from_system_root(root: &Path, cpu_count: usize) -> Self {
        let quotas =
            list_cgroup_directories(root, "cpu").into_iter().filter_map(|directory| read_cpu_quota(&directory));
        let cgroup_available_bytes = list_cgroup_directories(root, "memory")
            .into_iter()
            .filter_map(|directory| read_available_memory_bytes(&directory));
        let system_available_bytes =
            read_named_number(&root.join("proc/meminfo"), "MemAvailable:").map(|kibibytes| kibibytes << 10);
        Self {
            max_jobs: quotas.fold(cpu_count, usize::min).max(1),
            max_memory_bytes: cgroup_available_bytes.chain(system_available_bytes).min().unwrap_or(u64::MAX),
        }
    }
}

/// Lists this process's cgroup directory for `controller` and its ancestors. A container may mount only the root.
fn list_cgroup_directories(root: &Path, controller: &str) -> Vec<PathBuf> {
    let memberships = std::fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let mut directories = Vec::new();
    for line in memberships.lines() {
        let Some((controllers, group)) = line.split_once(':').and_then(|(_, remainder)| remainder.split_once(':'))
        else {
            continue;
        };
        let mount = match controllers {
            "" => root.join("sys/fs/cgroup"),
            _ if controllers.split(',').any(|name| name == controller) => root.join("sys/fs/cgroup").join(controller),
            _ => continue,
        };
        directories.extend(Path::new(group.trim_start_matches('/')).ancestors().map(|group| mount.join(group)));
    }
    directories
}

fn read_cpu_quota(directory: &Path) -> Option<usize> {
    let read_v2_quota =
        || Some((read_number(&directory.join("cpu.max"), 0)?, read_number(&directory.join("cpu.max"), 1)?));
    let read_v1_quota = || {
        Some((
            read_number(&directory.join("cpu.cfs_quota_us"), 0)?,
            read_number(&directory.join("cpu.cfs_period_us"), 0)?,
        ))
    };
    let (quota, period) = read_v2_quota().or_else(read_v1_quota)?;
    usize::try_from(quota.checked_div(period)?).ok()
}

/// Returns the memory limit minus anonymous memory in use. The page cache is reclaimable, so it is excluded.
fn read_available_memory_bytes(directory: &Path) -> Option<u64> {
    let files = ["memory.max", "memory.high", "memory.limit_in_bytes"];
    let limit_bytes = files.iter().filter_map(|file| read_number(&directory.join(file), 0)).min()?;
    let used_bytes =
        ["anon", "total_rss"].iter().find_map(|name| read_named_number(&directory.join("memory.stat"), name));
    Some(limit_bytes.saturating_sub(used_bytes.unwrap_or(0)))
}

/// Parses the whitespace-separated token `index` of `path`. Returns `None` for `max` and `-1`, which mean no limit.
pub(super) fn read_number(path: &Path, index: usize) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.split_whitespace().nth(index)?.parse().ok()
}

/// Parses the token after `name` in the file `path`.
fn read_named_number(path: &Path, name: &str) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.split_whitespace().skip_while(|word| *word != name).nth(1)?.parse().ok()
}
