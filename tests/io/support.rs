use std::assert_matches;
use std::io;

use ratesluice::{Clock, Denied, Limiter, Reason};

pub fn limiter(policy: &str, clock: impl Into<Clock>) -> Limiter {
    Limiter::builder(policy.parse().unwrap()).clock(clock).build().unwrap()
}

pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

/// Every policy at `n` for each `period`, with `n` as its limit.
pub fn every_policy(n: u64, period: &str) -> [String; 6] {
    [
        format!("token-bucket {n}/{period} burst {n}"),
        format!("leaky-bucket {n}/{period} capacity {n}"),
        format!("sliding-window {n}/{period}"),
        format!("sliding-log {n}/{period}"),
        format!("weighted-window {n}/{period}"),
        format!("fixed-window {n}/{period}"),
    ]
}

pub fn assert_quota_exceeded(error: io::Error) {
    assert_eq!(error.kind(), io::ErrorKind::QuotaExceeded);
    let denied = error.downcast::<Denied>().unwrap();
    assert_matches!(denied.reason(), Reason::TooCostly | Reason::RateExceeded);
    assert_eq!(denied.retry_after(), None);
}

/// A source or sink that moves a few bytes at a time, and often fails or is not ready.
pub struct Flaky<T> {
    pub inner: T,
    rng: fastrand::Rng,
}

impl<T> Flaky<T> {
    pub fn new(inner: T, seed: u64) -> Flaky<T> {
        Flaky { inner, rng: fastrand::Rng::with_seed(seed) }
    }

    fn allow(&mut self, wanted: usize) -> io::Result<usize> {
        match self.rng.u8(..5) {
            0 => Err(io::ErrorKind::TimedOut.into()),
            1 => Err(io::ErrorKind::WouldBlock.into()),
            _ => Ok(self.rng.usize(1..700).min(wanted)),
        }
    }
}

impl<T: io::Read> io::Read for Flaky<T> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let allowed = self.allow(buf.len())?;
        self.inner.read(&mut buf[..allowed])
    }
}

impl<T: io::Write> io::Write for Flaky<T> {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        let allowed = self.allow(buf.len())?;
        self.inner.write(&buf[..allowed])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(feature = "tokio")]
mod asynchronous {
    use std::io::{self, Read, Write};
    use std::pin::Pin;
    use std::task::{Context, Poll, ready};

    use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

    use super::Flaky;

    fn polled(result: io::Result<usize>, cx: &Context<'_>) -> Poll<io::Result<usize>> {
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(result)
    }

    impl<T: Read + Unpin> AsyncRead for Flaky<T> {
        fn poll_read(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            let count = ready!(polled(self.read(buf.initialize_unfilled()), cx))?;
            buf.advance(count);
            Poll::Ready(Ok(()))
        }
    }

    impl<T: Write + Unpin> AsyncWrite for Flaky<T> {
        fn poll_write(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            polled(self.write(buf), cx)
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }
}
