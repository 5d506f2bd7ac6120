//! The block of a key that has several cells: an *account*, with a *row* for each kind of policy.
//!
//! ```text
//! stamps   when the key's pause ends
//! records  in threes: the address of a stored policy, and a word and a side as an entry has them
//! ```
//!
//! A row's policy never changes, and no row is added. For either, the rows move to a new block.

use std::ptr;
use std::sync::Arc;

use super::block::{Block, NewBlock};
use super::stored_policy::StoredPolicy;
use crate::cell::HELD;
use crate::policy::PolicyKind;
use crate::sync::{AtomicU64, Relaxed};
use crate::units::Nanos;

const WORDS: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Rows<'a>(Block<'a>);

impl<'a> Rows<'a> {
    /// A block whose rows are held. It owns a count of each policy.
    pub(super) fn new_block(policies: Vec<Arc<StoredPolicy>>) -> NewBlock {
        let block = NewBlock::of_rows(policies.len() * WORDS);
        for (row, policy) in Rows(block.borrow()).iter().zip(policies) {
            // Relaxed: they are published with the block.
            row.0[0].store(Arc::into_raw(policy).expose_provenance() as u64, Relaxed);
            row.word().store(HELD, Relaxed);
        }
        block
    }

    pub(super) fn bytes_for(rows: usize) -> usize {
        Block::bytes_for(rows * WORDS, false)
    }

    #[inline]
    pub(super) fn of(block: Block<'a>) -> Option<Rows<'a>> {
        block.has_rows().then_some(Rows(block))
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = Row<'a>> {
        self.0.body().records.as_chunks().0.iter().map(Row)
    }

    #[inline]
    pub(super) fn find(self, kind: PolicyKind) -> Option<Row<'a>> {
        self.iter().find(|row| row.policy().kind() == kind)
    }

    /// Each row has this pause too. Only under the lock, so `Relaxed` will do.
    pub(super) fn paused_until(self) -> Nanos {
        Nanos(self.0.body().stamps[0].load(Relaxed))
    }

    pub(super) fn set_paused_until(self, until: Nanos) {
        self.0.body().stamps[0].store(until.0, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a>(&'a [AtomicU64; WORDS]);

impl<'a> Row<'a> {
    #[inline]
    fn address(self) -> *const StoredPolicy {
        ptr::with_exposed_provenance(self.0[0].load(Relaxed) as usize)
    }

    #[inline]
    pub(super) fn policy(self) -> &'a StoredPolicy {
        // SAFETY: the block has a count of it until it is freed.
        unsafe { &*self.address() }
    }

    pub(super) fn shared_policy(self) -> Arc<StoredPolicy> {
        // SAFETY: it is from `Arc::into_raw`, and lives, as above.
        unsafe {
            Arc::increment_strong_count(self.address());
            Arc::from_raw(self.address())
        }
    }

    /// # Safety
    /// Once for each row, when no one uses its block any more.
    pub(super) unsafe fn drop_policy(self) {
        // SAFETY: this is the block's own count.
        unsafe { Arc::decrement_strong_count(self.address()) }
    }

    #[inline]
    pub(super) fn word(self) -> &'a AtomicU64 {
        &self.0[1]
    }

    #[inline]
    pub(super) fn side(self) -> &'a AtomicU64 {
        &self.0[2]
    }
}
