//! One key's word in a table, and what it may hold.
//!
//! Most keys are packed in it. For the rest it has the address of a [`Block`], which the entry owns,
//! and whose word is then the cell's commit point. A cell leaves its word by one CAS or swap that no
//! decision can undo, so a caller that has just read the word either lands before that, and is taken
//! along, or fails.
//!
//! Anyone may read an entry. It is written only under its shard's lock, apart from decisions.

use super::block::{Block, NewBlock};
use super::row::{Row, Rows};
use super::stored_policy::StoredPolicy;
use crate::algorithm::{Body, Cell, Kind, Packed, Retry, Rule, Word};
use crate::cell::{self, HELD};
use crate::clock::Calendar;
use crate::sync::reclaim::{Pin, Retired};
use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed, prefetch};

const MOVED: u64 = HELD - 1;
const EVICTED: u64 = HELD - 2;

#[derive(Clone, Copy)]
pub(super) enum Contents<'a> {
    Packed(u64),
    Block(Block<'a>),
    /// It was packed, and the holder of the lock has it.
    Held,
    /// It is in the table's successor, or in the account's.
    Moved,
    /// It owed nothing. The key gets the entry again when it comes back.
    Evicted,
}

/// The address that these bits stand for, if any.
#[inline]
fn address_in(bits: u64) -> Option<usize> {
    (Packed::END..EVICTED).contains(&bits).then(|| bits.wrapping_mul(Block::ALIGN as u64) as usize)
}

/// Frees the block of an entry whose table is being dropped.
pub(super) fn drop_contents(word: &mut AtomicU64) {
    if let Some(address) = address_in(word.load(Acquire)) {
        // SAFETY: the entry owns it, and its readers all borrowed the entry.
        unsafe { free_block(address) }
    }
}

/// # Safety
/// As for [`Block::free`]. An account owns the blocks of the rows that have not moved out of it.
unsafe fn free_block(address: usize) {
    // SAFETY: as the caller promises, and who reads a row's block has found it through the account.
    unsafe {
        for row in Rows::of(Block::at(address)).into_iter().flat_map(Rows::iter) {
            address_in(row.word().load(Acquire)).inspect(|&address| Block::free(address));
            row.drop_policy();
        }
        Block::free(address);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    word: &'a AtomicU64,
    /// See [`Packed::side`].
    pub(super) side: &'a AtomicU64,
    /// That of the table, or of the row.
    pub(super) rule: &'a Rule,
    /// If this is a row of an account.
    pub(super) policy: Option<&'a StoredPolicy>,
    pin: &'a Pin,
}

impl<'a> Entry<'a> {
    /// The pin is what keeps the entry's block from being freed.
    #[inline]
    pub(super) fn new(
        word: &'a AtomicU64,
        side: &'a AtomicU64,
        rule: &'a Rule,
        pin: &'a Pin,
    ) -> Self {
        Entry { word, side, rule, policy: None, pin }
    }

    /// The same entry, read by another rule.
    pub(super) fn under(self, rule: &'a Rule) -> Entry<'a> {
        Entry { rule, ..self }
    }

    /// Its block, if it is an account's.
    #[inline]
    pub(super) fn rows(self) -> Option<Rows<'a>> {
        match self.contents() {
            Contents::Block(block) => Rows::of(block),
            _ => None,
        }
    }

    /// One of its rows, which is an entry in its turn.
    #[inline]
    pub(super) fn row(self, row: Row<'a>) -> Entry<'a> {
        let policy = row.policy();
        Entry { policy: Some(policy), ..Entry::new(row.word(), row.side(), &policy.rule, self.pin) }
    }

    /// Its rows that are not evicted.
    pub(super) fn live_rows(self) -> impl Iterator<Item = Entry<'a>> {
        let rows = self.rows().into_iter().flat_map(Rows::iter);
        rows.map(move |row| self.row(row)).filter(|row| !row.is_evicted())
    }

    #[inline]
    fn decode(self, bits: u64) -> Contents<'a> {
        if bits < Packed::END {
            return Contents::Packed(bits);
        }
        match (address_in(bits), bits) {
            // SAFETY: the entry had it after the pin began, and only a `Garbage` frees what it gives up.
            (Some(address), _) => Contents::Block(unsafe { Block::at(address) }),
            (None, HELD) => Contents::Held,
            (None, MOVED) => Contents::Moved,
            (None, _) => Contents::Evicted,
        }
    }

    #[inline]
    pub(super) fn contents(self) -> Contents<'a> {
        // Acquire: a block, or the copy of a cell that has moved, is visible.
        self.decode(self.word.load(Acquire))
    }

    #[inline]
    pub(super) fn is_evicted(self) -> bool {
        self.word.load(Acquire) == EVICTED
    }

    /// Asks for its block, if it has one.
    #[inline]
    pub(super) fn prefetch(self) {
        address_in(self.word.load(Relaxed))
            .inspect(|&address| [0, 64].iter().for_each(|line| prefetch(address + line)));
    }

    #[inline]
    pub(super) fn has_moved(self) -> bool {
        self.word.load(Acquire) == MOVED
    }

    /// Runs `operation` on the cell with no lock, and on what `after_word` makes of its word's bits. That
    /// is called as soon as they are read. The kind is the rule's, as a constant if the caller has one.
    #[inline(always)]
    pub(super) fn attempt<A, T>(
        self,
        kind: Kind,
        calendar: &'a Calendar,
        mut after_word: impl FnMut(u64) -> Result<A, Retry>,
        operation: impl Fn(Cell<'a>, A) -> Result<T, Retry>,
    ) -> Result<T, Retry> {
        match self.contents() {
            Contents::Packed(seen) if seen < kind.packed_words() => {
                let argument = after_word(seen)?;
                let word = Word::shared(self.word, seen).below(Packed::END);
                operation(
                    Cell { kind, ..Cell::new(self.rule, calendar, word, Body::packed(self.side)) },
                    argument,
                )
            }
            Contents::Block(block) if !kind.always_locks() => {
                // Acquire: the ring that goes with this value is visible after it.
                let seen = block.word().load(Acquire);
                if seen == HELD {
                    return Err(Retry::NeedsLock);
                }
                let argument = after_word(seen)?;
                let word = Word::shared(block.word(), seen);
                operation(block.cell(kind, self.rule, calendar, word), argument)
            }
            Contents::Moved => Err(Retry::Raced),
            _ => Err(Retry::NeedsLock),
        }
    }

    /// Its block, if it has one and the cell is not held.
    #[inline]
    pub(super) fn quiet_block(self) -> Option<Block<'a>> {
        match self.contents() {
            // Relaxed: it is only a hint, except under the lock.
            Contents::Block(block) if block.word().load(Relaxed) != HELD => Some(block),
            _ => None,
        }
    }

    /// Holds the cell, and returns its block if it has one, and what its word was.
    pub(super) fn hold(self) -> (Option<Block<'a>>, u64) {
        let (block, word) = match self.contents() {
            Contents::Block(block) => (Some(block), block.word()),
            _ => (None, self.word),
        };
        // No decision reaches a log without the lock, so there is none to shut out.
        (block, if self.rule.kind.always_locks() { word.load(Relaxed) } else { cell::hold(word) })
    }

    /// Holds the cell, if its word is still `seen`.
    pub(super) fn hold_if(self, seen: u64) -> bool {
        let word = match self.contents() {
            Contents::Block(block) => block.word(),
            _ => self.word,
        };
        word.compare_exchange(seen, HELD, AcqRel, Acquire).is_ok()
    }

    /// Gives a held cell's entry new contents, and gives up the block that it had.
    #[inline]
    fn replace(self, bits: u64) -> Option<Retired> {
        let old = self.contents();
        cell::release(self.word, bits);
        // SAFETY: it was this entry's, and no one else writes an entry whose cell is held.
        if let Contents::Block(block) = old {
            Some(unsafe { block.retire(free_block, self.pin) })
        } else {
            None
        }
    }

    #[inline]
    pub(super) fn set_packed(self, word: u64) -> Option<Retired> {
        assert!(word < Packed::END);
        self.replace(word)
    }

    pub(super) fn set_block(self, block: NewBlock) -> Option<Retired> {
        self.replace(Packed::END | (block.into_address() / Block::ALIGN) as u64)
    }

    /// Holds an entry that was evicted, for a new cell.
    pub(super) fn revive(self) -> Entry<'a> {
        cell::release(self.word, HELD);
        self
    }

    pub(super) fn set_evicted(self) -> Option<Retired> {
        self.replace(EVICTED)
    }

    pub(super) fn set_moved(self) -> Option<Retired> {
        self.replace(MOVED)
    }

    /// Moves the contents to a new entry, which no one looks at until they are gone from this one. So
    /// decisions do not wait for a move: it is repeated if one has come in between.
    #[inline]
    pub(super) fn move_to(self, copy: Entry<'_>) {
        let mut seen = self.word.load(Acquire);
        cell::release(copy.word, seen);
        // AcqRel: who finds the cell gone also finds its copy.
        while let Err(newer) = self.word.compare_exchange(seen, MOVED, AcqRel, Acquire) {
            seen = newer;
            cell::release(copy.word, seen);
        }
        // Relaxed: a reservation raises it before the CAS that the move has seen, and a log's is locked.
        match self.side.load(Relaxed) {
            0 => {}
            side => _ = copy.side.fetch_max(side, Relaxed),
        }
    }

    pub(super) fn has_own_rule(self) -> bool {
        matches!(self.contents(), Contents::Block(block) if block.own(self.rule.kind).is_some())
    }
}
