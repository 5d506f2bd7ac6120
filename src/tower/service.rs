//! The service that the layer makes, and its future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use http::{Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::headers::Quota;
use super::rules::{Charge, Ruling};
use super::store::{Answer, PendingVerdict, Tried};
use super::{EmptyBody, RateLimitLayer, RequestHead, Respond};

/// A service behind a [`RateLimitLayer`].
pub struct RateLimit<S, R = EmptyBody> {
    inner: S,
    // One pointer, because servers clone a service for each request.
    layer: Arc<RateLimitLayer<R>>,
}

impl<S, R> RateLimit<S, R> {
    pub(super) fn new(inner: S, layer: RateLimitLayer<R>) -> RateLimit<S, R> {
        RateLimit { inner, layer: Arc::new(layer) }
    }

    #[inline(never)]
    fn call_in_full<ReqBody, ResBody>(
        &mut self,
        request: Request<ReqBody>,
        tried: Tried,
    ) -> RateLimitFuture<S, ReqBody, R>
    where
        S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
        R: Respond<ResBody>,
    {
        let rules = &self.layer.rules;
        let head = RequestHead::new(&request, &rules.addressing);
        let charge = rules.charge(head);
        let refused = match tried.or_else(|| rules.try_charge(head, &charge)) {
            Some(Ok(())) => return RateLimitFuture::serving(self.inner.call(request)),
            Some(Err(denied)) => Some(denied),
            None => None,
        };
        let state = match rules.decide(&charge, refused) {
            Answer::Now(verdict) => {
                let ruling = self.layer.conclude(head, &charge, verdict);
                State::after(ruling, &mut self.inner, request)
            }
            Answer::Later(verdict) => {
                let charge = charge.into_owned();
                // The future takes the instance that `poll_ready` prepared, and a clone stays.
                let service = mem::replace(self, self.clone());
                State::Deciding { verdict, held: Some(Box::new(Held { service, request, charge })) }
            }
        };
        RateLimitFuture { state }
    }
}

impl<S, R, ReqBody, ResBody> Service<Request<ReqBody>> for RateLimit<S, R>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    R: Respond<ResBody>,
{
    type Response = Response<ResBody>;
    type Error = S::Error;
    type Future = RateLimitFuture<S, ReqBody, R>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        match self.layer.rules.try_by_default(&request) {
            Some(Ok(())) => RateLimitFuture::serving(self.inner.call(request)),
            tried => self.call_in_full(request, tried),
        }
    }
}

impl<S: Clone, R> Clone for RateLimit<S, R> {
    #[inline]
    fn clone(&self) -> Self {
        RateLimit { inner: self.inner.clone(), layer: Arc::clone(&self.layer) }
    }
}

impl<S: fmt::Debug, R> fmt::Debug for RateLimit<S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("inner", &self.inner).field("layer", &self.layer).finish()
    }
}

pin_project! {
    /// The response of a [`RateLimit`] service.
    ///
    /// Dropping it while the request waits for its turn costs nothing and delays no one. Once the
    /// request is admitted, its charge stands.
    pub struct RateLimitFuture<S, ReqBody, R = EmptyBody>
    where
        S: Service<Request<ReqBody>>,
    {
        #[pin]
        state: State<S, ReqBody, R>,
    }
}

pin_project! {
    #[project = StateProjection]
    enum State<S, ReqBody, R>
    where
        S: Service<Request<ReqBody>>,
    {
        Deciding { verdict: PendingVerdict, held: Option<Box<Held<S, ReqBody, R>>> },
        Serving { #[pin] response: S::Future, quota: Option<Box<Quota>> },
        Refusing { response: Option<Box<S::Response>> },
    }
}

/// A request that waits for its verdict, with the service that is ready for it.
struct Held<S, ReqBody, R> {
    service: RateLimit<S, R>,
    request: Request<ReqBody>,
    charge: Charge<'static>,
}

impl<S: Service<Request<ReqBody>>, ReqBody, R> RateLimitFuture<S, ReqBody, R> {
    #[inline(always)]
    fn serving(response: S::Future) -> Self {
        RateLimitFuture { state: State::Serving { response, quota: None } }
    }
}

impl<S: Service<Request<ReqBody>>, ReqBody, R> State<S, ReqBody, R> {
    #[inline]
    fn after(ruling: Ruling<S::Response>, inner: &mut S, mut request: Request<ReqBody>) -> Self {
        match ruling {
            Ruling::Pass { quota, grant } => {
                if let Some(grant) = grant {
                    request.extensions_mut().insert(grant);
                }
                State::Serving { response: inner.call(request), quota }
            }
            Ruling::Refuse(response) => State::Refusing { response: Some(response) },
        }
    }
}

impl<S, R, ReqBody, ResBody> Future for RateLimitFuture<S, ReqBody, R>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
    R: Respond<ResBody>,
{
    type Output = Result<Response<ResBody>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        match state.as_mut().project() {
            StateProjection::Serving { response, quota: None } => response.poll(cx),
            _ => state.advance(cx),
        }
    }
}

impl<S, R, ReqBody, ResBody> State<S, ReqBody, R>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>>,
    R: Respond<ResBody>,
{
    #[inline(never)]
    fn advance(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, S::Error>> {
        loop {
            match self.as_mut().project() {
                StateProjection::Serving { response, quota } => {
                    let mut response = ready!(response.poll(cx))?;
                    if let Some(quota) = quota {
                        quota.write(response.headers_mut());
                    }
                    return Poll::Ready(Ok(response));
                }
                StateProjection::Refusing { response } => {
                    return Poll::Ready(Ok(*response.take().expect("polled after completion")));
                }
                StateProjection::Deciding { verdict, held } => {
                    let verdict = ready!(verdict.as_mut().poll(cx));
                    let Held { mut service, request, charge } =
                        *held.take().expect("a verdict comes once");
                    let head = RequestHead::new(&request, &service.layer.rules.addressing);
                    let ruling = service.layer.conclude(head, &charge, verdict);
                    self.set(State::after(ruling, &mut service.inner, request));
                }
            }
        }
    }
}

impl<S: Service<Request<ReqBody>>, ReqBody, R> fmt::Debug for RateLimitFuture<S, ReqBody, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimitFuture").finish_non_exhaustive()
    }
}
