//! Checking a stack's claims, charging them, and undoing that.

use std::collections::HashMap;

use super::Claim;
use crate::algorithm::step::{Booking, Peek, Take};
use crate::denied::Denied;
use crate::store::{Era, Target};
use crate::units::Nanos;

/// What is worked out for one claim. Of the claims on one cell, the first acts for all.
/// It is `pub` only because the sealed trait names it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    pub(crate) acts_through: usize,
    /// The sum of the claims that it acts for: zero, if another acts for it.
    pub(crate) total: u64,
    pub(crate) booking: Booking,
    pub(crate) era: Era,
    pub(crate) deadline: Nanos,
    pub(crate) in_line: bool,
}

/// Up to this many claims, comparing each pair is quicker than hashing.
const FEW_CLAIMS: usize = 16;

pub(crate) struct Stack<'a> {
    pub(crate) claims: &'a [Claim<'a>],
    pub(crate) parts: &'a mut [Part],
}

impl<'a> Stack<'a> {
    #[inline]
    pub(crate) fn new(claims: &'a [Claim<'a>], parts: &'a mut [Part]) -> Stack<'a> {
        let mut firsts = (claims.len() > FEW_CLAIMS).then(HashMap::new);
        for (index, claim) in claims.iter().enumerate() {
            let id = claim.target.id();
            let first = match &mut firsts {
                Some(firsts) => *firsts.entry(id).or_insert(index),
                None => claims[..index]
                    .iter()
                    .position(|other| other.target.id() == id)
                    .unwrap_or(index),
            };
            parts[index].acts_through = first;
            parts[first].total = parts[first].total.saturating_add(claim.cost);
        }
        Stack { claims, parts }
    }

    /// The positions of the claims, keys first. A key is the less contended, so its charge is the
    /// likelier to be undone whole.
    pub(crate) fn keys_first(&self) -> impl Iterator<Item = usize> + use<'a> {
        let claims = self.claims;
        let those = move |keys| {
            (0..claims.len()).filter(move |&index| claims[index].target.is_key() == keys)
        };
        those(true).chain(those(false))
    }

    pub(super) fn take(&mut self) -> Result<(), Denied> {
        self.check()
            .inspect_err(|&denied| self.claims[denied.index()].target.note_refusal(denied))?;
        self.charge(|target, total| target.run(Take(total)))
            .map_err(|(index, denied)| denied.at_index(index))
    }

    /// The refusal with the longest wait, if there is one.
    pub(crate) fn check(&self) -> Result<(), Denied> {
        let mut longest: Option<(Nanos, Denied)> = None;
        for (index, (claim, part)) in self.claims.iter().zip(&*self.parts).enumerate() {
            if let Err(denied) = claim.target.run(Peek(part.total)) {
                let wait = denied.wait().unwrap_or(Nanos::MAX);
                if longest.is_none_or(|(longest, _)| wait > longest) {
                    longest = Some((wait, denied.at_index(index)));
                }
            }
        }
        longest.map_or(Ok(()), |(_, denied)| Err(denied))
    }

    /// Charges each cell with `take`. If that fails, it undoes the others, and says where it failed.
    #[inline]
    pub(crate) fn charge<E>(
        &mut self,
        mut take: impl FnMut(Target<'a>, u64) -> Result<Booking, E>,
    ) -> Result<(), (usize, E)> {
        for index in self.keys_first() {
            let (target, total) = (self.claims[index].target, self.parts[index].total);
            if total > 0 {
                self.parts[index].era = target.era();
                self.parts[index].booking = take(target, total).map_err(|error| {
                    self.undo();
                    (index, error)
                })?;
            }
        }
        Ok(())
    }

    #[cold]
    fn undo(&mut self) {
        for (claim, part) in self.claims.iter().zip(&mut *self.parts) {
            claim.target.undo(std::mem::take(&mut part.booking), part.era);
        }
    }
}
