//! The service that the layer makes, and its future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use http::{Request, Response};
use pin_project_lite::pin_project;
use tower_service::Service;

use super::headers::ResponseHeaders;
use super::options::{Detour, LayerOptions, PendingVerdict};
use super::{EmptyBody, Respond};

/// A service behind a [`RateLimitLayer`](super::RateLimitLayer).
pub struct RateLimit<S, R = EmptyBody> {
    inner: S,
    // One pointer, because servers clone a service for each request.
    layer: Arc<(LayerOptions, R)>,
}

impl<S, R> RateLimit<S, R> {
    pub(super) fn new(inner: S, options: LayerOptions, responder: R) -> RateLimit<S, R> {
        RateLimit { inner, layer: Arc::new((options, responder)) }
    }

    /// Apart from `call`, since a function that borrows the request must copy it to pass it on.
    #[inline]
    fn attempt<ReqBody, ResBody>(
        &mut self,
        request: Request<ReqBody>,
    ) -> RateLimitFuture<S, ReqBody, R>
    where
        S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
        R: Respond<ResBody>,
    {
        if self.layer.0.attempt(&request).is_some() {
            return RateLimitFuture::serving(self.inner.call(request));
        }
        self.admit(request)
    }

    #[inline(never)]
    fn admit<ReqBody, ResBody>(
        &mut self,
        request: Request<ReqBody>,
    ) -> RateLimitFuture<S, ReqBody, R>
    where
        S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
        R: Respond<ResBody>,
    {
        let (options, responder) = &*self.layer;
        match options.admit(&request, responder) {
            None => RateLimitFuture::serving(self.inner.call(request)),
            detour => RateLimitFuture { stage: Stage::after(detour, self, request) },
        }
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
        if self.layer.0.plain_rule().is_some() {
            self.attempt(request)
        } else {
            self.admit(request)
        }
    }
}

impl<S: Service<Request<ReqBody>>, ReqBody, R> RateLimitFuture<S, ReqBody, R> {
    #[inline]
    fn serving(response: S::Future) -> Self {
        RateLimitFuture { stage: Stage::Serving { response, headers: None } }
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
        f.debug_struct("RateLimit")
            .field("inner", &self.inner)
            .field("layer", &self.layer.0)
            .finish()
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
        stage: Stage<S, ReqBody, R>,
    }
}

pin_project! {
    #[project = StageProjection]
    enum Stage<S, ReqBody, R>
    where
        S: Service<Request<ReqBody>>,
    {
        Deciding { verdict: PendingVerdict, pending: Option<Box<PendingRequest<S, ReqBody, R>>> },
        Serving { #[pin] response: S::Future, headers: Option<Box<ResponseHeaders>> },
        Refusing { response: Option<Box<S::Response>> },
    }
}

/// A request that waits for its verdict, with the service that is ready for it.
struct PendingRequest<S, ReqBody, R> {
    service: RateLimit<S, R>,
    request: Request<ReqBody>,
}

impl<S, R, ReqBody, ResBody> Future for RateLimitFuture<S, ReqBody, R>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    R: Respond<ResBody>,
{
    type Output = Result<Response<ResBody>, S::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut stage = self.project().stage;
        match stage.as_mut().project() {
            StageProjection::Serving { response, headers: None } => response.poll(cx),
            _ => stage.advance(cx),
        }
    }
}

impl<S, R, ReqBody, ResBody> Stage<S, ReqBody, R>
where
    S: Service<Request<ReqBody>, Response = Response<ResBody>> + Clone,
    R: Respond<ResBody>,
{
    #[inline(never)]
    fn after(
        detour: Option<Box<Detour<S::Response>>>,
        service: &mut RateLimit<S, R>,
        mut request: Request<ReqBody>,
    ) -> Self {
        match detour.map(|detour| *detour) {
            None => Stage::Serving { response: service.inner.call(request), headers: None },
            Some(Detour::Add { grant, headers }) => {
                if let Some(grant) = grant {
                    request.extensions_mut().insert(grant);
                }
                Stage::Serving { response: service.inner.call(request), headers }
            }
            Some(Detour::Refuse(response)) => {
                Stage::Refusing { response: Some(Box::new(response)) }
            }
            Some(Detour::Wait(verdict)) => {
                // The future takes the instance that `poll_ready` prepared, and a clone stays.
                let service = mem::replace(service, service.clone());
                Stage::Deciding {
                    verdict,
                    pending: Some(Box::new(PendingRequest { service, request })),
                }
            }
        }
    }

    #[inline(never)]
    fn advance(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<S::Response, S::Error>> {
        loop {
            match self.as_mut().project() {
                StageProjection::Serving { response, headers } => {
                    let mut response = ready!(response.poll(cx))?;
                    if let Some(headers) = headers.take() {
                        headers.write(response.headers_mut());
                    }
                    return Poll::Ready(Ok(response));
                }
                StageProjection::Refusing { response } => {
                    return Poll::Ready(Ok(*response.take().expect("polled after completion")));
                }
                StageProjection::Deciding { verdict, pending } => {
                    let verdict = ready!(verdict.as_mut().poll(cx));
                    let PendingRequest { mut service, request } =
                        *pending.take().expect("a verdict comes once");
                    let (options, responder) = &*service.layer;
                    let detour = options.resume(&request, responder, verdict);
                    self.set(Stage::after(detour, &mut service, request));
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
