//! Several limits, passed all together or not at all.

mod at_once;
mod charge;

use std::fmt;

use crate::algorithm::step::Booking;
use crate::denied::Denied;
use crate::grant::Grant;
use crate::store::Target;
pub(crate) use at_once::take_at_once;
pub(crate) use charge::{Part, Stack};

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

mod sealed {
    use super::{Booking, Claim, Grant, Part};

    /// A booking, in a form that a public trait may name.
    #[derive(Debug)]
    pub struct Booked(pub(crate) Booking);

    pub trait Sealed<Grants> {
        type Parts: AsMut<[Part]> + Send;

        fn claims(&self) -> &[Claim<'_>];
        fn parts(&self) -> Self::Parts;
        fn grants(&self, booked: impl Fn(usize) -> Booked) -> Grants;
    }

    impl<'a> Claim<'a> {
        /// Claims on one cell share a booking, and each has its own part of the cost.
        #[inline(always)]
        fn grant(&self, booked: Booked) -> Grant<'a> {
            Grant::new(self.target, Booking { cost: self.cost, ..booked.0 })
        }
    }

    impl<'a, const N: usize> Sealed<[Grant<'a>; N]> for [Claim<'a>; N] {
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
        fn grants(&self, booked: impl Fn(usize) -> Booked) -> [Grant<'a>; N] {
            std::array::from_fn(|index| self[index].grant(booked(index)))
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

        fn grants(&self, booked: impl Fn(usize) -> Booked) -> Vec<Grant<'a>> {
            self.iter().enumerate().map(|(index, claim)| claim.grant(booked(index))).collect()
        }
    }
}

/// The grants of claims whose `parts` have all been charged.
#[inline]
pub(crate) fn grants<C: Claims>(claims: &C, parts: &[Part]) -> C::Grants {
    claims.grants(|index| sealed::Booked(parts[parts[index].acts_through].booking))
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
#[inline(always)]
pub fn try_acquire_all<C: Claims>(claims: C) -> Result<C::Grants, Denied> {
    #[inline(never)]
    fn in_full<C: Claims>(claims: C) -> Result<C::Grants, Denied> {
        let mut parts = claims.parts();
        Stack::new(claims.claims(), parts.as_mut()).take()?;
        Ok(grants(&claims, parts.as_mut()))
    }
    take_at_once(&claims).map_or_else(|| in_full(claims), Ok)
}
