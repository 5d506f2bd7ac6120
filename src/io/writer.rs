//! A writer that pays for a piece, writes it, and takes back what the sink did not accept.

use std::io::{self, Read, Write};

use super::meter::{Meter, quota_exceeded, spend};
use crate::Limiter;

/// Passes bytes to a writer no faster than a limiter allows.
///
/// It holds no bytes: a write waits until a piece of the buffer may go, and returns how much of it
/// the sink took, so use `write_all`. Only that much is charged, and an asynchronous sink that is
/// not ready costs nothing. Reads pass through unthrottled.
///
/// If the limiter can never grant another byte, a write fails with
/// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) around the [`Denied`](crate::Denied). Then, and
/// when an asynchronous write is cancelled, nothing was written or charged.
///
/// The [module's page](super) has an example.
#[derive(Debug)]
pub struct ThrottledWriter<W> {
    inner: W,
    meter: Meter,
}

impl<W> ThrottledWriter<W> {
    /// Throttles `inner`. The asynchronous traits need it to be `Unpin`; `Box::pin` makes it so.
    pub fn new(inner: W, limiter: Limiter) -> ThrottledWriter<W> {
        ThrottledWriter { inner, meter: Meter::new(limiter) }
    }

    /// The sink.
    pub fn get_ref(&self) -> &W {
        &self.inner
    }

    /// The sink. Writing to it skips the throttle.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.inner
    }

    /// The sink.
    pub fn into_inner(self) -> W {
        self.inner
    }
}

impl<W: Write> Write for ThrottledWriter<W> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return self.inner.write(buf);
        }
        let grant = self.meter.take_blocking(buf.len() as u64).map_err(quota_exceeded)?;
        let write = |covered| self.inner.write(&buf[..covered]);
        spend(grant, buf.len(), write, |written| *written.as_ref().unwrap_or(&0))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<W: Read> Read for ThrottledWriter<W> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buf)
    }
}

#[cfg(feature = "tokio")]
mod asynchronous {
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    use super::{ThrottledWriter, io, quota_exceeded, spend};

    impl<W: AsyncWrite + Unpin> AsyncWrite for ThrottledWriter<W> {
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            let ThrottledWriter { inner, meter } = self.get_mut();
            if buf.is_empty() {
                return Pin::new(inner).poll_write(cx, buf);
            }
            let grant = ready!(meter.poll_take(cx, buf.len() as u64)).map_err(quota_exceeded)?;
            let write = |covered| Pin::new(inner).poll_write(cx, &buf[..covered]);
            spend(grant, buf.len(), write, |written| match written {
                Poll::Ready(Ok(count)) => *count,
                Poll::Ready(Err(_)) | Poll::Pending => 0,
            })
        }

        fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            Pin::new(&mut self.inner).poll_flush(cx)
        }

        fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            Pin::new(&mut self.inner).poll_shutdown(cx)
        }
    }

    impl<W: AsyncRead + Unpin> AsyncRead for ThrottledWriter<W> {
        fn poll_read(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            Pin::new(&mut self.inner).poll_read(cx, buf)
        }
    }
}
