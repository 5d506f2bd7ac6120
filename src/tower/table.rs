//! A set's rules, and which of them a request matches.

use std::sync::Arc;

use http::Method;
use smallvec::SmallVec;

use super::RequestHead;
use super::limits::Charge;
use super::paths::PathIndex;
use super::rule::LayerRule;
use super::settings::CommonSettings;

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

    /// What each rule that matches asks of the request. One that is exempt matches none.
    pub fn charges<'a>(&'a self, request: &RequestHead<'a>) -> SmallVec<[Charge<'a>; 4]> {
        let (mut is_exempt, mut matched) =
            (false, SmallVec::<[usize; 8]>::from_slice(&self.on_every_path));
        for path in request.paths() {
            self.exempt.search(path, &mut |()| is_exempt = true);
            self.by_path.search(path, &mut |index| matched.push(index));
        }
        matched.sort_unstable();
        matched.dedup();
        let applies = |scoped: &&ScopedRule| {
            !is_exempt
                && scoped.methods.as_ref().is_none_or(|methods| methods.contains(request.method()))
        };
        let rules = matched.iter().map(|&index| &self.rules[index]).filter(applies);
        rules.map(|scoped| scoped.rule.charge(request)).collect()
    }
}
