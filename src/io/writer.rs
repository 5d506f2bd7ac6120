//! A writer that pays for a piece, writes it, and takes back what the sink did not accept.

use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use super::pacer::{Pacer, quota_exceeded};
use crate::Limits;

/// Passes bytes to a writer no faster than a limiter allows.
///
/// It holds no bytes: a write waits until a piece of the buffer may go, and returns how much of it
/// the sink took, so use `write_all`. Only that much is charged, and an asynchronous sink that is
/// not ready costs nothing. A write that the sink did not finish is offered again at the same
/// length, as TLS libraries need. Reads pass through unthrottled.
///
/// If the limiter can never grant another byte, a write fails with
/// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) around the [`Denied`](crate::Denied). Then, and
/// when an asynchronous write is cancelled, nothing was written or charged.
///
/// The [module's page](super) has an example.
#[derive(Debug)]
pub struct ThrottledWriter<W> {
    inner: W,
    pacer: Pacer,
    /// The length of the last write, if the sink did not take it; or else 0.
    unfinished: usize,
}

impl<W> ThrottledWriter<W> {
    /// Throttles `inner`. The asynchronous traits need it to be `Unpin`; `Box::pin` makes it so.
    pub fn new(inner: W, limits: impl Into<Limits>) -> ThrottledWriter<W> {
        ThrottledWriter { inner, pacer: Pacer::new(limits.into()), unfinished: 0 }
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

    /// How many of `length` bytes the next write may offer. A TLS library may have encrypted all of
    /// a write that it could not finish, and fails if that is repeated with fewer bytes.
    fn wanted(&self, length: usize) -> RangeInclusive<u64> {
        match self.unfinished.min(length) as u64 {
            0 => 1..=length as u64,
            again => again..=again,
        }
    }

    fn finish(&mut self, offered: u64, written: Option<usize>) {
        self.unfinished = if written.is_some() { 0 } else { offered as usize };
        self.pacer.settle(written.unwrap_or(0) as u64);
    }
}

impl<W: Write> Write for ThrottledWriter<W> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return self.inner.write(buf);
        }
        let paid = self.pacer.pay_blocking(self.wanted(buf.len())).map_err(quota_exceeded)?;
        let written = self.inner.write(&buf[..paid as usize]);
        self.finish(paid, written.as_ref().ok().copied());
        written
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
    use std::cell::Cell;
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    use super::{ThrottledWriter, io, quota_exceeded};

    thread_local! {
        /// Tells an outer throttle that its sink is not ready because a throttle in it waits.
        static WAITS_FOR_TURN: Cell<bool> = const { Cell::new(false) };
    }

    impl<W: AsyncWrite + Unpin> AsyncWrite for ThrottledWriter<W> {
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            let this = self.get_mut();
            if buf.is_empty() {
                return Pin::new(&mut this.inner).poll_write(cx, buf);
            }
            let paid = this.pacer.poll_pay(cx, this.wanted(buf.len()));
            WAITS_FOR_TURN.set(paid.is_pending());
            let paid = ready!(paid).map_err(quota_exceeded)?;
            let written = Pin::new(&mut this.inner).poll_write(cx, &buf[..paid as usize]);
            match written {
                // Were the piece given back, each throttle could lose its turn while the other waits.
                Poll::Pending if WAITS_FOR_TURN.get() => this.unfinished = paid as usize,
                Poll::Ready(Ok(count)) => this.finish(paid, Some(count)),
                _ => this.finish(paid, None),
            }
            written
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
