//! The access log, in the Common Log Format. A thread writes it, so that a blocked output delays no response.

use std::net::IpAddr;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::{Method, Request};

use super::HttpResponse;

/// Further lines are dropped while this many wait for the output.
const MAX_QUEUED_LINES: usize = 1 << 14;
/// Lines are written in batches, which saves a thread wake-up and a system call for each request.
const BATCH_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct AccessLog(SyncSender<String>);

impl AccessLog {
    /// `write_lines` receives one or more lines, without a final line break.
    pub fn start(write_lines: fn(&str)) -> Self {
        let (sender, receiver) = sync_channel::<String>(MAX_QUEUED_LINES);
        std::thread::spawn(move || {
            while let Ok(first_line) = receiver.recv() {
                let lines = [first_line].into_iter().chain(receiver.try_iter().take(MAX_QUEUED_LINES));
                write_lines(&Vec::from_iter(lines).join("\n"));
                std::thread::sleep(BATCH_INTERVAL);
            }
        });
        Self(sender)
    }

    /// The query is omitted, since a proxy may put a token there.
    pub fn log_response(&self, client: IpAddr, request: &Request<Incoming>, response: &HttpResponse) {
        let (method, path) = (request.method(), request.uri().path().escape_default());
        let size = if method == Method::HEAD { 0 } else { response.body().size_hint().lower() };
        let status = response.status().as_u16();
        self.log_line(client, &format!("\"{method} {path} {:?}\" {status} {size}", request.version()));
    }

    pub fn log_write_timeout(&self, client: IpAddr) {
        self.log_line(client, "\"write timeout\" 408 0");
    }

    fn log_line(&self, client: IpAddr, text: &str) {
        let time = chrono::Utc::now().format("%d/%b/%Y:%H:%M:%S +0000");
        self.0.try_send(format!("{client} - - [{time}] {text}")).ok();
    }
}
