//! Several policies that apply together.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::error::{or_panic, refuse};
use super::scanner::Scanner;
use super::{Policy, PolicyError, text};

/// One to eight policies, all of which a call must pass. It is cheap to clone.
///
/// ```
/// use ratesluice::{Plan, Policy};
///
/// let pro: Plan = "token-bucket 10/s burst 20 and 1000/h and 100k/month".parse()?;
/// assert_eq!(pro.policies()[2], Policy::monthly(100_000));
/// assert_eq!(pro.to_string().parse(), Ok(pro));
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
///
/// Two policies are of one *kind* if they have the same algorithm, period, slots and offset. They
/// then count the same usage, so a plan has each kind once.
///
/// With the `serde` feature, a plan is serialized as its text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan(Arc<[Policy]>);

impl Plan {
    pub(crate) const MOST_POLICIES: usize = 8;

    /// A plan of these policies, in this order; or what is wrong with them.
    pub fn new(policies: impl IntoIterator<Item = Policy>) -> Result<Plan, PolicyError> {
        let policies: Arc<[Policy]> = policies.into_iter().take(Plan::MOST_POLICIES + 1).collect();
        if policies.is_empty() {
            refuse!("a plan needs at least one policy");
        }
        if let Some(extra) = policies.get(Plan::MOST_POLICIES) {
            refuse!("a plan has at most {} policies: `{extra}` is one more", Plan::MOST_POLICIES);
        }
        for (index, policy) in policies.iter().enumerate() {
            if let Err(error) = policy.validate() {
                refuse!("in policy {}, `{policy}`: {error}", index + 1);
            }
            if let Some(twin) = policies[..index].iter().find(|twin| twin.kind() == policy.kind()) {
                refuse!(
                    "`{twin}` and `{policy}` would count the same usage: a plan has one policy for each algorithm and period"
                );
            }
        }
        Ok(Plan(policies))
    }

    /// Its policies, in the order in which [`Denied::index`](crate::Denied::index) counts them.
    #[inline]
    pub fn policies(&self) -> &[Policy] {
        &self.0
    }

    /// The largest cost that can ever pass.
    pub(crate) fn limit(&self) -> u64 {
        self.0.iter().map(Policy::limit).min().unwrap_or(0)
    }
}

impl From<Policy> for Plan {
    /// # Panics
    /// If the policy is invalid. [`Plan::new`] returns the error instead.
    #[track_caller]
    fn from(policy: Policy) -> Plan {
        or_panic(Plan::new([policy]))
    }
}

impl FromStr for Plan {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Plan, PolicyError> {
        let mut scanner = Scanner::new(text);
        let mut parts = vec![scanner.part_before("and")];
        while parts.len() <= Plan::MOST_POLICIES && scanner.keyword(&["and"]) {
            parts.push(scanner.part_before("and"));
        }
        let policy = |(index, part): (usize, &Scanner<'_>)| {
            let error = match text::policy(*part, "`and` or the end of the plan") {
                Ok(policy) => return Ok(policy),
                Err(error) => error,
            };
            match (parts.len(), part.at_end()) {
                (1, _) => Err(error),
                (_, true) => {
                    refuse!("policy {} is missing: `and` needs one on each side", index + 1)
                }
                (_, false) => refuse!("in policy {}, {}: {error}", index + 1, part.quoted()),
            }
        };
        Plan::new(parts.iter().enumerate().map(policy).collect::<Result<Vec<_>, _>>()?)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.0.iter().map(Policy::to_string)).join(" and "))
    }
}
