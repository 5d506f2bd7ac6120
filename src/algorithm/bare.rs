//! The two buckets on a word that has no cell around it.

use super::leaky_bucket::LeakyBucket;
use super::ledger::{self, Ledger};
use super::request::{Request, Retry, Turn};
use super::token_bucket::{Bucket, TokenBucket};
use super::word::Word;
use crate::denied::Denied;
use crate::policy::Policy;
use crate::units::Nanos;

/// As much of a [`Rule`](super::Rule) as a bucket needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BareRule {
    bucket: Bucket,
    is_leaky: bool,
}

impl BareRule {
    /// For a valid policy of either bucket.
    pub(crate) const fn new(policy: Policy) -> BareRule {
        BareRule {
            bucket: Bucket::new(policy.rate(), policy.limit()),
            is_leaky: policy.capacity().is_some(),
        }
    }

    #[inline(always)]
    pub(crate) fn decide(
        &self,
        word: Word<'_>,
        now: Nanos,
        request: Request,
    ) -> Result<Result<Turn, Denied>, Retry> {
        let mut token = TokenBucket { bucket: self.bucket, word, reserved: None };
        match self.is_leaky {
            true => ledger::decide(&mut LeakyBucket(token), now, request),
            false => ledger::decide(&mut token, now, request),
        }
    }

    #[inline]
    pub(crate) fn available(&self, word: Word<'_>, now: Nanos) -> u64 {
        let token = TokenBucket { bucket: self.bucket, word, reserved: None };
        if self.is_leaky { LeakyBucket(token).available(now) } else { token.available(now) }
    }
}
