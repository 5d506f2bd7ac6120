//! The thread that keeps a coarse clock's reading fresh.
//!
//! quanta's own `Upkeep` will not do: a process may have only one, and its time freezes when
//! whoever owns it lets go.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU64, Relaxed};
use crate::units::Nanos;

/// Padded, since every decision reads it and it must not share a line with anything written often.
pub(super) type StoredTime = Arc<CachePadded<AtomicU64>>;

pub(super) struct Ticker {
    tick: Duration,
    stop: mpsc::Sender<()>,
    /// Only joined on drop, so no panic can leave it half changed.
    thread: AssertUnwindSafe<Option<JoinHandle<()>>>,
}

impl Ticker {
    pub(super) fn start(
        read: impl Fn() -> Nanos + Send + 'static,
        tick: Duration,
    ) -> Option<(StoredTime, Ticker)> {
        if tick.is_zero() {
            return None;
        }
        let time = StoredTime::default();
        let refresh = {
            let time = time.clone();
            // Relaxed: the reading publishes nothing else.
            move || time.store(read().0, Relaxed)
        };
        refresh();
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("ratesluice-tick".into()).spawn(move || {
            while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
                refresh();
            }
        });
        Some((time, Ticker { tick, stop, thread: AssertUnwindSafe(Some(thread.ok()?)) }))
    }

    pub(super) fn tick(&self) -> Duration {
        self.tick
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // Either fails only if the thread is already gone.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
