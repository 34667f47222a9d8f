//! The program that `omni-pack cluster` uploads to nodes. To stay small, it must not reference the `omni_pack` library.

use std::io::Write;
use std::process::ExitCode;

use omni_package::node::{PROTOCOL_VERSION, serve_requests};

fn main() -> ExitCode {
    // `omni-pack` takes the same arguments, so the bootstrap script can start either program.
    let (message, exit_code) = if std::env::args_os().skip(1).eq(["cluster", "agent"]) {
        let Err(error) = serve_requests() else { return ExitCode::SUCCESS };
        (format!("{error:#}"), 1)
    } else {
        (format!("omni-pack-node (protocol version {PROTOCOL_VERSION}) is started only by `omni-pack cluster`"), 2)
    };
    writeln!(std::io::stderr(), "error: {message}").ok();
    ExitCode::from(exit_code)
}
