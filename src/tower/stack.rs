//! A request's claims in process, charged as one stack whose length is known only at run time.

use std::time::Duration;

use smallvec::SmallVec;

use super::answer::{CorrectFn, Correction};
use crate::stack::{Part, sealed::Sealed};
use crate::{Claim, Claims, Denied, Reservation, acquire_all_within, try_acquire_all};

/// A stack of up to this many claims needs no allocation.
const FEW: usize = 8;

#[derive(Default)]
pub(super) struct ClaimList<'a>(pub SmallVec<Claim<'a>, FEW>);

impl Claims for &ClaimList<'_> {
    type Grants = SmallVec<Part, FEW>;
}

/// It gives its parts in place of grants, since most requests need none, and a refund needs more.
impl Sealed<SmallVec<Part, FEW>> for &ClaimList<'_> {
    type Parts = SmallVec<Part, FEW>;

    #[inline]
    fn claims(&self) -> &[Claim<'_>] {
        &self.0
    }

    #[inline]
    fn parts(&self) -> Self::Parts {
        std::iter::repeat_n(Part::default(), self.0.len()).collect()
    }

    #[inline]
    fn grants(&self, parts: &[Part]) -> Self::Parts {
        parts.into()
    }
}

impl ClaimList<'_> {
    pub fn try_acquire(&self, corrections: Option<&mut Vec<CorrectFn>>) -> Result<(), Denied> {
        let parts = try_acquire_all(self)?;
        if let Some(corrections) = corrections {
            corrections.extend(self.corrections(&parts));
        }
        Ok(())
    }

    pub async fn acquire_within(
        &self,
        max_wait: Duration,
        corrections: &mut Vec<CorrectFn>,
    ) -> Result<(), Denied> {
        let parts = acquire_all_within(self, max_wait).await?;
        corrections.extend(self.corrections(&parts));
        Ok(())
    }

    /// Books each turn and waits for none, so that a dry run fills the queues as real waits would. After
    /// a refusal, the caller must refund the turns before it.
    pub fn reserve(
        &self,
        max_wait: Duration,
        corrections: &mut Vec<CorrectFn>,
    ) -> Result<(), Denied> {
        for (index, claim) in self.0.iter().enumerate() {
            let turn = Reservation::reserve(claim.handle, claim.cost, max_wait.into());
            let grant = turn.map_err(|denied| denied.at_index(index))?.into_grant().into_owned();
            corrections.push(Box::new(|correction| match correction {
                Correction::Settle(actual) => grant.settle(actual),
                Correction::Refund => grant.settle(0),
            }));
        }
        Ok(())
    }

    fn corrections(&self, parts: &[Part]) -> impl Iterator<Item = CorrectFn> {
        self.0.iter().enumerate().map(|(index, claim)| {
            let (grant, part) = (claim.grant(parts, index).into_owned(), parts[index]);
            let handle = claim.handle.to_owned();
            Box::new(move |correction| match correction {
                Correction::Settle(actual) => grant.settle(actual),
                // A bucket may have refilled during a wait, and a plain credit would then add to its burst.
                Correction::Refund => handle.borrow().undo(part.booking, part.generation),
            }) as CorrectFn
        })
    }
}
