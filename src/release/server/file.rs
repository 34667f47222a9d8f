//! The response to a request for one of a repository's files.

use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use http_range_header::{RangeUnsatisfiableError, parse_range_header};
use hyper::body::Bytes;
use hyper::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_RANGE, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HeaderValue,
    IF_NONE_MATCH, IF_RANGE, RANGE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{HeaderMap, Response, StatusCode};

use super::socket::OutgoingFile;
use super::{HttpResponse, create_empty_response};
use crate::release::layout;

/// A report needs its own styles, and nothing else.
const REPORT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// A smaller file is quicker to read than to map.
const MIN_MAPPED_BYTES: u64 = 32 << 10;

pub(crate) fn create_file_response(
    root: &Path,
    url_path: &str,
    request_headers: &HeaderMap,
    outgoing: &OutgoingFile,
) -> Result<HttpResponse> {
    let mut path = layout::decode_url_path(url_path.trim_start_matches('/'));
    if path.ends_with('/') {
        path += layout::DIRECTORY_PAGE;
    }
    if !layout::is_public(&path) {
        return Ok(create_empty_response(StatusCode::NOT_FOUND));
    }
    let file = match std::fs::File::open(root.join(&path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(create_empty_response(StatusCode::NOT_FOUND)),
        other => other?,
    };
    let metadata = file.metadata()?;
    // No `Last-Modified`: an index can change twice in a second, and a proxy would keep the first.
    let etag =
        format!("\"{:x}-{:x}.{:x}-{:x}\"", metadata.ino(), metadata.mtime(), metadata.mtime_nsec(), metadata.len());
    let builder = Response::builder()
        .header(CONTENT_TYPE, HeaderValue::from_static(layout::get_content_type(&path)))
        .header(CACHE_CONTROL, HeaderValue::from_static(layout::get_cache_control(&path)))
        .header(CONTENT_SECURITY_POLICY, HeaderValue::from_static(REPORT_SECURITY_POLICY))
        .header(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"))
        .header(ACCEPT_RANGES, HeaderValue::from_static("bytes"))
        .header(ETAG, &etag);
    let get_header = |name| request_headers.get(name)?.to_str().ok();
    if get_header(IF_NONE_MATCH).is_some_and(|client_etag| client_etag.contains(&etag)) {
        return Ok(builder.status(StatusCode::NOT_MODIFIED).body(Default::default())?);
    }

    let bytes = if metadata.len() < MIN_MAPPED_BYTES { read(&file, metadata.len())? } else { outgoing.map(file)? };
    let size = bytes.len();
    let range = get_header(RANGE).filter(|_| get_header(IF_RANGE).is_none_or(|client_etag| client_etag == etag));
    Ok(match range.and_then(|range| parse_range(range, size)) {
        None => builder.body(bytes.into())?,
        Some(part) if part.is_empty() => Response::builder()
            .status(StatusCode::RANGE_NOT_SATISFIABLE)
            .header(CONTENT_RANGE, format!("bytes */{size}"))
            .body(Default::default())?,
        Some(part) => builder
            .status(StatusCode::PARTIAL_CONTENT)
            .header(CONTENT_RANGE, format!("bytes {}-{}/{size}", part.start, part.end - 1))
            .body(bytes.slice(part).into())?,
    })
}

fn read(mut file: &std::fs::File, size: u64) -> Result<Bytes> {
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}

/// The bytes that a `Range` header asks for, of those that exist. `None` unless it is a single range; the whole file is then sent.
fn parse_range(header: &str, size: usize) -> Option<Range<usize>> {
    match parse_range_header(header).ok()?.validate(size as u64).as_deref() {
        Ok([range]) => Some(*range.start() as usize..size.min(*range.end() as usize + 1)),
        Err(RangeUnsatisfiableError::RangeReversed) => Some(0..0),
        _ => None,
    }
}
