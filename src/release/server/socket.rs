//! A connection that sends files with `sendfile`, which hyper does not offer.
//!
//! hyper gets a mapping of the file as the response's body, and hands parts of it back to be written. The socket knows
//! them by their address and has the kernel send that part of the file, so no byte is copied or even touched. Bytes
//! that it does not know are written as usual, so the outcome never depends on how hyper buffers.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::body::Bytes;
use memmap2::Mmap;
use rustix::net::SendFlags;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

struct MappedFile {
    file: std::fs::File,
    bytes: Mmap,
}

impl MappedFile {
    /// Where in the file `part` begins, if it is a part of this mapping.
    fn find_offset(&self, part: &[u8]) -> Option<u64> {
        let mapped_range = self.bytes.as_ptr_range();
        mapped_range.contains(&part.as_ptr()).then(|| (part.as_ptr().addr() - mapped_range.start.addr()) as u64)
    }
}

struct MappedBody(Arc<MappedFile>);

impl AsRef<[u8]> for MappedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes
    }
}

/// The file that a connection is sending, if any.
#[derive(Clone, Default)]
pub struct OutgoingFile(Arc<Mutex<Weak<MappedFile>>>);

impl OutgoingFile {
    /// The file's bytes, for the connection's next response.
    pub fn map(&self, file: std::fs::File) -> io::Result<Bytes> {
        // SAFETY: a repository's files are written whole under another name and renamed, and never change after.
        let mapped = Arc::new(MappedFile { bytes: unsafe { Mmap::map(&file) }?, file });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&mapped);
        Ok(Bytes::from_owner(MappedBody(mapped)))
    }

    fn get_current(&self) -> Option<Arc<MappedFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).upgrade()
    }
}

pub struct SendfileSocket {
    stream: TcpStream,
    outgoing: OutgoingFile,
    write_timeout: Duration,
    /// Runs while a write is blocked.
    write_timer: Option<Pin<Box<Sleep>>>,
}

impl SendfileSocket {
    /// A write that is blocked for `write_timeout` fails with `TimedOut`.
    pub fn new(stream: TcpStream, outgoing: OutgoingFile, write_timeout: Duration) -> Self {
        Self { stream, outgoing, write_timeout, write_timer: None }
    }

    fn poll_write_parts(&mut self, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        let (Some(mapped), [first, remaining_parts @ ..]) = (self.outgoing.get_current(), parts) else {
            return Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        };
        // `MSG_MORE` lets the headers share a packet with the body.
        let flags = if remaining_parts.is_empty() { SendFlags::empty() } else { SendFlags::MORE };
        self.poll_send(context, || match mapped.find_offset(first) {
            Some(mut offset) => Ok(rustix::fs::sendfile(&self.stream, &mapped.file, Some(&mut offset), first.len())?),
            None => Ok(rustix::net::send(&self.stream, first, flags)?),
        })
    }

    fn poll_send(&self, context: &mut Context, send: impl Fn() -> io::Result<usize>) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream.poll_write_ready(context))?;
            match self.stream.try_io(Interest::WRITABLE, &send) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

impl AsyncWrite for SendfileSocket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(result) = self.poll_write_parts(context, parts) {
            self.write_timer = None;
            return Poll::Ready(result);
        }
        let timeout = self.write_timeout;
        ready!(self.write_timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for SendfileSocket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
