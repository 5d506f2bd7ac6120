//! A reader that pays for bytes after they have come, and before it hands them on.
//!
//! Paying first would let a reader whose source is silent sit on allowance, and many such readers
//! could then deliver all at once.

use std::fmt;
use std::io::{self, Read, Write};
use std::ops::Range;

use super::pacer::{Pacer, quota_exceeded};
use crate::Limits;

/// Bounds the buffer of a reader whose limit and caller's buffer are both huge.
const MAX_READ_AHEAD: usize = 256 * 1024;

/// Delivers a reader's bytes no faster than a limiter allows.
///
/// It reads from the source into a buffer, no more than was asked for or than one grant can cover,
/// and charges for each byte as it delivers it. Waiting for the source, its errors and its end
/// cost nothing. Writes pass through unthrottled.
///
/// If the limiter can never grant another byte, a read fails with
/// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) around the [`Denied`](crate::Denied), and may be
/// tried again later. Neither that nor cancelling an asynchronous read loses a byte.
///
/// ```
/// use std::io::Read;
///
/// use ratesluice::{Limiter, io::ThrottledReader};
///
/// let limiter = Limiter::new("token-bucket 1000/s burst 4".parse()?);
/// let mut text = String::new();
/// ThrottledReader::new("larger than the burst".as_bytes(), limiter).read_to_string(&mut text)?;
/// assert_eq!(text, "larger than the burst");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ThrottledReader<R> {
    inner: R,
    pacer: Pacer,
    ahead: ReadAhead,
}

impl<R> ThrottledReader<R> {
    /// Throttles `inner`. The asynchronous traits need it to be `Unpin`; `Box::pin` makes it so.
    pub fn new(inner: R, limits: impl Into<Limits>) -> ThrottledReader<R> {
        ThrottledReader { inner, pacer: Pacer::new(limits.into()), ahead: ReadAhead::default() }
    }

    /// The source.
    pub fn get_ref(&self) -> &R {
        &self.inner
    }

    /// The source. Reading from it skips the throttle and the bytes that this holds.
    pub fn get_mut(&mut self) -> &mut R {
        &mut self.inner
    }

    /// The source, and the bytes that were read from it but not yet delivered.
    pub fn into_parts(self) -> (R, Vec<u8>) {
        (self.inner, self.ahead.buffer[self.ahead.unpaid].to_vec())
    }
}

/// Bytes between the source and the caller.
#[derive(Default)]
struct ReadAhead {
    buffer: Vec<u8>,
    unpaid: Range<usize>,
}

impl ReadAhead {
    /// Room to read into, if the caller has `space` and nothing is ahead.
    fn room(&mut self, space: usize, pacer: &Pacer) -> Option<&mut [u8]> {
        if space == 0 || !self.unpaid.is_empty() {
            return None;
        }
        // At least a byte even at a limit of 0, to tell the source's end from a refusal.
        let size = pacer.limit().clamp(1, space.min(MAX_READ_AHEAD) as u64) as usize;
        self.buffer.resize(self.buffer.len().max(size), 0);
        Some(&mut self.buffer[..size])
    }

    /// Hands on bytes that the pacer has paid for.
    fn release(&mut self, pacer: &mut Pacer, paid: u64) -> &[u8] {
        pacer.settle(paid);
        let start = self.unpaid.start;
        self.unpaid.start += paid as usize;
        &self.buffer[start..self.unpaid.start]
    }
}

impl fmt::Debug for ReadAhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.unpaid.len())
    }
}

impl<R: Read> Read for ThrottledReader<R> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if let Some(room) = self.ahead.room(buf.len(), &self.pacer) {
            self.ahead.unpaid = 0..self.inner.read(room)?;
        }
        let wanted = self.ahead.unpaid.len().min(buf.len());
        if wanted == 0 {
            return Ok(0);
        }
        let paid = self.pacer.pay_blocking(1..=wanted as u64).map_err(quota_exceeded)?;
        self.ahead.release(&mut self.pacer, paid).read(buf)
    }
}

impl<R: Write> Write for ThrottledReader<R> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.inner.write(buf)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(feature = "tokio")]
mod asynchronous {
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    use super::{ThrottledReader, io, quota_exceeded};

    impl<R: AsyncRead + Unpin> AsyncRead for ThrottledReader<R> {
        fn poll_read(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            let ThrottledReader { inner, pacer, ahead } = self.get_mut();
            if let Some(room) = ahead.room(buf.remaining(), pacer) {
                let mut room = ReadBuf::new(room);
                ready!(Pin::new(inner).poll_read(cx, &mut room))?;
                ahead.unpaid = 0..room.filled().len();
            }
            let wanted = ahead.unpaid.len().min(buf.remaining());
            if wanted > 0 {
                let paid = ready!(pacer.poll_pay(cx, 1..=wanted as u64)).map_err(quota_exceeded)?;
                buf.put_slice(ahead.release(pacer, paid));
            }
            Poll::Ready(Ok(()))
        }
    }

    impl<R: AsyncWrite + Unpin> AsyncWrite for ThrottledReader<R> {
        fn poll_write(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            Pin::new(&mut self.inner).poll_write(cx, buf)
        }

        fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            Pin::new(&mut self.inner).poll_flush(cx)
        }

        fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            Pin::new(&mut self.inner).poll_shutdown(cx)
        }
    }
}
