//! An HTTP connector that turns a store's "not implemented" response into a typed error.
//!
//! `object_store` retries every 5xx status, and its errors do not expose the status.

use std::pin::Pin;

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use reqwest::header::{IF_MATCH, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};

#[derive(Debug, thiserror::Error)]
#[error("the store answered {0}: it does not implement this request")]
pub(super) struct UnsupportedRequestError(StatusCode);

#[derive(Debug)]
pub(super) struct S3Connector;

impl HttpConnector for S3Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(S3Service(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct S3Service(HttpClient);

impl HttpService for S3Service {
    fn call<'service, 'future>(
        &'service self,
        request: HttpRequest,
    ) -> Pin<Box<dyn Future<Output = Result<HttpResponse, HttpError>> + Send + 'future>>
    where
        'service: 'future,
        Self: 'future,
    {
        let is_conditional_write = request.method() == Method::PUT
            && [IF_MATCH, IF_NONE_MATCH].iter().any(|name| request.headers().contains_key(name));
        Box::pin(async move {
            let response = self.0.execute(request).await?;
            let status = response.status();
            // Some stores send S3's error code `NotImplemented` with the status 400.
            if status == StatusCode::NOT_IMPLEMENTED || (is_conditional_write && status == StatusCode::BAD_REQUEST) {
                // The library never retries the kind `Unknown`.
                return Err(HttpError::new(HttpErrorKind::Unknown, UnsupportedRequestError(status)));
            }
            Ok(response)
        })
    }
}
