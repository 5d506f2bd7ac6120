//! Sleeping for a waiter on tokio's timer.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, ready};

use super::Waiter;
use crate::denied::Denied;

pub(super) async fn wait(mut waiter: Waiter<'_>) -> Result<(), Denied> {
    let mut timer = pin!(None);
    poll_fn(|context| {
        loop {
            if let Poll::Ready(result) = waiter.poll(context.waker()) {
                return Poll::Ready(result);
            }
            timer.set(waiter.sleep().map(tokio::time::sleep));
            let Some(timer) = timer.as_mut().as_pin_mut() else { return Poll::Pending };
            ready!(timer.poll(context));
        }
    })
    .await
}
