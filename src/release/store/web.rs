//! A repository behind any web server.

use std::path::Path;

use anyhow::{Context, Result};
use omni_core::redact::{parse_url, redact_url};
use omni_package::download::{DownloadRequest, HttpStatusError};
use reqwest::{StatusCode, Url};

use super::{MAX_DOCUMENT_BYTES, RepositoryReader};
use crate::release::{RepositoryFile, layout};

pub struct HttpReader {
    base: Url,
    name: String,
}

impl HttpReader {
    pub fn open(location: &str) -> Result<Self> {
        let base = parse_url(location).context("Failed to open the repository")?;
        Ok(Self { base, name: redact_url(location).trim_end_matches('/').into() })
    }

    fn build_url(&self, path: &str) -> String {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{}", self.base.path().trim_end_matches('/'), layout::encode_url_path(path)));
        url.into()
    }
}

impl RepositoryReader for HttpReader {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let dir = tempfile::tempdir()?;
        let (url, download_path) = (self.build_url(path), dir.path().join("document"));
        match (DownloadRequest { url: &url, max_bytes: Some(MAX_DOCUMENT_BYTES), ..DownloadRequest::default() })
            .save_to(&download_path, &mut |_, _| ())
        {
            Ok(()) => Ok(Some(fs_err::read(download_path)?)),
            Err(error) if matches!(error.downcast_ref(), Some(HttpStatusError(StatusCode::NOT_FOUND))) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn fetch(&self, file: &RepositoryFile, destination: &Path) -> Result<()> {
        let url = self.build_url(&file.path);
        DownloadRequest { url: &url, sha256: Some(file.sha256), max_bytes: Some(file.size), referer: None }
            .save_to(destination, &mut |_, _| ())
    }

    fn get_url(&self, path: &str) -> Option<String> {
        Some(self.build_url(path))
    }
}
