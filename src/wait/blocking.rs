//! Sleeping for a waiter by parking its thread.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::Waiter;
use crate::denied::Denied;
use crate::sync::thread;

struct Unpark(thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(super) fn wait(mut waiter: Waiter<'_>) -> Result<(), Denied> {
    // A real waker allocates, so find out first whether one is needed.
    if let Poll::Ready(result) = waiter.poll(Waker::noop()) {
        return result;
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match (waiter.poll(&waker), waiter.sleep()) {
            (Poll::Ready(result), _) => return result,
            (Poll::Pending, Some(sleep)) => thread::park_timeout(sleep),
            (Poll::Pending, None) => thread::park(),
        }
    }
}
