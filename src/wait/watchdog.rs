//! A queue's [`Watchdog`], on tokio's timer or a manual clock.

use std::sync::Arc;
use std::task::{Wake, Waker};

use tokio::runtime::Handle as Runtime;
use tokio::task::AbortHandle;

use crate::cell::Watchdog;
use crate::clock::Alarm;
use crate::handle::{Handle, OwnedHandle};
use crate::store::Need;
use crate::units::Nanos;

pub(super) struct TaskWatchdog {
    cell: Arc<WatchedCell>,
    /// That of the first task to wait. Whoever sets the timer may have none.
    runtime: Option<Runtime>,
    alarm: Option<Alarm>,
    task: Option<AbortHandle>,
}

struct WatchedCell(OwnedHandle);

impl Wake for WatchedCell {
    fn wake(self: Arc<Self>) {
        // Taking the lock is all that it takes: whoever does so tends the queue.
        let _ = self.0.borrow().locked(Need::Nothing, |cell| cell.watchdog_fired());
    }
}

impl TaskWatchdog {
    pub(super) fn boxed(handle: Handle<'_>) -> Option<Box<dyn Watchdog>> {
        let (cell, runtime) =
            (Arc::new(WatchedCell(handle.to_owned())), Runtime::try_current().ok());
        Some(Box::new(TaskWatchdog { cell, runtime, alarm: None, task: None }))
    }

    fn cancel(&mut self) {
        self.task.take().inspect(AbortHandle::abort);
    }
}

impl Watchdog for TaskWatchdog {
    fn set(&mut self, at: Nanos) -> Option<Waker> {
        self.cancel();
        let waker = Waker::from(self.cell.clone());
        self.alarm = self.cell.0.borrow().store.clock().alarm(at, &waker);
        match self.alarm {
            None => return Some(waker),
            Some(Alarm::Set(_)) => {}
            Some(Alarm::After(sleep)) => {
                let timer = async move {
                    tokio::time::sleep(sleep).await;
                    waker.wake();
                };
                self.task =
                    self.runtime.as_ref().map(|runtime| runtime.spawn(timer).abort_handle());
            }
        }
        None
    }
}

impl Drop for TaskWatchdog {
    fn drop(&mut self) {
        self.cancel();
    }
}
