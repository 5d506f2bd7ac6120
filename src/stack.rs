//! Several limits, passed all together or not at all.

use std::fmt;

use crate::algorithm::{Booking, Request, Retry};
use crate::denied::Denied;
use crate::grant::Grant;
use crate::handle::Handle;
use crate::store::Generation;

/// Up to this many claims, comparing each pair is quicker than hashing.
const FEW_CLAIMS: usize = 16;

/// A cost on one limiter or key, not yet charged. See [`try_acquire_all`].
#[derive(Clone, Copy)]
#[must_use = "a claim does nothing until it is passed to `try_acquire_all` or `acquire_all`"]
pub struct Claim<'a> {
    pub(crate) handle: Handle<'a>,
    pub(crate) cost: u64,
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("cost", &self.cost).finish()
    }
}

/// An array of [`Claim`]s, which gives an array of [`Grant`]s, or a `Vec`, which gives a `Vec`.
/// It is sealed.
pub trait Claims: Send + Sync + Sized + sealed::Sealed<<Self as Claims>::Grants> {
    /// One grant for each claim, in their order.
    type Grants;
}

impl<'a, const N: usize> Claims for [Claim<'a>; N] {
    type Grants = [Grant<'a>; N];
}

impl<'a> Claims for Vec<Claim<'a>> {
    type Grants = Vec<Grant<'a>>;
}

pub(crate) mod sealed {
    use super::{Claim, Grant, Part};

    pub trait Sealed<Grants> {
        type Parts: AsMut<[Part]> + Send;

        fn claims(&self) -> &[Claim<'_>];
        fn parts(&self) -> Self::Parts;
        /// The grants, once `parts` have all been charged.
        fn grants(&self, parts: &[Part]) -> Grants;
    }

    impl<'a, const N: usize> Sealed<[Grant<'a>; N]> for [Claim<'a>; N] {
        type Parts = [Part; N];

        fn claims(&self) -> &[Claim<'_>] {
            self
        }

        fn parts(&self) -> [Part; N] {
            [Part::default(); N]
        }

        fn grants(&self, parts: &[Part]) -> [Grant<'a>; N] {
            std::array::from_fn(|index| self[index].grant(parts, index))
        }
    }

    impl<'a> Sealed<Vec<Grant<'a>>> for Vec<Claim<'a>> {
        type Parts = Vec<Part>;

        fn claims(&self) -> &[Claim<'_>] {
            self
        }

        fn parts(&self) -> Vec<Part> {
            vec![Part::default(); self.len()]
        }

        fn grants(&self, parts: &[Part]) -> Vec<Grant<'a>> {
            self.iter().enumerate().map(|(index, claim)| claim.grant(parts, index)).collect()
        }
    }
}

impl<'a> Claim<'a> {
    /// Claims on one cell share a booking, and each has its own part of the cost.
    #[inline]
    pub(crate) fn grant(&self, parts: &[Part], index: usize) -> Grant<'a> {
        let Part { booking, total, .. } = parts[parts[index].acts_through];
        Grant::new(self.handle, Booking { cost: self.cost + (booking.cost - total), ..booking })
    }
}

/// What is worked out for one claim. Of the claims on one cell, the first acts for all.
/// It is `pub` only because the sealed trait names it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Part {
    acts_through: usize,
    /// The sum of the claims that it acts for: zero, if another acts for it.
    pub(crate) total: u64,
    pub(crate) booking: Booking,
    pub(crate) generation: Generation,
}

/// Claims that are being checked and charged together.
pub(crate) struct Stack<'a> {
    pub(crate) claims: &'a [Claim<'a>],
    pub(crate) parts: &'a mut [Part],
}

impl<'a> Stack<'a> {
    #[inline]
    pub(crate) fn new(claims: &'a [Claim<'a>], parts: &'a mut [Part]) -> Stack<'a> {
        let mut table =
            (claims.len() > FEW_CLAIMS).then(|| vec![None; 2 * claims.len().next_power_of_two()]);
        for (index, claim) in claims.iter().enumerate() {
            let id = claim.handle.id();
            let first = match &mut table {
                Some(table) => find_or_insert(table, claims, index),
                None => (0..index).find(|&other| claims[other].handle.id() == id).unwrap_or(index),
            };
            parts[index].acts_through = first;
            parts[first].total = parts[first].total.saturating_add(claim.cost);
        }
        Stack { claims, parts }
    }

    /// The refusal with the longest wait, if there is one.
    pub(crate) fn check(&self) -> Result<(), Denied> {
        let mut longest = None;
        for (index, (claim, part)) in self.claims.iter().zip(&*self.parts).enumerate() {
            if let Err(denied) = claim.handle.peek(part.total) {
                longest = Some(denied.at_index(index).unless_outlasted(longest));
            }
        }
        longest.map_or(Ok(()), Err)
    }

    /// Charges each cell with `take`. If that fails, it undoes the others, and says where it failed.
    ///
    /// Keys go first. A key is the less contended, so its charge is the likelier to be undone whole.
    #[inline(always)]
    pub(crate) fn charge<E>(
        &mut self,
        mut take: impl FnMut(Handle<'a>, u64) -> Result<Booking, E>,
    ) -> Result<(), (usize, E)> {
        for keys in [true, false] {
            for index in 0..self.claims.len() {
                let (handle, part) = (self.claims[index].handle, &mut self.parts[index]);
                if handle.is_key() == keys && part.total > 0 {
                    part.generation = handle.store.generation();
                    match take(handle, part.total) {
                        Ok(booking) => part.booking = booking,
                        Err(error) => {
                            for (claim, part) in self.claims.iter().zip(&mut *self.parts) {
                                claim
                                    .handle
                                    .undo(std::mem::take(&mut part.booking), part.generation);
                            }
                            return Err((index, error));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The first claim on the same cell as this one, by linear probing. A key is a random number already, and to
/// hash it again in std's map would double a claim's time.
fn find_or_insert(table: &mut [Option<usize>], claims: &[Claim<'_>], index: usize) -> usize {
    let handle = claims[index].handle;
    let mut slot = handle.hash();
    loop {
        let first = *table[slot & (table.len() - 1)].get_or_insert(index);
        if claims[first].handle.id() == handle.id() {
            return first;
        }
        slot += 1;
    }
}

/// Charges every claim by one reading of the clock, if they all pass with no lock.
#[inline(always)]
pub(crate) fn grant_at_once<C: Claims>(claims: &C) -> Option<C::Grants> {
    let mut parts = claims.parts();
    let mut stack = Stack::new(claims.claims(), parts.as_mut());
    let clock = stack.claims.first()?.handle.store.clock();
    stack.claims[1..]
        .iter()
        .all(|claim| claim.handle.store.clock().agrees_with(clock))
        .then_some(())?;
    let now = clock.read();
    // The one that is charged first needs no other check.
    let first = stack.claims.iter().position(|claim| claim.handle.is_key()).unwrap_or(0);
    for (index, (claim, part)) in stack.claims.iter().zip(&*stack.parts).enumerate() {
        if index != first && part.total > 0 {
            claim.handle.pass_at(now, part.total, Request::peek)?;
        }
    }
    let take = |handle: Handle<'_>, cost| {
        handle
            .pass_at(now, cost, Request::exactly)
            .map(|receipt| Booking { cost, receipt })
            .ok_or(())
    };
    stack.charge(take).ok()?;
    Some(claims.grants(parts.as_mut()))
}

/// Charges every claim, or none. Claims on one limiter or key add up.
///
/// The refusal is that of the first claim with the longest wait, and [`Denied::index`] says which.
/// Every claim is checked before any is charged. If another caller gets in between, the charges are
/// undone where that is safe: a race may waste allowance, but never over-admits.
///
/// ```
/// use ratesluice::{Keyed, Limiter};
///
/// let everyone = Limiter::new("token-bucket 1000/s burst 100".parse()?);
/// let users: Keyed<str> = Keyed::new("1/min".parse()?);
/// let admit = |user| ratesluice::try_acquire_all([everyone.claim(1), users.key(user).claim(1)]);
///
/// assert!(admit("alice").is_ok());
/// assert_eq!(admit("alice").unwrap_err().index(), 1);
/// # Ok::<(), ratesluice::PolicyError>(())
/// ```
#[inline(never)]
pub fn try_acquire_all<C: Claims>(claims: C) -> Result<C::Grants, Denied> {
    grant_at_once(&claims).map_or_else(|| check_and_charge(&claims), Ok)
}

#[cold]
#[inline(never)]
pub(crate) fn check_and_charge<C: Claims>(claims: &C) -> Result<C::Grants, Denied> {
    let mut parts = claims.parts();
    let mut stack = Stack::new(claims.claims(), parts.as_mut());
    stack.check().inspect_err(|denied| {
        for (index, claim) in stack.claims.iter().enumerate().filter(|(_, claim)| claim.cost > 0) {
            claim.handle.note_refusal(denied.reason(), index == denied.index());
        }
    })?;
    let take = |Handle { store, cell }, cost| {
        store.decide_again(cell, Request::exactly(cost), Retry::Raced).map(|turn| turn.booking)
    };
    stack.charge(take).map_err(|(index, denied)| denied.at_index(index))?;
    Ok(claims.grants(parts.as_mut()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{Keyed, Limiter, ManualClock};

    /// Charges a key's claim, lets `between` happen, and loses the race for another limit.
    fn lose_a_race(first: Claim<'_>, between: impl Fn()) {
        let other = Limiter::new("1/s".parse().unwrap());
        let (claims, mut parts) = ([first, other.claim(1)], [Part::default(); 2]);
        let charged = Stack::new(&claims, &mut parts).charge(|handle, cost| {
            if !handle.is_key() {
                between();
                return Err(());
            }
            handle.decide(cost, Request::exactly, |_, turn| turn.booking).map_err(drop)
        });
        assert_eq!(charged, Err((1, ())));
    }

    fn buckets() -> (Keyed<u64>, ManualClock) {
        let (policy, clock) = ("token-bucket 1/s burst 10".parse().unwrap(), ManualClock::new());
        (Keyed::builder(policy).clock(&clock).build().unwrap(), clock)
    }

    #[test]
    fn with_a_booking_behind_it_only_what_is_still_owed_is_undone() {
        let (keyed, clock) = buckets();
        let key = keyed.key(&0);
        lose_a_race(key.claim(4), || {
            clock.advance(Duration::from_secs(3));
            key.try_acquire(5).unwrap();
        });
        assert_eq!(key.available(), 5);
    }

    #[test]
    fn a_charge_is_not_undone_after_its_key_was_reset() {
        for others in [0, 1_000] {
            let (keyed, _) = buckets();
            let key = keyed.key(&0);
            (1..=others).for_each(|other| _ = keyed.key(&other).try_acquire(1));
            lose_a_race(key.claim(4), || {
                (0..=others).for_each(|other| keyed.key(&other).reset());
                key.try_acquire(3).unwrap();
            });
            assert_eq!(key.available(), 7);
        }
    }

    #[test]
    fn a_charge_is_undone_after_an_earlier_reset_or_another_keys() {
        let (keyed, _) = buckets();
        let [key, other] = [0, 1].map(|key| keyed.key(&key));
        [key, other].iter().for_each(|key| _ = key.try_acquire(1));
        key.reset();
        lose_a_race(key.claim(4), || other.reset());
        assert_eq!(key.available(), 10);
    }
}
