//! Checks a rules file's words, and makes a table of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};
use ipnet::IpNet;

use super::address::AddressResolver;
use super::error::{RuleError, invalid, within};
use super::forwarding::ClientHeader;
use super::limits::{LayerLimit, RuleLimits, listed_names};
use super::listing::Listing;
use super::paths::add_route;
use super::rule::{KeySource, LayerRule, RequestFn};
use super::settings::CommonSettings;
use super::table::{RuleTable, ScopedRule};
use super::{
    ClientConfig, RateLimitHeaders, RequestHead, RequestKey, RuleConfig, RuleEntry, Store,
};
use crate::policy::{Quoted, parse_duration, period_text};
use crate::{Plan, Policy, PolicyError};

/// Any token is a method, so without a list a slip of the hand would switch a rule off in silence.
const METHODS: &str = "GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY PURGE \
    PROPFIND PROPPATCH MKCOL COPY MOVE LOCK UNLOCK REPORT SEARCH";

/// Gives the store in which the rule of this name counts under a plan.
pub(super) type OpenStore<'a> = dyn FnMut(&str, Plan) -> Result<Store, PolicyError> + 'a;

pub(super) fn compile(
    config: &RuleConfig,
    open: &mut OpenStore<'_>,
) -> Result<RuleTable, RuleError> {
    let settings = CommonSettings {
        resolver: within("client", || resolver(&config.client))?,
        headers: within("headers", || header_style(config.headers.as_deref()))?,
    };
    let mut table = RuleTable { settings: Arc::new(settings), ..RuleTable::default() };
    for pattern in &config.exempt {
        within("exempt", || table.exempt.insert(pattern, ()))?;
    }

    let mut names = HashSet::new();
    for (index, RuleEntry { name, .. }) in config.rules.iter().enumerate() {
        if name.trim().is_empty() {
            invalid!("rule number {} has no `name`", index + 1);
        }
        if !names.insert(name) {
            invalid!("two rules are named {}, and would share their usage", Quoted(name));
        }
    }
    let mut entries = Vec::from_iter(&config.rules);
    entries.sort_by_key(|entry| entry.dry_run);
    for entry in entries {
        within(format_args!("rule {}", Quoted(&entry.name)), || add_rule(&mut table, entry, open))?;
    }
    Ok(table)
}

fn header_style(text: Option<&str>) -> Result<Option<RateLimitHeaders>, RuleError> {
    let Some(text) = text else { return Ok(None) };
    match text.trim().to_ascii_lowercase().as_str() {
        "ietf" => Ok(Some(RateLimitHeaders::IetfDraft10)),
        "x-ratelimit" => Ok(Some(RateLimitHeaders::XRateLimit)),
        "none" => Ok(None),
        _ => invalid!("unknown style {}: write ietf, x-ratelimit or none", Quoted(text)),
    }
}

fn resolver(client: &ClientConfig) -> Result<AddressResolver, RuleError> {
    let mut resolver = AddressResolver::default();
    for proxy in client.trust.iter().map(|proxy| proxy.trim()) {
        match proxy.parse().or_else(|_| proxy.parse::<IpAddr>().map(IpNet::from)) {
            Ok(network) => resolver.proxies.push(network.into()),
            Err(_) if proxy.eq_ignore_ascii_case("unix") => resolver.trusts_unix = true,
            Err(_) => invalid!("trust: {} is not a network, an address or `unix`", Quoted(proxy)),
        }
    }
    if let Some(name) = &client.header {
        resolver.header = ClientHeader::new(within("header", || header_name(name))?);
    }
    resolver.hops = match client.hops {
        Some(0) => invalid!("hops: they count from 1, the rightmost entry"),
        Some(hops @ 2..) if !resolver.header.is_list() => {
            invalid!(
                "hops: `{}` holds one address, so it has no entry {hops}",
                resolver.header.name
            )
        }
        hops => hops.and_then(NonZeroUsize::new),
    };
    match client.ipv6_prefix {
        Some(bits @ 129..) => invalid!("ipv6_prefix: a prefix has at most 128 bits, not {bits}"),
        bits => resolver.ipv6_prefix = bits.unwrap_or(resolver.ipv6_prefix),
    }
    Ok(resolver)
}

fn header_name(text: &str) -> Result<HeaderName, RuleError> {
    text.trim().parse().or_else(|_| invalid!("{} is not the name of a header", Quoted(text)))
}

fn add_rule(
    table: &mut RuleTable,
    entry: &RuleEntry,
    open: &mut OpenStore<'_>,
) -> Result<(), RuleError> {
    let index = table.rules.len();
    within("paths", || match listed(&entry.paths)? {
        Some(paths) => paths.iter().try_for_each(|pattern| table.by_path.insert(pattern, index)),
        None => {
            table.on_every_path.push(index);
            Ok(())
        }
    })?;
    let methods = within("methods", || listed(&entry.methods)?.map(methods).transpose())?;
    let key = within("key", || entry.key.as_deref().map_or(Ok(KeySource::Address), key_source))?;
    let cost = within("costs", || cost_by_path(&entry.costs))?;
    let max_wait =
        within("max_wait", || Ok(entry.max_wait.as_deref().map(parse_duration).transpose()?))?;
    if entry.limit.trim().is_empty() {
        invalid!("it has no `limit`");
    }

    let mut limits = |name: Option<&str>, text: &str| {
        let plan: Plan = text.parse()?;
        let limit = LayerLimit {
            max_wait: max_wait.unwrap_or_else(|| time_to_drain(&plan)),
            listings: listings(&entry.name, &plan, table),
            store: open(&entry.name, plan)?,
        };
        Ok(RuleLimits::new(&entry.name, name, entry.dry_run, vec![limit]))
    };
    let mut rule = LayerRule::new(key, cost, within("limit", || limits(None, &entry.limit))?);
    for (name, text) in &entry.plans {
        let limits = within(format_args!("plan {}", Quoted(name)), || limits(Some(name), text))?;
        rule.plans.insert(name.clone(), limits);
    }
    rule.members = within("members", || members(entry, &rule.key, &table.settings.resolver))?;
    table.rules.push(ScopedRule { rule, methods });
    Ok(())
}

fn listed(words: &Option<Vec<String>>) -> Result<Option<&[String]>, RuleError> {
    match words.as_deref() {
        Some([]) => invalid!("an empty list matches no request: leave it out to match all"),
        words => Ok(words),
    }
}

fn methods(words: &[String]) -> Result<Vec<Method>, RuleError> {
    let mut methods = Vec::new();
    for word in words {
        let Some(method) = METHODS.split(' ').find(|known| known.eq_ignore_ascii_case(word.trim()))
        else {
            invalid!("unknown method {}: write one of {METHODS}", Quoted(word));
        };
        methods.extend(method.parse::<Method>());
    }
    // axum answers HEAD by running the handler of GET.
    methods.extend(methods.contains(&Method::GET).then_some(Method::HEAD));
    Ok(methods)
}

fn key_source(text: &str) -> Result<KeySource, RuleError> {
    let (kind, name) = text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name)));
    match (kind.trim().to_ascii_lowercase().as_str(), name) {
        ("address", None) => Ok(KeySource::Address),
        ("all", None) => Ok(KeySource::All),
        ("caller", None) => Ok(KeySource::Caller),
        ("header", Some(name)) => header_name(name).map(KeySource::Header),
        _ => invalid!("unknown key {}: write address, header:NAME, caller or all", Quoted(text)),
    }
}

/// Of several patterns that match, the most specific sets the cost, as it would pick the handler.
fn cost_by_path(costs: &BTreeMap<String, u64>) -> Result<Option<Arc<RequestFn<u64>>>, RuleError> {
    let mut router = matchit::Router::new();
    costs.iter().try_for_each(|(pattern, &cost)| add_route(&mut router, pattern, cost))?;
    let cost = move |request: RequestHead<'_>| {
        request.paths().filter_map(|path| Some(*router.at(path).ok()?.value)).max().unwrap_or(1)
    };
    Ok((!costs.is_empty()).then(|| Arc::new(cost) as _))
}

/// A leaky bucket is a queue, so its requests wait. With no deadline they would also wait for the
/// plan's other limits, perhaps until next month.
fn time_to_drain(plan: &Plan) -> Duration {
    let drain = |policy: &Policy| {
        let (rate, capacity) = (policy.rate(), policy.capacity()?);
        let periods = capacity as f64 / rate.count() as f64;
        Duration::try_from_secs_f64(rate.period().as_secs_f64() * periods).ok()
    };
    plan.policies().iter().filter_map(drain).max().unwrap_or_default()
}

/// The limits of one plan are told apart by their periods: `tenant/1s` and `tenant/month`.
fn listings(rule: &str, plan: &Plan, table: &RuleTable) -> Vec<Listing> {
    let mut listings: Vec<Listing> = Vec::new();
    for &policy in plan.policies() {
        let name = match plan.policies() {
            [_] => rule.to_owned(),
            _ if policy.is_monthly() => format!("{rule}/month"),
            _ => format!("{rule}/{}", period_text(policy.rate().period())),
        };
        let earlier_plans = table
            .rules
            .iter()
            .flat_map(|ScopedRule { rule, .. }| rule.plans.values().chain([&rule.limits]));
        let taken = earlier_plans.flat_map(|limits| listed_names(&limits.stores));
        let listing =
            Listing::new(&name, policy, taken.chain(listings.iter().map(|own| own.name.as_str())));
        listings.push(listing);
    }
    listings
}

/// A file's keys are all text, so each member is listed under every key that its text spells.
fn members(
    entry: &RuleEntry,
    source: &KeySource,
    resolver: &AddressResolver,
) -> Result<HashMap<RequestKey<'static>, String>, RuleError> {
    let mut members = HashMap::new();
    for (member, plan) in &entry.members {
        let member = member.trim();
        let (quoted, address) = (Quoted(member), member.parse::<IpAddr>().ok());
        match source {
            _ if !entry.plans.contains_key(plan) => {
                invalid!("{quoted} is on the plan {}, which is not in `plans`", Quoted(plan))
            }
            KeySource::All => invalid!("{quoted} is no key, since the rule's `key` is `all`"),
            KeySource::Address if address.is_none() => {
                invalid!("{quoted} is not an address, and the rule has no other `key`")
            }
            _ => {}
        }
        let network = address.map(|address| resolver.network_of(address.into()).to_ip().into());
        let number = member.parse::<u64>().ok().filter(|number| number.to_string() == member);
        let keys = [Some(member.to_owned().into()), number.map(RequestKey::Number), network];
        for key in keys.into_iter().flatten() {
            if members.insert(key.clone(), plan.clone()).is_some_and(|other| other != *plan) {
                invalid!("{quoted} counts as {key}, and so does a member of another plan");
            }
        }
    }
    Ok(members)
}
