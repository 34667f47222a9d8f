//! The node program: serves a cluster controller's requests with the installer.

mod agent;
mod command;
mod drain;
mod hangup;
mod journal;
pub mod protocol;
mod text;

pub use agent::serve_requests;
pub use command::NodeCommand;
pub use drain::{DrainHooks, DrainRecord};
pub use hangup::is_readable_within;
pub use protocol::PROTOCOL_VERSION;
pub use text::{read_log_tail, strip_control_characters};
