//! The controller's side of the nodes: reconnection, and the requests of an install.

use std::io::Read;

use anyhow::Result;
use omni_core::digest::Digest;
use omni_core::retry::{Backoff, BlockingRetryable};
use omni_package::TrustedKeys;
use omni_package::node::NodeCommand;
use omni_package::node::protocol::{InstallerOptions, NodeOperation, NodeRequest, ProbeResult};
use serde::de::DeserializeOwned;

use super::connection::{ConnectionError, NodeConnection};
use super::inventory::InventoryHost;
use super::rollout::RolloutOperations;
use super::{PackageCandidates, TransportConfig, parallel};

/// The number of attempts when a connection breaks, or a busy sshd rejects it.
const MAX_ATTEMPTS: usize = 5;

pub struct ClusterNode<'a> {
    pub host: InventoryHost,
    /// The uploaded bytes of the node program.
    pub program_bytes: u64,
    /// The uploaded bytes of packages, counting only completed transfers.
    pub payload_bytes: u64,
    /// The warnings of the undo request.
    pub undo_warnings: Vec<String>,
    transport: &'a TransportConfig,
    options: InstallerOptions,
    connection: Option<NodeConnection>,
}

impl ClusterNode<'_> {
    /// Sends an idempotent request, and retries it after a transient connection error.
    pub(super) fn send_request<T: DeserializeOwned>(&mut self, operation: &NodeOperation) -> Result<T> {
        self.retry_on_disconnect(|node| node.send_request_once(operation, std::io::empty()))
    }

    /// Whether the last request received a reply, including an error reply.
    pub(super) fn is_connected(&self) -> bool {
        self.connection.is_some()
    }

    /// Whether a change to the node takes it out of service.
    pub(super) fn has_drain_hooks(&self) -> bool {
        !self.options.hooks.is_empty()
    }

    /// Closes the connection. A large cluster would otherwise keep thousands of `ssh` processes.
    pub(super) fn disconnect(&mut self) {
        self.connection = None;
    }

    fn retry_on_disconnect<T>(&mut self, run_attempt: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        let is_retryable = |error: &anyhow::Error| {
            ConnectionError::from_error(error).is_some_and(|connection_error| connection_error.is_transient)
        };
        (|| run_attempt(self)).retry(Backoff::with_max_attempts(MAX_ATTEMPTS)).when(is_retryable).call()
    }

    fn send_request_once<T: DeserializeOwned>(&mut self, operation: &NodeOperation, payload: impl Read) -> Result<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => NodeConnection::open(&self.host, self.transport, &mut self.program_bytes)?,
        };
        let InventoryHost { name, install_path, .. } = &self.host;
        let request = NodeRequest {
            node_name: name.clone(),
            install_path: install_path.clone(),
            options: self.options.clone(),
            operation: operation.clone(),
        };
        let reply = connection.send_request(&request, payload, self.transport)?;
        self.connection = Some(connection);
        Ok(reply?)
    }
}

pub struct Cluster<'a> {
    pub nodes: Vec<ClusterNode<'a>>,
    pub max_concurrency: usize,
}

impl<'a> Cluster<'a> {
    /// Connections open on first use.
    pub fn new(
        hosts: Vec<InventoryHost>,
        transport: &'a TransportConfig,
        options: &InstallerOptions,
        max_concurrency: usize,
    ) -> Self {
        // Each connection uses two file descriptors.
        omni_core::files::raise_open_file_limit();
        let create_node = |host| ClusterNode {
            host,
            program_bytes: 0,
            payload_bytes: 0,
            undo_warnings: Vec::new(),
            transport,
            options: options.clone(),
            connection: None,
        };
        Self { nodes: hosts.into_iter().map(create_node).collect(), max_concurrency }
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        parallel::for_each(self.nodes.drain(..), self.max_concurrency, drop);
    }
}

/// Receives the index of a package and the names of the nodes that need it. An error ends the run.
pub type PackageReview<'a> = &'a (dyn Fn(usize, &[&str]) -> Result<()> + Sync);

/// One run of `cluster install`.
pub struct Deployment<'a> {
    candidates: &'a PackageCandidates<'a>,
    trust: &'a TrustedKeys,
    health_check: Option<NodeCommand>,
    review_callback: PackageReview<'a>,
    /// Identifies this run's activations in the nodes' journals.
    run_id: Digest,
}

impl<'a> Deployment<'a> {
    pub fn new(
        candidates: &'a PackageCandidates<'a>,
        trust: &'a TrustedKeys,
        health: Option<NodeCommand>,
        review: PackageReview<'a>,
    ) -> Self {
        let run_id = Digest::from_bytes(uuid::Uuid::new_v4());
        Self { candidates, trust, health_check: health, review_callback: review, run_id }
    }
}

impl RolloutOperations<ClusterNode<'_>> for Deployment<'_> {
    fn probe_node(&self, node: &mut ClusterNode) -> Result<ProbeResult> {
        let probe_result: ProbeResult =
            node.send_request(&NodeOperation::Probe { candidates: self.candidates.as_slice().to_vec() })?;
        anyhow::ensure!(
            probe_result.package_index < self.candidates.as_slice().len(),
            "The node returned a package index outside the candidate list"
        );
        if probe_result.is_current && self.health_check.is_none() {
            node.disconnect();
        }
        Ok(probe_result)
    }

    fn review_package(&self, package_index: usize, nodes: &[&ClusterNode]) -> Result<()> {
        (self.review_callback)(package_index, &Vec::from_iter(nodes.iter().map(|node| node.host.name.as_str())))
    }

    fn has_health_check(&self) -> bool {
        self.health_check.is_some()
    }

    fn has_drain_hooks(&self, node: &ClusterNode) -> bool {
        node.has_drain_hooks()
    }

    fn check_health(&self, node: &mut ClusterNode) -> Result<()> {
        let Some(health) = self.health_check.clone() else { return Ok(()) };
        let operation = NodeOperation::CheckHealth { vendor: self.candidates.get_identity().vendor.clone(), health };
        let health_result = node.send_request_once(&operation, std::io::empty());
        node.disconnect();
        health_result
    }

    fn prepare_package(&self, package_index: usize) -> Result<()> {
        self.candidates.prepare_package(package_index, self.trust)
    }

    fn stage_package(&self, node: &mut ClusterNode, package_index: usize) -> Result<Vec<String>> {
        node.retry_on_disconnect(|node| {
            let (transfer, payload) = self.candidates.open_transfer(package_index)?;
            let operation = NodeOperation::Stage { transfer, trust: self.trust.clone() };
            let stage_result = node.send_request_once(&operation, payload);
            node.payload_bytes += if node.is_connected() { operation.get_payload_bytes() } else { 0 };
            stage_result
        })
    }

    fn activate_package(&self, node: &mut ClusterNode) -> Result<Vec<String>> {
        node.send_request_once(
            &NodeOperation::Activate { run_id: self.run_id, health: self.health_check.clone() },
            std::io::empty(),
        )
    }

    fn confirm_package(&self, node: &mut ClusterNode) -> Result<bool> {
        let is_current = self.probe_node(node).map(|probe_result| probe_result.is_current);
        node.disconnect();
        is_current
    }

    fn undo_activation(&self, node: &mut ClusterNode) -> Result<()> {
        if node.transport.cancellation.is_requested() {
            // The write side is closed, or the signal also terminated `ssh`.
            node.disconnect();
        }
        node.undo_warnings = node.send_request(&NodeOperation::Undo {
            run_id: self.run_id,
            vendor: self.candidates.get_identity().vendor.clone(),
        })?;
        Ok(())
    }
}
