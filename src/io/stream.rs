//! A stream that pays for each item after it has come, and before it yields it.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::pacer::Pacer;
use crate::{Denied, Limits};

pin_project! {
    /// Yields a stream's items no faster than a limiter allows.
    ///
    /// Waiting for the source, and its end, cost nothing. Cancelling `next` loses no item. If the
    /// limiter can never grant more, it yields the [`Denied`] and keeps the item for the next call.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    /// use ratesluice::{Limiter, io::ThrottledStream};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let limiter = Limiter::new("token-bucket 100/s burst 1".parse()?);
    /// let jobs = ThrottledStream::new(stream::iter(1..=3), limiter);
    /// assert_eq!(jobs.try_collect::<Vec<_>>().await?, [1, 2, 3]); // 10 ms apart
    /// # Ok(()) }
    /// ```
    pub struct ThrottledStream<S: Stream> {
        #[pin]
        inner: S,
        pacer: Pacer,
        cost: fn(&S::Item) -> u64,
        // An item, and what it still owes.
        held: Option<(S::Item, u64)>,
    }
}

impl<S: Stream> ThrottledStream<S> {
    /// Charges 1 for each item.
    pub fn new(inner: S, limits: impl Into<Limits>) -> ThrottledStream<S> {
        ThrottledStream::with_cost(inner, limits, |_| 1)
    }

    /// Charges what `cost` says of each item, such as a chunk's length. An item is paid for in
    /// pieces and yielded after the last, so it may cost more than the burst.
    pub fn with_cost(
        inner: S,
        limits: impl Into<Limits>,
        cost: fn(&S::Item) -> u64,
    ) -> ThrottledStream<S> {
        ThrottledStream { inner, pacer: Pacer::new(limits.into()), cost, held: None }
    }

    /// The source, and the item that was taken from it but not yet yielded.
    pub fn into_parts(self) -> (S, Option<S::Item>) {
        (self.inner, self.held.map(|(item, _)| item))
    }
}

impl<S: Stream> Stream for ThrottledStream<S> {
    type Item = Result<S::Item, Denied>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.project();
        if this.held.is_none() {
            *this.held = ready!(this.inner.poll_next(cx)).map(|item| {
                let owed = (this.cost)(&item);
                (item, owed)
            });
        }
        while let Some((_, owed @ 1..)) = this.held {
            let paid = ready!(this.pacer.poll_pay(cx, 1..=*owed))?;
            this.pacer.settle(paid);
            *owed -= paid;
        }
        Poll::Ready(this.held.take().map(|(item, _)| Ok(item)))
    }
}

impl<S: Stream + fmt::Debug> fmt::Debug for ThrottledStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThrottledStream")
            .field("inner", &self.inner)
            .field("pacer", &self.pacer)
            .finish_non_exhaustive()
    }
}
