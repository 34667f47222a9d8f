//! A gRPC server that answers each call from a function, for behaviour that BuildBox cannot be made to show.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};

/// A compression flag and a length precede each gRPC message.
const FRAME_HEADER_BYTES: usize = 5;

/// Maps a method's name and its request message to a response message or a gRPC status code.
type CallHandler = dyn Fn(&str, &[u8]) -> Result<Vec<u8>, i32> + Send + Sync;

pub struct FakeServer {
    pub url: String,
    _runtime: tokio::runtime::Runtime,
}

impl FakeServer {
    pub fn start(handler: Arc<CallHandler>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("grpc://{}", listener.local_addr().unwrap());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handler = handler.clone();
                let service = hyper::service::service_fn(move |request| answer_call(handler.clone(), request));
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { url, _runtime: runtime }
    }
}

async fn answer_call(
    handler: Arc<CallHandler>,
    request: Request<Incoming>,
) -> hyper::Result<Response<http_body_util::combinators::BoxBody<Bytes, Infallible>>> {
    let method = request.uri().path().rsplit('/').next().unwrap().to_owned();
    let request_bytes = request.into_body().collect().await?.to_bytes();
    let (frame, status_code) = match handler(&method, &request_bytes[FRAME_HEADER_BYTES..]) {
        Ok(message) => ([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat(), 0),
        Err(status_code) => (Vec::new(), status_code),
    };
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), status_code.into())]);
    let body = Full::new(Bytes::from(frame)).with_trailers(std::future::ready(Some(Ok(trailers))));
    Ok(Response::builder().header("content-type", "application/grpc").body(body.boxed()).unwrap())
}
