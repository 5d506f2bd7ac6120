//! Who is calling, as the application's authentication found out.

use super::RequestKey;

/// A request extension that gives a [`RuleSet`](super::RuleSet) the caller's key and plan.
///
/// Rules with `key = "caller"` count the request under its key. Every rule that has `plans` gives it
/// the plan of that name, or else the rule's `limit`. Insert it in a layer that runs before the
/// rate limit.
///
/// ```
/// use axum::extract::Request;
/// use ratesluice::tower::Caller;
///
/// async fn authenticate(mut request: Request) -> Request {
///     request.extensions_mut().insert(Caller::new("acme").with_plan("pro"));
///     request
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    key: RequestKey<'static>,
    plan: Option<String>,
}

impl Caller {
    /// A caller who is known by a text, a number or an address, and names no plan.
    pub fn new<'a>(key: impl Into<RequestKey<'a>>) -> Caller {
        Caller { key: key.into().into_owned(), plan: None }
    }

    /// The same caller, on the plan of this name.
    #[must_use]
    pub fn with_plan(self, plan: impl Into<String>) -> Caller {
        Caller { plan: Some(plan.into()), ..self }
    }

    /// The key that its requests are counted under.
    pub fn key(&self) -> &RequestKey<'static> {
        &self.key
    }

    /// The name of its plan, if it has one.
    pub fn plan(&self) -> Option<&str> {
        self.plan.as_deref()
    }
}
