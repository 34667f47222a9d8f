//! `cache stats` and `cache gc`.

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use omni_core::home::UserDirectories;
use omni_exec::{Cache, CacheStats, RetentionPolicy};

use super::output::CommandContext;

#[derive(clap::Subcommand)]
pub enum CacheCommand {
    /// Show or trim the build cache
    #[command(subcommand)]
    Cache(CacheSubcommand),
}

#[derive(clap::Subcommand)]
pub enum CacheSubcommand {
    /// Show the cache's path and size
    Stats,
    /// Remove the least recently used results
    Gc {
        /// The maximum size to keep, such as `500M`; `0` empties the cache
        #[arg(long, value_name = "SIZE", default_value = "20G", value_parser = super::values::parse_size)]
        max_size: u64,
        /// Keep only what was used within this many days
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        max_age: u32,
    },
}

impl CacheCommand {
    pub fn run(self, context: &CommandContext) -> Result<()> {
        let Self::Cache(subcommand) = self;
        let cache = Cache::open(&UserDirectories::from_environment()?.cache)?;
        match subcommand {
            CacheSubcommand::Stats => {
                let stats = cache.compute_stats();
                context.print_result(&stats, || format_stats(&stats))
            }
            CacheSubcommand::Gc { max_size, max_age } => {
                let max_age = Duration::from_hours(u64::from(max_age) * 24);
                let retention_policy = RetentionPolicy { max_bytes: max_size, max_age, min_age: Duration::ZERO };
                let gc_result = cache.collect_garbage(retention_policy, || {
                    context.print_note("waiting for the builds that are using the cache")
                })?;
                context.print_result(&gc_result, || {
                    let (removed_count, freed_bytes) =
                        (gc_result.removed_result_count, HumanBytes(gc_result.freed_bytes));
                    format!(
                        "Removed {removed_count} results and freed {freed_bytes}\n{}",
                        format_stats(&gc_result.retained_stats)
                    )
                })
            }
        }
    }
}

/// Runs after a build. An error here is only a warning, and does not change the build's result.
pub(crate) fn collect_garbage_if_due(context: &CommandContext, cache: Cache) {
    match cache.collect_garbage_if_due() {
        Ok(Some(gc_result)) if gc_result.removed_result_count > 0 => {
            context.print_note(format!(
                "freed {} of least recently used cache entries",
                HumanBytes(gc_result.freed_bytes)
            ));
        }
        Ok(_) => {}
        Err(error) => context.print_warning(format!("the cache was not trimmed: {error:#}")),
    }
}

fn format_stats(stats: &CacheStats) -> String {
    format!(
        "{}: {} results, {} files, {}",
        stats.path.display(),
        stats.result_count,
        stats.blob_count,
        HumanBytes(stats.size_bytes)
    )
}
