//! A set's rules, and which of them a request matches.

use std::sync::Arc;

use http::Method;
use smallvec::SmallVec;

use super::RequestHead;
use super::limits::Charge;
use super::paths::PathIndex;
use super::rule::LayerRule;
use super::settings::CommonSettings;

/// A request's charges. Those of up to four rules need no allocation.
pub(super) type ChargeList<'a> = SmallVec<Charge<'a>, 4>;

/// One version of a set's rules. A request keeps to the one that it found.
#[derive(Default)]
pub(super) struct RuleTable {
    pub settings: Arc<CommonSettings>,
    /// Those in dry run come last.
    pub rules: Vec<ScopedRule>,
    pub exempt: PathIndex<()>,
    /// Places in `rules`.
    pub by_path: PathIndex<usize>,
    pub on_every_path: Vec<usize>,
}

pub(super) struct ScopedRule {
    pub rule: LayerRule,
    pub methods: Option<Vec<Method>>,
}

impl RuleTable {
    pub fn rule(&self, name: &str) -> Option<&LayerRule> {
        self.rules.iter().map(|scoped| &scoped.rule).find(|rule| rule.limits.rule == name)
    }

    /// Adds what each rule that matches asks of the request. One that is exempt matches none.
    pub fn add_charges<'a>(&'a self, request: &RequestHead<'a>, charges: &mut ChargeList<'a>) {
        let mut is_exempt = false;
        let mut matched = SmallVec::<usize, 8>::from(&self.on_every_path[..]);
        for path in request.paths() {
            self.exempt.search(path, &mut |()| is_exempt = true);
            self.by_path.search(path, &mut |index| matched.push(index));
        }
        if is_exempt {
            return;
        }
        matched.sort_unstable();
        matched.dedup();
        for ScopedRule { rule, methods } in matched.iter().map(|&index| &self.rules[index]) {
            if methods.as_ref().is_none_or(|methods| methods.contains(request.method())) {
                rule.fill(charges.push_mut(rule.blank_charge()), request);
            }
        }
    }
}
