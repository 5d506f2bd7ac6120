//! Rules that can be replaced while a server runs, and the usage that outlives them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use arc_swap::{ArcSwap, Guard};

use super::compile::compile;
use super::store::StoreKind;
use super::table::RuleTable;
use super::{RequestKey, RuleConfig, RuleError, Store, snapshot};
use crate::sync::{Mutex, lock};
use crate::{Account, Plan, PolicyError, Quotas, QuotasBuilder};

/// The rules of a whole API, for [`RateLimitLayer::rules`](super::RateLimitLayer::rules). Clones share
/// the rules and their usage.
///
/// A request pays every rule that matches it, or none. Usage belongs to a rule's name, and each rule
/// keeps it in [`Quotas`] of its own, so a flood of keys under one leaves the others alone.
///
/// ```
/// # #[cfg(feature = "serde")] {
/// use ratesluice::tower::{RateLimitLayer, RuleSet};
///
/// let file = r#"
///     [[rule]]
///     name = "login"
///     paths = ["/login"]
///     limit = "5/min"
/// "#;
/// let set = RuleSet::new(toml::from_str(file)?)?;
/// let layer = RateLimitLayer::rules(set.clone());
///
/// // Later, while the server runs:
/// set.reload(toml::from_str(&file.replace("5/min", "10/min"))?)?;
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RuleSet(Arc<SetState>);

struct SetState {
    table: ArcSwap<RuleTable>,
    /// Held throughout a reload, so that two of them cannot cross.
    stores: Mutex<RuleStores>,
}

type OpenRemote = dyn FnMut(&str, Plan) -> Result<Store, PolicyError> + Send;

enum RuleStores {
    /// A rule that was removed stays in `by_name` while any key owes under it, as it would in Redis.
    InProcess { builder: QuotasBuilder, by_name: BTreeMap<String, Quotas> },
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Remote(Box<OpenRemote>),
}

impl RuleStores {
    fn open(&mut self, rule: &str, plan: Plan) -> Result<Store, PolicyError> {
        match self {
            RuleStores::InProcess { builder, by_name } => {
                if !by_name.contains_key(rule) {
                    by_name.insert(rule.into(), builder.clone().build()?);
                }
                Ok(Store(StoreKind::Quotas(by_name[rule].clone(), plan)))
            }
            RuleStores::Remote(open) => open(rule, plan),
        }
    }
}

impl RuleSet {
    /// Rules that count in this process, or what is wrong with them.
    pub fn new(config: RuleConfig) -> Result<RuleSet, RuleError> {
        RuleSet::with_quotas(config, Quotas::builder())
    }

    /// As [`new`](Self::new), with each rule's clock and bound on memory taken from `quotas`.
    pub fn with_quotas(config: RuleConfig, quotas: QuotasBuilder) -> Result<RuleSet, RuleError> {
        RuleSet::over(config, RuleStores::InProcess { builder: quotas, by_name: BTreeMap::new() })
    }

    /// As [`with_quotas`](Self::with_quotas), with the usage that [`save`](Self::save) wrote. The rules
    /// may have changed since. A snapshot that is damaged or cut short is an error.
    pub fn restore(
        config: RuleConfig,
        quotas: QuotasBuilder,
        from: impl io::Read,
    ) -> Result<RuleSet, RuleError> {
        let by_name =
            snapshot::read(from, &quotas).map_err(|error| RuleError(error.to_string()))?;
        RuleSet::over(config, RuleStores::InProcess { builder: quotas, by_name })
    }

    #[cfg(feature = "redis")]
    pub(crate) fn remote(config: RuleConfig, open: Box<OpenRemote>) -> Result<RuleSet, RuleError> {
        RuleSet::over(config, RuleStores::Remote(open))
    }

    fn over(config: RuleConfig, stores: RuleStores) -> Result<RuleSet, RuleError> {
        let set =
            RuleSet(Arc::new(SetState { table: ArcSwap::default(), stores: Mutex::new(stores) }));
        set.reload(config)?;
        Ok(set)
    }

    /// Replaces all the rules at once. After an error, the old ones are still in force.
    ///
    /// What a key has used stays used under each rule that keeps its name, as when a key of
    /// [`Quotas`] changes its plan. A request that is already waiting keeps to the old rules.
    pub fn reload(&self, config: RuleConfig) -> Result<(), RuleError> {
        let mut stores = lock(&self.0.stores);
        let table = compile(&config, &mut |rule, plan| stores.open(rule, plan));
        let result = table.map(|table| self.0.table.store(Arc::new(table)));
        if let RuleStores::InProcess { by_name, .. } = &mut *stores {
            let table = self.table();
            by_name.retain(|name, quotas| table.rule(name).is_some() || !quotas.is_idle());
        }
        result
    }

    /// Writes every rule's usage, while requests go on. It fails for rules on Redis, which keeps
    /// theirs.
    pub fn save(&self, to: impl io::Write) -> io::Result<()> {
        let by_name = match &*lock(&self.0.stores) {
            RuleStores::InProcess { by_name, .. } => by_name.clone(),
            RuleStores::Remote(_) => {
                let reason = "these rules keep their usage in Redis, so there is none to save";
                return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
            }
        };
        snapshot::write(&by_name, to)
    }

    /// [Saves](Self::save) to a file that only its owner can read. A crash in the middle leaves the
    /// last good file.
    pub fn save_to(&self, path: impl AsRef<Path>) -> io::Result<()> {
        crate::quotas::replace_file(path.as_ref(), |file| self.save(file))
    }

    /// Lends `key`'s account under a rule, to pause it, reset it or read what it has used. Its plan is
    /// the one in `members`, or else the rule's `limit`. An address stands for its whole network.
    ///
    /// It is `None` if there is no such rule, or the rules are on Redis.
    ///
    /// ```
    /// # use ratesluice::tower::{RuleConfig, RuleEntry, RuleSet};
    /// # let mut config = RuleConfig::default();
    /// # config.rules.push(RuleEntry::new("login", "5/min"));
    /// # let set = RuleSet::new(config)?;
    /// let client: std::net::IpAddr = "2001:db8::7".parse()?;
    /// set.with_account("login", client, |account| account.pause(std::time::Duration::from_secs(60)));
    /// assert_eq!(set.with_account("login", client, |account| account.available()), Some(0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn with_account<'k, T>(
        &self,
        rule: &str,
        key: impl Into<RequestKey<'k>>,
        with: impl FnOnce(Account<'_>) -> T,
    ) -> Option<T> {
        let table = self.table();
        let rule = table.rule(rule)?;
        let key = rule.counted_as(key.into(), &table.settings.resolver);
        match &rule.limits_of_member(&key).stores[0].store.0 {
            StoreKind::Quotas(quotas, plan) => Some(with(quotas.key(&key, plan))),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn table(&self) -> Guard<Arc<RuleTable>> {
        self.0.table.load()
    }
}

impl fmt::Debug for RuleSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = self.table();
        let names = Vec::from_iter(table.rules.iter().map(|scoped| &scoped.rule.limits.rule));
        f.debug_struct("RuleSet").field("rules", &names).finish_non_exhaustive()
    }
}
