//! A place in the limiter's line, for callers that poll instead of owning a future.
//!
//! When a read, write or `next` is cancelled, only the caller's future is dropped: the throttle is
//! not told, and its wait stays in the line with no one to poll it. At the front it would hold up
//! all who share the limiter. So a wait that is woken and then not polled for [`GRACE`] is
//! dropped, which costs nothing; the next poll joins the line again.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use tokio::runtime::Handle;

use crate::sync::{Mutex, lock};
use crate::{Denied, OwnedGrant};

const GRACE: Duration = Duration::from_millis(10);

type Taken = Result<OwnedGrant, Denied>;

#[derive(Default)]
pub(super) struct Place(Arc<Watched>);

/// The wait, and the waker that it is polled with. They have a lock each, as a poll can wake.
#[derive(Default)]
struct Watched {
    wait: Mutex<Option<Pin<Box<dyn Future<Output = Taken> + Send>>>>,
    latest: Mutex<LatestPoll>,
}

#[derive(Clone, Default)]
struct LatestPoll {
    number: u64,
    task: Option<Waker>,
    runtime: Option<Handle>,
}

impl Place {
    /// Polls the wait in progress, or one that `join` begins.
    pub fn poll<F>(&mut self, cx: &mut Context<'_>, join: impl FnOnce() -> F) -> Poll<Taken>
    where
        F: Future<Output = Taken> + Send + 'static,
    {
        let mut wait = lock(&self.0.wait);
        let number = lock(&self.0.latest).number + 1;
        let (task, runtime) = (Some(cx.waker().clone()), Handle::try_current().ok());
        *lock(&self.0.latest) = LatestPoll { number, task, runtime };

        let waker = Waker::from(Arc::clone(&self.0));
        let future = wait.get_or_insert_with(|| Box::pin(join()));
        let taken = ready!(future.as_mut().poll(&mut Context::from_waker(&waker)));
        *wait = None;
        Poll::Ready(taken)
    }
}

impl Drop for Place {
    /// The line holds the waker, and so would keep the wait alive.
    fn drop(&mut self) {
        *lock(&self.0.wait) = None;
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Place").finish_non_exhaustive()
    }
}

impl Wake for Watched {
    fn wake(self: Arc<Self>) {
        let LatestPoll { number, task, runtime } = lock(&self.latest).clone();
        if let Some(task) = task {
            task.wake();
        }
        let Some(runtime) = runtime else { return };
        runtime.spawn(async move {
            tokio::time::sleep(GRACE).await;
            let mut wait = lock(&self.wait);
            if lock(&self.latest).number == number {
                *wait = None;
            }
        });
    }
}
