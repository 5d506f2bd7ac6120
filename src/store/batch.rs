//! Deciding many keys at once.
//!
//! A keyed decision spends its time reading the clock, and in a large table waiting for memory. A batch
//! shares one reading, and asks for all its keys' lines before it needs the first.

use super::cells::{CellId, CellStore};
use super::keys::Fingerprint;
use crate::algorithm::{Request, Retry};
use crate::denied::Denied;

/// How many calls share a reading.
const BATCH: usize = 64;

impl CellStore {
    /// No lock or pin is held while `calls` or `answer` runs, so they may use this store.
    #[inline]
    pub(crate) fn decide_each(
        &self,
        calls: impl Iterator<Item = (Fingerprint, u64)>,
        mut answer: impl FnMut(Result<(), Denied>),
    ) {
        let (mut calls, mut batch) = (calls, [(Fingerprint::NONE, 0); BATCH]);
        loop {
            let count = batch.iter_mut().zip(&mut calls).map(|(slot, call)| *slot = call).count();
            self.decide_batch(&batch[..count], &mut answer);
            if count < BATCH {
                return;
            }
        }
    }

    fn decide_batch(
        &self,
        batch: &[(Fingerprint, u64)],
        answer: &mut impl FnMut(Result<(), Denied>),
    ) {
        self.keys().prefetch(batch);
        self.variant.call(
            batch,
            answer,
            #[inline(always)]
            |variant, batch: &[(Fingerprint, u64)], answer| {
                assert!(variant.is_keyed());
                let keys = self.keys();
                let mut now = keys.clock().read();
                for &(key, cost) in batch {
                    let attempt = keys.attempt(
                        variant.kind(),
                        key,
                        |_| now,
                        #[inline(always)]
                        |cell, now| cell.decide(now, Request::exactly(cost)),
                    );
                    answer(match attempt {
                        Ok(Ok(_)) => Ok(()),
                        Ok(Err(denied)) if !denied.is_marginal() => Err(denied),
                        unsettled => {
                            let (id, retry) = (CellId { key, policy: None }, unsettled.err());
                            let turn = self.decide_again(
                                id,
                                Request::exactly(cost),
                                retry.unwrap_or(Retry::RecheckClock),
                            );
                            // That has booked by a later reading, which the key's next call must not be behind.
                            now = keys.clock().read();
                            turn.map(drop)
                        }
                    });
                }
            },
        );
    }
}
