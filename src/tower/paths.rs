//! Matching paths as axum does: by its own matcher, on the path as it was sent.

use std::collections::BTreeMap;

use matchit::{InsertError, Router};

use super::error::{RuleError, invalid};
use crate::policy::Quoted;

/// matchit panics at one more.
const MOST_PARAMETERS: usize = 25;

/// Adds a pattern to a router, if axum would accept it.
pub(super) fn add_route<T>(
    router: &mut Router<T>,
    pattern: &str,
    value: T,
) -> Result<(), RuleError> {
    let quoted = Quoted(pattern);
    if !pattern.starts_with('/') {
        invalid!("{quoted} must start with `/`");
    }
    if pattern.split('/').any(|segment| segment.starts_with([':', '*'])) {
        invalid!(
            "in {quoted}, write `{{name}}` for one segment, or `{{*rest}}` for all that follow"
        );
    }
    if let Some(stray) = pattern.chars().find(|&c| matches!(c, '?' | '#') || c.is_whitespace()) {
        invalid!("{quoted} can never match, since a path has no {stray:?}");
    }
    // matchit would take the `/` for the start of the parameter's name.
    if pattern.contains("{/") {
        invalid!("{quoted} has a `{{` that is not closed in its segment");
    }
    if pattern.matches('{').count() > MOST_PARAMETERS {
        invalid!("{quoted} has more than {MOST_PARAMETERS} parameters");
    }
    match router.insert(pattern, value) {
        Ok(()) => Ok(()),
        Err(InsertError::Conflict { with }) => {
            invalid!(
                "{quoted} and {} match the same paths, and neither is more specific",
                Quoted(&with)
            )
        }
        Err(error) => invalid!("{quoted} is not a pattern. {error}"),
    }
}

/// Patterns that may overlap, each with a value. A router finds only the best match, so each pattern
/// has its own, and a tree of their segments picks the few that are worth asking.
#[derive(Default)]
pub(super) struct PathIndex<T> {
    /// The patterns that have no more segments, or only one that takes all the rest.
    patterns: Vec<Router<T>>,
    by_segment: BTreeMap<String, PathIndex<T>>,
    /// Where the next segment has a parameter.
    any_segment: Option<Box<PathIndex<T>>>,
}

impl<T: Copy + Default> PathIndex<T> {
    pub fn insert(&mut self, pattern: &str, value: T) -> Result<(), RuleError> {
        let mut router = Router::new();
        add_route(&mut router, pattern, value)?;
        let segments = pattern.split('/').skip(1).take_while(|segment| !segment.contains("{*"));
        let node = segments.fold(self, |node, segment| match segment.contains(['{', '}']) {
            true => node.any_segment.get_or_insert_default(),
            false => node.by_segment.entry(segment.into()).or_default(),
        });
        node.patterns.push(router);
        Ok(())
    }

    /// Calls `found` with the value of each pattern that matches.
    pub fn search(&self, path: &str, found: &mut impl FnMut(T)) {
        self.search_below(path, path.strip_prefix('/'), found);
    }

    fn search_below(&self, path: &str, rest: Option<&str>, found: &mut impl FnMut(T)) {
        let matches = self.patterns.iter().filter_map(|pattern| pattern.at(path).ok());
        matches.for_each(|matched| found(*matched.value));
        let Some(rest) = rest else { return };
        let (segment, rest) =
            rest.split_once('/').map_or((rest, None), |(one, more)| (one, Some(more)));
        for node in self.by_segment.get(segment).into_iter().chain(self.any_segment.as_deref()) {
            node.search_below(path, rest, found);
        }
    }
}
