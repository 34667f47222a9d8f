//! A build's actions over time.

use indexmap::IndexMap;
use maud::{Markup, html};
use omni_core::format_count;

use crate::build::{ActionSpan, assign_lanes};
use crate::release::BuildSummary;

const COLOR_COUNT: usize = 7;
const MAX_SLOWEST_ACTIONS: usize = 5;

pub(crate) fn render_timeline(build: &BuildSummary) -> Markup {
    let spans = &build.timeline;
    let end = spans.iter().map(|span| span.start_seconds + span.duration_seconds).fold(0.001, f64::max);
    let mut classes: IndexMap<&str, f64> = IndexMap::new();
    spans.iter().for_each(|span| *classes.entry(&span.class).or_default() += span.duration_seconds);
    classes.sort_by(|_, a, _, b| b.total_cmp(a));
    // The classes with the shortest total time share the last color.
    let get_color_class = |class: &str| format!("c{}", classes.get_index_of(class).unwrap_or(0).min(COLOR_COUNT - 1));
    let format_percentage = |seconds: f64| format!("{:.3}%", seconds / end * 100.0);
    let mut slowest_spans: Vec<&ActionSpan> = spans.iter().collect();
    slowest_spans.sort_by(|a, b| b.duration_seconds.total_cmp(&a.duration_seconds));
    html! {
        p.quiet {
            (format_count(spans.len(), "action")) " ran in " (format_seconds(end)) ", and " (build.cached_count) " came from the cache."
        }
        @if !spans.is_empty() {
            div.card {
                @for lane in assign_lanes(spans) { div.lane { @for span in lane {
                    span class=(if span.has_failed { "failed".into() } else { get_color_class(&span.class) })
                        title={ (span.label) ": " (format_seconds(span.duration_seconds)) }
                        style={ "left:" (format_percentage(span.start_seconds)) ";width:" (format_percentage(span.duration_seconds)) } {}
                } } }
                div.axis { @for quarter in 0..=4 { span { (format_seconds(end * f64::from(quarter) / 4.0)) } } }
                div.legend {
                    @for (class, total) in &classes {
                        span { i class=(get_color_class(class)) {} (class) " " (format_seconds(*total)) }
                    }
                    @if spans.iter().any(|span| span.has_failed) { span { i.failed {} "failed" } }
                }
            }
            div.scroll { table {
                thead { tr { th { "Slowest actions" } th.number { "Time" } } }
                tbody { @for span in slowest_spans.iter().take(MAX_SLOWEST_ACTIONS) {
                    tr { td { (span.label) } td.number { (format_seconds(span.duration_seconds)) } }
                } }
            } }
        }
    }
}

fn format_seconds(seconds: f64) -> String {
    if seconds < 120.0 { format!("{seconds:.1} s") } else { format!("{:.1} min", seconds / 60.0) }
}
