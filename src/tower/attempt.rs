//! One inlined attempt for a layer with one limit and no closure, which makes it a quarter cheaper.
//!
//! It can only pass a request. Anything else, a refusal included, leaves no trace, and is decided by
//! [`LayerOptions::admit`]. That lends the request to closures, after which the compiler must copy it
//! once more on its way to the service.

use http::Request;

use super::address::{AddressResolver, peer};
use super::options::{LayerOptions, LayerRules};
use super::rule::{KeySource, LayerRule};
use super::store::StoreKind;
use crate::algorithm;

impl LayerOptions {
    /// The layer's rule, if passing a request means no more than to charge 1 to one store.
    #[inline]
    pub(super) fn plain_rule(&self) -> Option<(&LayerRule, &AddressResolver)> {
        let LayerOptions {
            rules: LayerRules::One { rule, settings, .. },
            find_peer: None,
            exempt: None,
            hook: None,
            settleable: false,
        } = self
        else {
            return None;
        };
        let shape = (&rule.limits.stores[..], &rule.key, &rule.cost, settings.headers);
        matches!(shape, ([_], KeySource::Address, None, None)).then_some((rule, &settings.resolver))
    }

    /// `Some` if the request has been charged, and nothing else is to be done for it.
    #[inline(always)]
    pub(super) fn attempt<B>(&self, request: &Request<B>) -> Option<()> {
        let (rule, resolver) = self.plain_rule()?;
        let handle = match &rule.limits.stores[0].store.0 {
            StoreKind::Limiter(limiter) => limiter.handle(),
            StoreKind::Keyed(table) if table.is_keyed_by_ip => {
                let peer = peer(request.extensions());
                table.address(rule.address(peer, request.headers(), resolver)?).handle()
            }
            _ => return None,
        };
        handle.pass_at(handle.store.clock().read(), 1, algorithm::Request::exactly)?;
        #[cfg(feature = "metrics")]
        rule.limits.record(super::Outcome::Admitted, std::time::Duration::ZERO);
        Some(())
    }
}
