//! A client that waits for its turn.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use pin_project_lite::pin_project;
use tower_service::Service;

use crate::{Denied, Limits, acquire_all};

type BoxError = Box<dyn Error + Send + Sync>;

/// Makes each request wait for its turn before it is sent, for any request type.
///
/// Clones, and everything else that uses the limits, wait in the same queues. A request that can never
/// pass, or that finds a leaky bucket full, fails with a boxed [`Denied`].
///
/// ```
/// use ratesluice::{Limiter, tower::Paced};
/// use tower::{ServiceExt, service_fn};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), tower::BoxError> {
/// let upstream = service_fn(async |text: String| Ok::<_, std::io::Error>(text.len()));
/// let client = Paced::new(upstream, Limiter::new("token-bucket 10/s burst 2".parse()?));
/// assert_eq!(client.oneshot("hello".into()).await?, 5);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Paced<S> {
    inner: S,
    limits: Limits,
}

impl<S> Paced<S> {
    /// Charges each of `limits` 1 for each request to `inner`.
    pub fn new(inner: S, limits: impl Into<Limits>) -> Paced<S> {
        Paced { inner, limits: limits.into() }
    }
}

impl<S, Request> Service<Request> for Paced<S>
where
    S: Service<Request, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = PacedFuture<S, Request>;

    // If it waited here, idle clones would each hold a turn, and could then all send at once.
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: Request) -> PacedFuture<S, Request> {
        let clone = self.clone();
        let Paced { inner: ready, limits } = mem::replace(self, clone);
        PacedFuture {
            turn: Box::pin(async move { acquire_all(limits.claims(1)).await.map(drop) }),
            unsent: Some((ready, request)),
            response: None,
        }
    }
}

pin_project! {
    /// The response of a [`Paced`] service.
    ///
    /// Dropping it before the request is sent costs nothing and delays no one.
    pub struct PacedFuture<S, Request>
    where
        S: Service<Request>,
    {
        turn: Pin<Box<dyn Future<Output = Result<(), Denied>> + Send>>,
        unsent: Option<(S, Request)>,
        #[pin]
        response: Option<S::Future>,
    }
}

impl<S, Request> Future for PacedFuture<S, Request>
where
    S: Service<Request, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, BoxError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            if let Some(response) = this.response.as_mut().as_pin_mut() {
                return response.poll(cx).map_err(Into::into);
            }
            ready!(this.turn.as_mut().poll(cx))?;
            let (mut service, request) = this.unsent.take().expect("a turn comes once");
            this.response.set(Some(service.call(request)));
        }
    }
}

impl<S: Service<Request>, Request> fmt::Debug for PacedFuture<S, Request> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacedFuture").finish_non_exhaustive()
    }
}
