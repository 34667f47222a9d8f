//! The page that `serve` shows and a release's report. `maud` escapes all text, so names from packages stay text.

mod page;
mod report;
mod sections;
mod timeline;

use base64::Engine;
use chrono::{DateTime, Utc};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use omni_core::digest::Digest;
pub use page::RepositoryPage;
pub(crate) use report::render_report;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("page.js");

/// The page's `Content-Security-Policy`: its own script, and nothing from elsewhere.
pub(crate) fn get_content_security_policy() -> String {
    let digest = base64::engine::general_purpose::STANDARD.encode(Digest::from_bytes(SCRIPT).0);
    format!("default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{digest}'")
}

fn render_document(title: &str, body: &Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    document.into_string()
}

fn format_time(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M UTC").to_string()
}

/// One of omni-pack's messages, with text in backticks rendered as code.
fn render_message(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn render_badge(class: &str, text: &str) -> Markup {
    html! { span class={ "badge " (class) } { (text) } }
}
