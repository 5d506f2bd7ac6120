//! Calls that go on without their caller.

use std::future::poll_fn;
use std::pin::Pin;

/// Spawns a call that its caller cannot await. Outside a runtime it cannot run, and is dropped.
pub(super) fn in_background(call: impl Future<Output: Send> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(call);
    }
}

/// Awaits `call`. If this is dropped first, the call finishes in the background, and its result
/// goes to `unclaimed`. A caller who stays pays for no task.
pub(super) async fn finish_anyway<T: Send + 'static>(
    call: impl Future<Output = T> + Send + 'static,
    unclaimed: impl FnOnce(T) + Send + 'static,
) -> T {
    let mut unfinished = Unfinished(Some((Box::pin(call), unclaimed)));
    poll_fn(|context| {
        // Taken out, so that a call which panics is not polled again.
        let (mut call, unclaimed) = unfinished.0.take().expect("it is not polled after its end");
        let poll = call.as_mut().poll(context);
        unfinished.0 = poll.is_pending().then_some((call, unclaimed));
        poll
    })
    .await
}

type BoxedCall<T> = Pin<Box<dyn Future<Output = T> + Send>>;

struct Unfinished<T: Send + 'static, U: FnOnce(T) + Send + 'static>(Option<(BoxedCall<T>, U)>);

impl<T: Send + 'static, U: FnOnce(T) + Send + 'static> Drop for Unfinished<T, U> {
    fn drop(&mut self) {
        if let Some((call, unclaimed)) = self.0.take() {
            in_background(async move { unclaimed(call.await) });
        }
    }
}
