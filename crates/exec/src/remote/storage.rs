//! The client of the server's content-addressable storage. Small blobs are transferred in batches and large ones as
//! streams. Each blob is uploaded at most once, and each download is verified against its digest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use api::content_addressable_storage_client::ContentAddressableStorageClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use omni_core::digest::Hasher;
use tonic::{Code, Response, Status};
use uuid::Uuid;

use super::connection::{
    GrpcChannel, GrpcConnection, MAX_MESSAGE_BYTES, TRANSFER_TIMEOUT, create_timeout_status, extract_error_status,
    is_retryable,
};
use super::merkle::{BlobId, UploadSet};
use super::{RemoteError, lock_mutex};
use crate::Cache;
use crate::cache::CacheArea;
use crate::outputs::join_paths;

/// Below gRPC's default message limit of 4 MiB.
const MAX_BATCH_BYTES: u64 = 3 << 20;
/// An upper bound on the bytes that a blob's digest and framing add to a batch.
const BLOB_OVERHEAD_BYTES: u64 = 128;
const CHUNK_BYTES: u64 = 1 << 20;
/// The minimum transfer rate, from which a stream's timeout is computed.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// Fills a chunk with a blob's bytes from an offset.
type ChunkReader = Arc<dyn Fn(&mut [u8], u64) -> std::io::Result<()> + Send + Sync>;

#[derive(PartialEq)]
enum UploadState {
    /// Another thread is uploading the blob.
    InProgress,
    Present,
}

/// The blob bytes that a run transferred.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TransferStats {
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

pub struct BlobStorageClient {
    connection: Arc<GrpcConnection>,
    pub cache: Cache,
    max_batch_bytes: u64,
    max_blob_bytes: u64,
    upload_states: Mutex<HashMap<BlobId, UploadState>>,
    upload_finished: Condvar,
    /// Blobs whose copy on the server is corrupt. They are uploaded even if the server reports them as present.
    corrupt_blobs: Mutex<HashSet<BlobId>>,
    pub sent_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
}

impl BlobStorageClient {
    pub fn new(connection: Arc<GrpcConnection>, cache: Cache, capabilities: &api::CacheCapabilities) -> Self {
        // In the API, a limit of 0 means unlimited.
        let read_limit = |limit: i64| if limit > 0 { limit.cast_unsigned() } else { u64::MAX };
        let (upload_states, upload_finished, corrupt_blobs, sent_bytes, received_bytes) = Default::default();
        Self {
            connection,
            cache,
            max_batch_bytes: read_limit(capabilities.max_batch_total_size_bytes).min(MAX_BATCH_BYTES),
            max_blob_bytes: read_limit(capabilities.max_cas_blob_size_bytes),
            upload_states,
            upload_finished,
            corrupt_blobs,
            sent_bytes,
            received_bytes,
        }
    }

    fn create_batch_client(&self) -> ContentAddressableStorageClient<GrpcChannel> {
        ContentAddressableStorageClient::new(self.connection.call_channel.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn create_stream_client(&self) -> ByteStreamClient<GrpcChannel> {
        ByteStreamClient::new(self.connection.call_channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Clears the uploaded state of `blobs`. If `is_corrupt` is true, the next upload skips the presence check.
    pub(crate) fn invalidate_blobs(&self, blobs: impl IntoIterator<Item = BlobId>, is_corrupt: bool) {
        for id in blobs {
            lock_mutex(&self.corrupt_blobs).extend(is_corrupt.then_some(id));
            let mut upload_states = lock_mutex(&self.upload_states);
            if upload_states.get(&id) == Some(&UploadState::Present) {
                upload_states.remove(&id);
            }
        }
    }

    /// Uploads the blobs of `upload_set` that the server lacks. The empty blob is always present.
    pub(crate) fn upload_blobs(&self, upload_set: &UploadSet) -> Result<(), RemoteError> {
        let list_required_blobs = || upload_set.0.keys().copied().filter(|id| id.size_bytes > 0);
        let mut upload_states = lock_mutex(&self.upload_states);
        loop {
            let claimed_blobs: Vec<BlobId> =
                list_required_blobs().filter(|id| !upload_states.contains_key(id)).collect();
            if !claimed_blobs.is_empty() {
                upload_states.extend(claimed_blobs.iter().map(|id| (*id, UploadState::InProgress)));
                drop(upload_states);
                let upload_result = self.upload_missing_blobs(&claimed_blobs, upload_set);
                upload_states = lock_mutex(&self.upload_states);
                for id in claimed_blobs {
                    if upload_result.is_ok() {
                        upload_states.insert(id, UploadState::Present)
                    } else {
                        upload_states.remove(&id)
                    };
                }
                self.upload_finished.notify_all();
                upload_result?;
            } else if list_required_blobs().all(|id| upload_states[&id] == UploadState::Present) {
                return Ok(());
            } else {
                upload_states = self.upload_finished.wait(upload_states).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    fn upload_missing_blobs(&self, blobs: &[BlobId], upload_set: &UploadSet) -> Result<(), RemoteError> {
        let mut missing_blobs: BTreeSet<BlobId> =
            blobs.iter().copied().filter(|id| lock_mutex(&self.corrupt_blobs).remove(id)).collect();
        for queried_blobs in blobs.chunks((self.max_batch_bytes / BLOB_OVERHEAD_BYTES).max(1) as usize) {
            let request = api::FindMissingBlobsRequest {
                instance_name: self.connection.instance.clone(),
                blob_digests: queried_blobs.iter().map(|id| id.to_message()).collect(),
                ..Default::default()
            };
            let response = self.connection.call_with_retry(TRANSFER_TIMEOUT, async || {
                self.create_batch_client().find_missing_blobs(request.clone()).await
            })?;
            let reported_blobs =
                response.missing_blob_digests.iter().filter_map(|digest| BlobId::parse(Some(digest)).ok());
            missing_blobs.extend(reported_blobs.filter(|id| upload_set.0.contains_key(id)));
        }
        if let Some(id) = missing_blobs.iter().find(|id| id.size_bytes > self.max_blob_bytes) {
            return Err(RemoteError::BlobTooLarge { size_bytes: id.size_bytes, limit_bytes: self.max_blob_bytes });
        }
        let (batches, large_blobs) = self.split_into_batches(missing_blobs.iter().copied());
        batches.iter().try_for_each(|batch| self.write_batch(batch, upload_set))?;
        large_blobs.into_iter().try_for_each(|id| self.write_stream(id, upload_set))?;
        self.sent_bytes.fetch_add(missing_blobs.iter().map(|id| id.size_bytes).sum(), Ordering::Relaxed);
        Ok(())
    }

    /// Returns batches within the size limit, and the blobs that are too large for a batch.
    fn split_into_batches(&self, blobs: impl Iterator<Item = BlobId>) -> (Vec<Vec<BlobId>>, Vec<BlobId>) {
        let (small_blobs, large_blobs): (Vec<_>, Vec<_>) =
            blobs.partition(|id| id.size_bytes + BLOB_OVERHEAD_BYTES <= self.max_batch_bytes);
        let (mut batches, mut remaining_bytes) = (Vec::<Vec<BlobId>>::new(), 0);
        for id in small_blobs {
            if id.size_bytes + BLOB_OVERHEAD_BYTES > remaining_bytes {
                batches.push(Vec::new());
                remaining_bytes = self.max_batch_bytes;
            }
            remaining_bytes -= id.size_bytes + BLOB_OVERHEAD_BYTES;
            batches.last_mut().expect("one was just added").push(id);
        }
        (batches, large_blobs)
    }

    fn write_batch(&self, batch: &[BlobId], upload_set: &UploadSet) -> Result<(), RemoteError> {
        let mut requests = Vec::new();
        for id in batch {
            let data = upload_set.0[id]
                .as_ref()
                .map_or_else(|| self.cache.read_blob(id.digest), |bytes| Ok(bytes.to_vec()))?;
            requests.push(api::batch_update_blobs_request::Request {
                digest: Some(id.to_message()),
                data,
                compressor: 0,
            });
        }
        let instance_name = self.connection.instance.clone();
        let request = api::BatchUpdateBlobsRequest { instance_name, requests, ..Default::default() };
        self.connection.call_with_retry(TRANSFER_TIMEOUT, async || {
            let response = self.create_batch_client().batch_update_blobs(request.clone()).await?.into_inner();
            response
                .responses
                .iter()
                .find_map(|blob_response| extract_error_status(blob_response.status.as_ref()))
                .map_or(Ok(Response::new(())), Err)
        })
    }

    fn write_stream(&self, id: BlobId, upload_set: &UploadSet) -> Result<(), RemoteError> {
        let read_chunk: ChunkReader = match upload_set.0[&id].clone() {
            Some(bytes) => Arc::new(move |chunk, offset| (&bytes[offset as usize..]).read_exact(chunk)),
            None => {
                self.cache.copy_blob(id.digest, std::io::sink())?;
                let file = fs_err::File::open(self.cache.get_entry_path(CacheArea::Blobs, id.digest))
                    .map_err(anyhow::Error::from)?;
                Arc::new(move |chunk, offset| file.file().read_exact_at(chunk, offset))
            }
        };
        self.connection.call_with_retry(
            TRANSFER_TIMEOUT + Duration::from_secs(id.size_bytes / MIN_BYTES_PER_SECOND),
            async || {
                let (name, read_chunk) = (
                    join_paths(&self.connection.instance, &format!("uploads/{}/{id}", Uuid::new_v4())),
                    read_chunk.clone(),
                );
                // A read error truncates the stream, which the server then reports.
                let chunks = (0..id.size_bytes).step_by(CHUNK_BYTES as usize).map_while(move |offset| {
                    let mut data = vec![0; CHUNK_BYTES.min(id.size_bytes - offset) as usize];
                    read_chunk(&mut data, offset).ok()?;
                    let (write_offset, finish_write) = (offset.cast_signed(), offset + CHUNK_BYTES >= id.size_bytes);
                    Some(WriteRequest { resource_name: name.clone(), write_offset, finish_write, data })
                });
                let committed_bytes = self
                    .create_stream_client()
                    .write(futures_util::stream::iter(chunks))
                    .await?
                    .into_inner()
                    .committed_size;
                if committed_bytes == id.size_bytes.cast_signed() {
                    Ok(Response::new(()))
                } else {
                    Err(Status::aborted(format!("the server committed only {committed_bytes} bytes of `{id}`")))
                }
            },
        )
    }

    /// Downloads `files` into the local cache, and returns the contents of `messages`.
    pub(crate) fn download_blobs(
        &self,
        files: &[BlobId],
        messages: &[BlobId],
    ) -> Result<HashMap<BlobId, Vec<u8>>, RemoteError> {
        let files: BTreeSet<BlobId> = files.iter().copied().filter(|id| !self.cache.has_blob(id.digest)).collect();
        if let Some(id) = messages.iter().find(|id| id.size_bytes > MAX_MESSAGE_BYTES as u64) {
            return Err(RemoteError::Corrupt(format!("`{id}` is too large for a message")));
        }
        let requested_blobs: BTreeSet<BlobId> = files.iter().chain(messages).copied().collect();
        let mut message_contents = HashMap::new();
        let mut store_blob = |id: BlobId, bytes: Vec<u8>| -> Result<(), RemoteError> {
            self.verify_digest(id, BlobId::from_bytes(&bytes))?;
            if files.contains(&id) {
                self.cache.store_bytes(&bytes)?;
            }
            message_contents.extend(messages.contains(&id).then_some((id, bytes)));
            Ok(())
        };
        requested_blobs.iter().filter(|id| id.size_bytes == 0).try_for_each(|id| store_blob(*id, Vec::new()))?;
        let (batches, large_blobs) =
            self.split_into_batches(requested_blobs.iter().copied().filter(|id| id.size_bytes > 0));
        for batch in &batches {
            self.read_batch(batch)?.into_iter().try_for_each(|(id, bytes)| store_blob(id, bytes))?;
        }
        for id in large_blobs {
            if messages.contains(&id) {
                let mut bytes = Vec::new();
                self.read_stream(id, &mut bytes)?;
                store_blob(id, bytes)?;
            } else {
                self.cache.store_with(|file| self.read_stream(id, file).map(|()| id.digest))?;
            }
        }
        self.received_bytes.fetch_add(requested_blobs.iter().map(|id| id.size_bytes).sum(), Ordering::Relaxed);
        Ok(message_contents)
    }

    fn verify_digest(&self, id: BlobId, actual_id: BlobId) -> Result<(), RemoteError> {
        if actual_id == id {
            return Ok(());
        }
        self.invalidate_blobs([id], true);
        Err(RemoteError::Corrupt(format!("digest mismatch: expected `{id}`, received `{actual_id}`")))
    }

    /// Converts the `status` of a failed read of `id` to an error, and invalidates the blob's uploaded state.
    fn classify_read_error(&self, id: BlobId, status: &Status) -> RemoteError {
        let is_evicted = status.code() == Code::NotFound;
        self.invalidate_blobs([id], !is_evicted);
        if is_evicted { RemoteError::Evicted } else { RemoteError::Corrupt(self.connection.describe_status(status)) }
    }

    fn read_batch(&self, batch: &[BlobId]) -> Result<Vec<(BlobId, Vec<u8>)>, RemoteError> {
        let request = api::BatchReadBlobsRequest {
            instance_name: self.connection.instance.clone(),
            digests: batch.iter().map(|id| id.to_message()).collect(),
            ..Default::default()
        };
        let response = self.connection.call_with_retry(TRANSFER_TIMEOUT, async || {
            let response = self.create_batch_client().batch_read_blobs(request.clone()).await?;
            // Each blob has its own status. A transient one says nothing about the stored bytes.
            let transient_status = (response.get_ref().responses.iter())
                .filter_map(|blob_response| extract_error_status(blob_response.status.as_ref()))
                .find(|status| is_retryable(status.code()));
            transient_status.map_or(Ok(response), Err)
        })?;
        let responses = response.responses.into_iter();
        let mut responses: HashMap<_, _> = responses
            .filter_map(|blob_response| Some((BlobId::parse(blob_response.digest.as_ref()).ok()?, blob_response)))
            .collect();
        let take_response = |id: &BlobId| {
            let blob_response = responses.remove(id).ok_or(RemoteError::Evicted)?;
            extract_error_status(blob_response.status.as_ref())
                .map_or(Ok((*id, blob_response.data)), |status| Err(self.classify_read_error(*id, &status)))
        };
        batch.iter().map(take_response).collect()
    }

    /// Streams the blob `id` to `destination`, resuming at the current offset after a transient failure.
    fn read_stream(&self, id: BlobId, destination: &mut impl Write) -> Result<(), RemoteError> {
        let connection = &self.connection;
        let (mut hasher, mut size, mut backoff) = (Hasher::default(), 0, connection.create_backoff());
        let mut stream = None;
        while size < id.size_bytes {
            let next_chunk = async {
                let stream = match &mut stream {
                    Some(stream) => stream,
                    None => {
                        let resource_name = join_paths(&connection.instance, &id.to_string());
                        let request = ReadRequest { resource_name, read_offset: size.cast_signed(), read_limit: 0 };
                        stream.insert(self.create_stream_client().read(request).await?.into_inner())
                    }
                };
                stream.message().await
            };
            match connection
                .wait_with_timeout(TRANSFER_TIMEOUT, Duration::ZERO, next_chunk)?
                .unwrap_or_else(|| Err(create_timeout_status(TRANSFER_TIMEOUT)))
            {
                Ok(Some(chunk)) => {
                    connection.check_cancel()?;
                    hasher.update(&chunk.data);
                    destination.write_all(&chunk.data).context("Failed to write a download")?;
                    size += chunk.data.len() as u64;
                    backoff = connection.create_backoff();
                }
                Ok(None) => break,
                Err(status) if is_retryable(status.code()) => {
                    stream = None;
                    connection.wait_before_retry(&mut backoff, &status)?;
                }
                Err(status) => return Err(self.classify_read_error(id, &status)),
            }
        }
        self.verify_digest(id, BlobId { digest: hasher.finish(), size_bytes: size })
    }
}
