//! Several limits, passed all together or not at all.

use std::collections::HashMap;
use std::fmt;

use crate::algorithm::step::{Booking, Peek, Take};
use crate::algorithm::{Miss, Step};
use crate::clock::Clock;
use crate::denied::Denied;
use crate::grant::Grant;
use crate::store::{Era, Missed, Stored, Target, Then, retry};
use crate::units::Nanos;

/// A cost on one limiter or key, not yet charged. See [`try_acquire_all`].
#[derive(Clone, Copy)]
#[must_use = "a claim does nothing until it is passed to `try_acquire_all` or `acquire_all`"]
pub struct Claim<'a> {
    pub(crate) target: Target<'a>,
    pub(crate) cost: u64,
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("cost", &self.cost).finish()
    }
}

/// An array of [`Claim`]s, which gives an array of [`Grant`]s, or a `Vec`, which gives a `Vec`.
/// It is sealed.
pub trait Claims: Send + Sync + Sized + sealed::Stack<<Self as Claims>::Grants> {
    /// One grant for each claim, in their order.
    type Grants;
}

impl<'a, const N: usize> Claims for [Claim<'a>; N] {
    type Grants = [Grant<'a>; N];
}

impl<'a> Claims for Vec<Claim<'a>> {
    type Grants = Vec<Grant<'a>>;
}

pub(crate) use sealed::Part;

mod sealed {
    use super::{Booking, Claim, Era, Grant, Nanos};

    /// What is worked out for one claim. Of the claims on one cell, the first acts for all.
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

    pub trait Stack<Grants> {
        type Parts: AsMut<[Part]> + Send;

        fn claims(&self) -> &[Claim<'_>];
        fn parts(&self) -> Self::Parts;
        fn grants(&self, parts: &[Part]) -> Grants;
    }

    #[inline(always)]
    fn grant<'a>(claims: &[Claim<'a>], parts: &[Part], index: usize) -> Grant<'a> {
        let Claim { target, cost } = claims[index];
        Grant::new(target, Booking { cost, ..parts[parts[index].acts_through].booking })
    }

    impl<'a, const N: usize> Stack<[Grant<'a>; N]> for [Claim<'a>; N] {
        type Parts = [Part; N];

        #[inline(always)]
        fn claims(&self) -> &[Claim<'_>] {
            self
        }

        #[inline(always)]
        fn parts(&self) -> [Part; N] {
            [Part::default(); N]
        }

        #[inline(always)]
        fn grants(&self, parts: &[Part]) -> [Grant<'a>; N] {
            std::array::from_fn(|index| grant(self, parts, index))
        }
    }

    impl<'a> Stack<Vec<Grant<'a>>> for Vec<Claim<'a>> {
        type Parts = Vec<Part>;

        fn claims(&self) -> &[Claim<'_>] {
            self
        }

        fn parts(&self) -> Vec<Part> {
            vec![Part::default(); self.len()]
        }

        fn grants(&self, parts: &[Part]) -> Vec<Grant<'a>> {
            (0..self.len()).map(|index| grant(self, parts, index)).collect()
        }
    }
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
#[inline]
pub fn try_acquire_all<C: Claims>(claims: C) -> Result<C::Grants, Denied> {
    let mut parts = claims.parts();
    let mut stack = Stack::new(claims.claims(), parts.as_mut());
    if !stack.take_lock_free() {
        stack.take()?;
    }
    Ok(claims.grants(parts.as_mut()))
}

/// What a step gives if it passes with no lock.
struct LockFree;

impl<'a, T, S: Step<Out = Result<T, Denied>>> Then<'a, S> for LockFree {
    type Out = Option<T>;

    #[inline(always)]
    fn done(self, _: Target<'a>, out: S::Out) -> Option<T> {
        out.ok()
    }

    #[inline(always)]
    fn missed(self, cell: impl Stored<'a>, step: S, missed: Missed) -> Option<T> {
        // A lost CAS is no reason to undo the other claims.
        if missed.miss == Miss::Raced { retry(cell, step, missed, self) } else { None }
    }
}

/// Up to this many claims, comparing each pair is quicker than hashing.
const FEW_CLAIMS: usize = 16;

pub(crate) struct Stack<'a> {
    pub(crate) claims: &'a [Claim<'a>],
    pub(crate) parts: &'a mut [Part],
}

impl<'a> Stack<'a> {
    #[inline(always)]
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

    /// The usual case: no lock, no lost race, and one reading of the clock for all. If it does not
    /// pass, [`Stack::take`] has the answer.
    #[inline(always)]
    pub(crate) fn take_lock_free(&mut self) -> bool {
        let Some(Claim { target: first, .. }) = self.claims.first() else { return true };
        let (shared_clock, now) = (first.clock(), first.clock().read());
        let time =
            move |clock: &Clock| if clock.agrees_with(shared_clock) { now } else { clock.read() };
        // The claim that is charged first is checked by that.
        let start = self.claims.iter().position(|claim| claim.target.is_key()).unwrap_or(0);
        for (index, (claim, part)) in self.claims.iter().zip(&*self.parts).enumerate() {
            if index != start && claim.target.run_then(Peek(part.total), time, LockFree).is_none() {
                return false;
            }
        }
        let order = (start..self.claims.len()).chain(0..start);
        let take = |target: Target<'a>, total| target.run_then(Take(total), time, LockFree);
        self.charge(order, take).is_ok()
    }

    #[inline(never)]
    fn take(&mut self) -> Result<(), Denied> {
        self.check()
            .inspect_err(|&denied| self.claims[denied.index()].target.note_refusal(denied))?;
        let mut refusal = Ok(());
        let take = |target: Target<'a>, total| {
            target.run(Take(total)).map_err(|denied| refusal = Err(denied)).ok()
        };
        let charged = self.charge(self.keys_first(), take);
        charged.or_else(|index| refusal.map_err(|denied| denied.at_index(index)))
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

    /// Charges each cell with `take`. If one fails, it undoes the others and returns that one's position.
    #[inline(always)]
    pub(crate) fn charge(
        &mut self,
        order: impl Iterator<Item = usize>,
        mut take: impl FnMut(Target<'a>, u64) -> Option<Booking>,
    ) -> Result<(), usize> {
        for index in order {
            let (target, part) = (self.claims[index].target, &mut self.parts[index]);
            if part.total > 0 {
                part.era = target.era();
                let Some(booking) = take(target, part.total) else {
                    self.undo();
                    return Err(index);
                };
                part.booking = booking;
            }
        }
        Ok(())
    }

    #[cold]
    fn undo(&mut self) {
        for (claim, part) in self.claims.iter().zip(&mut *self.parts) {
            if part.booking.cost > 0 {
                claim.target.undo(std::mem::take(&mut part.booking), part.era);
            }
        }
    }
}
