//! A rules file as it was written. Its words are checked when a `RuleSet` is made from it.

use std::collections::BTreeMap;

/// The contents of a rules file, for a [`RuleSet`](super::RuleSet).
///
/// With the `serde` feature it is read from TOML, JSON or any other format that names its fields.
/// An unknown field is an error. It can also be built in code:
///
/// ```
/// use ratesluice::tower::{RuleConfig, RuleEntry, RuleSet};
///
/// let mut login = RuleEntry::new("login", "5/min");
/// login.paths = Some(vec!["/login".into()]);
/// let mut config = RuleConfig::default();
/// config.rules.push(login);
/// let set = RuleSet::new(config)?;
/// # Ok::<(), ratesluice::tower::RuleError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(deny_unknown_fields))]
#[non_exhaustive]
pub struct RuleConfig {
    /// Patterns of the paths that no rule applies to.
    #[cfg_attr(feature = "serde", serde(default))]
    pub exempt: Vec<String>,
    /// The rate-limit headers: `ietf`, `x-ratelimit` or `none`, which is the default.
    pub headers: Option<String>,
    /// How a client's address is found.
    #[cfg_attr(feature = "serde", serde(default))]
    pub client: ClientConfig,
    /// The rules, which a file calls `rule`. It must have that field, so that a file which is empty
    /// for a moment, while it is saved, does not lift every limit.
    #[cfg_attr(feature = "serde", serde(rename = "rule", deserialize_with = "strict::rules"))]
    pub rules: Vec<RuleEntry>,
}

/// The `[client]` table of a [`RuleConfig`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(default, deny_unknown_fields))]
#[non_exhaustive]
pub struct ClientConfig {
    /// The proxies that are believed: networks, addresses, or `unix`.
    pub trust: Vec<String>,
    /// See [`RateLimitLayer::client_header`](super::RateLimitLayer::client_header).
    pub header: Option<String>,
    /// See [`RateLimitLayer::proxy_hops`](super::RateLimitLayer::proxy_hops).
    pub hops: Option<usize>,
    /// See [`RateLimitLayer::ipv6_prefix`](super::RateLimitLayer::ipv6_prefix).
    pub ipv6_prefix: Option<u8>,
}

/// One `[[rule]]` of a [`RuleConfig`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(default))]
#[non_exhaustive]
pub struct RuleEntry {
    /// What its usage belongs to, across reloads and restarts.
    pub name: String,
    /// The paths that it applies to, as axum's patterns. The default is all.
    pub paths: Option<Vec<String>>,
    /// The methods that it applies to; `GET` includes `HEAD`. The default is all.
    pub methods: Option<Vec<String>>,
    /// `address`, which is the default, `header:NAME`, `caller` or `all`.
    pub key: Option<String>,
    /// The [`Plan`](crate::Plan) of a key that is on none of `plans`.
    pub limit: String,
    /// Other plans, by name.
    pub plans: BTreeMap<String, String>,
    /// The name of a key's plan, where no [`Caller`](super::Caller) gives one.
    pub members: BTreeMap<String, String>,
    /// What a request costs, by the pattern of its path. The default is 1.
    pub costs: BTreeMap<String, u64>,
    /// Whether it only reports what it would refuse.
    pub dry_run: bool,
    /// How long a request may wait for its turn, such as `500ms`.
    pub max_wait: Option<String>,
    #[cfg(feature = "serde")]
    #[serde(flatten)]
    unknown: BTreeMap<String, strict::Unread>,
}

impl RuleEntry {
    /// A rule for every request, by its address.
    pub fn new(name: impl Into<String>, limit: impl Into<String>) -> RuleEntry {
        RuleEntry { name: name.into(), limit: limit.into(), ..RuleEntry::default() }
    }
}

/// `deny_unknown_fields` cannot say which rule has the field, since the name may come after it.
#[cfg(feature = "serde")]
mod strict {
    use std::fmt;

    use serde::de::value::MapAccessDeserializer;
    use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
    use serde::{Deserialize, Deserializer};

    use super::RuleEntry;
    use crate::policy::Quoted;

    const FIELDS: &str =
        "name, paths, methods, key, limit, plans, members, costs, dry_run or max_wait";

    #[derive(Clone, Debug, PartialEq, Deserialize)]
    #[serde(transparent)]
    pub(super) struct Unread(IgnoredAny);

    impl Eq for Unread {}

    pub(super) fn rules<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<RuleEntry>, D::Error> {
        Ok(Vec::deserialize(from)?.into_iter().map(|StrictEntry(rule)| rule).collect())
    }

    struct StrictEntry(RuleEntry);

    impl<'de> Deserialize<'de> for StrictEntry {
        fn deserialize<D: Deserializer<'de>>(from: D) -> Result<StrictEntry, D::Error> {
            from.deserialize_map(EntryVisitor)
        }
    }

    /// An error from within a visitor gets the line of its own rule.
    struct EntryVisitor;

    impl<'de> Visitor<'de> for EntryVisitor {
        type Value = StrictEntry;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a rule")
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<StrictEntry, A::Error> {
            let rule = RuleEntry::deserialize(MapAccessDeserializer::new(fields))?;
            let Some(field) = rule.unknown.keys().next() else { return Ok(StrictEntry(rule)) };
            let (name, field) = (Quoted(&rule.name), Quoted(field));
            Err(A::Error::custom(format!("rule {name}: unknown field {field}: write {FIELDS}")))
        }
    }
}
