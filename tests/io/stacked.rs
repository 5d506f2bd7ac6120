//! Throttles under several limits, nested or together, and over a sink as strict as TLS.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use ratesluice::{Clock, Keyed, ManualClock, ThrottledWriter};
use tokio::io::{AsyncWrite, AsyncWriteExt, DuplexStream, duplex, sink};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::support::*;

type Writer = Box<dyn AsyncWrite + Send + Unpin>;

#[tokio::test(start_paused = true)]
async fn users_inside_a_total_all_get_a_share_and_the_total_is_used() {
    for shape in ["user outside", "total outside", "together"] {
        let total = limiter("token-bucket 2M/s burst 128k", Clock::tokio());
        let policy = "token-bucket 1M/s burst 64k".parse().unwrap();
        let users: Keyed<usize> = Keyed::builder(policy).clock(Clock::tokio()).build().unwrap();
        let (sent, mut connections) = (Arc::new([0; 3].map(AtomicUsize::new)), JoinSet::new());
        for user in [0, 0, 0, 0, 0, 0, 0, 0, 1, 2] {
            let (key, total, sent) = (users.key(&user), total.clone(), sent.clone());
            let mut writer: Writer = match shape {
                "user outside" => {
                    Box::new(ThrottledWriter::new(ThrottledWriter::new(sink(), total), key))
                }
                "total outside" => {
                    Box::new(ThrottledWriter::new(ThrottledWriter::new(sink(), key), total))
                }
                _ => Box::new(ThrottledWriter::new(sink(), (key, total))),
            };
            connections.spawn(async move {
                loop {
                    sent[user].fetch_add(writer.write(&vec![0; 65_536]).await.unwrap(), SeqCst);
                }
            });
        }
        sleep(Duration::from_secs(60)).await;
        let sent = sent.each_ref().map(|sent| sent.load(SeqCst));
        assert!(
            sent.iter().all(|sent| (20_000_000..=60_064_000).contains(sent)),
            "{shape}: {sent:?}"
        );
        assert!(
            (117_000_000..=120_128_000).contains(&sent.iter().sum::<usize>()),
            "{shape}: {sent:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_write_that_is_given_up_charges_nothing() {
    let [outer, inner] = [(); 2].map(|()| limiter("1000/day", Clock::tokio()));
    inner.pause(Duration::from_secs(60));
    let mut writer = ThrottledWriter::new(ThrottledWriter::new(sink(), inner), outer.clone());
    timeout(Duration::from_secs(1), writer.write(&[0; 500])).await.unwrap_err();
    drop(writer);
    assert_eq!(outer.available(), 1_000);
}

#[test]
fn each_limit_is_charged_what_moved_and_a_repeated_one_once() {
    let clock = ManualClock::new();
    let [small, large] = ["300/day", "1000/day"].map(|policy| limiter(policy, &clock));
    small.try_acquire(100).unwrap();
    let mut writer =
        ThrottledWriter::new(Vec::new(), [large.clone(), small.clone(), large.clone()]);
    assert_eq!(io::Write::write(&mut writer, &[0; 500]).unwrap(), 200);
    assert_eq!((small.available(), large.available()), (0, 800));
}

/// Fails, as OpenSSL does, if a write that was pending is repeated with fewer bytes.
struct Strict {
    inner: DuplexStream,
    pending: usize,
    retries: usize,
}

impl AsyncWrite for Strict {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        assert!(buf.len() >= self.pending, "bad length: {} after {}", buf.len(), self.pending);
        self.retries += usize::from(self.pending > 0);
        let written = Pin::new(&mut self.inner).poll_write(cx, buf);
        self.pending = if written.is_pending() { buf.len() } else { 0 };
        written
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_pending_is_never_repeated_shorter() {
    for (policy, smaller) in every_policy(10_000, "s").iter().zip(every_policy(300, "s")) {
        let limiter = limiter(policy, Clock::tokio());
        let (near, far) = duplex(100);
        let mut slow =
            ThrottledWriter::new(Strict { inner: near, pending: 0, retries: 0 }, limiter.clone());
        let mut rival = ThrottledWriter::new(sink(), limiter.clone());
        let slow_peer = async {
            let mut far = far;
            for round in 0..u32::MAX {
                sleep(Duration::from_millis(1_700)).await;
                // It must hold even if the write is now larger than any one grant.
                if round == 3 {
                    limiter.set_policy(smaller.parse().unwrap()).unwrap();
                }
                tokio::io::AsyncReadExt::read(&mut far, &mut [0; 100]).await.unwrap();
            }
        };
        let others = async {
            sleep(Duration::from_millis(1)).await;
            tokio::join!(slow_peer, rival.write_all(&[0; 1_000_000]))
        };
        tokio::select! {
            written = slow.write_all(&[0; 3_000]) => written.unwrap(),
            _ = others => unreachable!("the peer reads for ever"),
        }
        assert!(slow.get_ref().retries > 0, "{policy}");
    }
}
