//! A cell on the heap, for a key that does not fit in its entry.
//!
//! It is one allocation of atomic words, so that an entry needs only its address:
//!
//! ```text
//! header | word | stamps | records | the key's own rule, if it has one
//! ```

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

use crate::algorithm::{Body, Bucket, Cell, Kind, Rule, Word};
use crate::cell::HELD;
use crate::clock::Calendar;
use crate::sync::reclaim::{Pin, Retired};
use crate::sync::{AtomicU64, Relaxed};

/// The header and the word.
const HEAD: usize = 2;
/// The header is the length in words, above these two bits.
const HAS_OWN_RULE: u64 = 1;
const HAS_ROWS: u64 = 2;

/// A block that no entry points to yet.
pub(super) struct NewBlock(NonNull<AtomicU64>);

fn layout(words: usize) -> Layout {
    let array = Layout::array::<AtomicU64>(words).and_then(|array| array.align_to(Block::ALIGN));
    array.expect("a cell is smaller than the address space")
}

fn words(records: usize, has_own_rule: bool) -> usize {
    HEAD + Body::STAMPS + records + usize::from(has_own_rule) * Rule::WORDS
}

impl NewBlock {
    /// A block with a held word and a zeroed body.
    pub(super) fn new(records: usize, own: Option<&Rule>) -> NewBlock {
        NewBlock::with_flags(records, own, 0)
    }

    /// The same, for an account.
    pub(super) fn of_rows(records: usize) -> NewBlock {
        NewBlock::with_flags(records, None, HAS_ROWS)
    }

    fn with_flags(records: usize, own: Option<&Rule>, flags: u64) -> NewBlock {
        let length = words(records, own.is_some());
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout(length)) }.cast::<AtomicU64>())
            .unwrap_or_else(|| alloc::handle_alloc_error(layout(length)));
        let head = [(length as u64) << 2 | flags | u64::from(own.is_some()), HELD];
        let body = std::iter::repeat_n(0, Body::STAMPS + records);
        let all =
            head.into_iter().chain(body).chain(own.into_iter().flat_map(|rule| rule.to_words()));
        // SAFETY: there are `length` of them.
        all.enumerate()
            .for_each(|(at, value)| unsafe { start.add(at).write(AtomicU64::new(value)) });
        NewBlock(start)
    }

    pub(super) fn borrow(&self) -> Block<'_> {
        // SAFETY: `self` owns it.
        unsafe { Block::at(self.0.as_ptr().expose_provenance()) }
    }

    pub(super) fn into_address(self) -> usize {
        std::mem::ManuallyDrop::new(self).0.as_ptr().expose_provenance()
    }
}

impl Drop for NewBlock {
    fn drop(&mut self) {
        // SAFETY: `self` owns it.
        unsafe { Block::free(self.0.as_ptr().expose_provenance()) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    words: &'a [AtomicU64],
    /// How many of them are its own rule.
    own: usize,
}

impl<'a> Block<'a> {
    pub(super) const ALIGN: usize = 16;

    pub(super) fn bytes_for(records: usize, has_own_rule: bool) -> usize {
        words(records, has_own_rule) * size_of::<u64>()
    }

    /// # Safety
    /// The address is from a [`NewBlock`], which is not freed during `'a`.
    #[inline]
    pub(super) unsafe fn at(address: usize) -> Block<'a> {
        let start = ptr::with_exposed_provenance::<AtomicU64>(address);
        // SAFETY: as the caller promises, and the header has the length of the allocation.
        unsafe {
            // Relaxed: the header and the rule never change, and were published with the address.
            let header = (*start).load(Relaxed);
            let own = (header & HAS_OWN_RULE) as usize * Rule::WORDS;
            Block { words: std::slice::from_raw_parts(start, (header >> 2) as usize), own }
        }
    }

    /// # Safety
    /// The address is from a [`NewBlock`], which no one uses any more.
    pub(super) unsafe fn free(address: usize) {
        let start = ptr::with_exposed_provenance_mut::<AtomicU64>(address);
        // SAFETY: as the caller promises, and this is the layout that it was made with.
        unsafe {
            let length = Block::at(address).words.len();
            ptr::drop_in_place(ptr::slice_from_raw_parts_mut(start, length));
            alloc::dealloc(start.cast(), layout(length));
        }
    }

    /// # Safety
    /// The caller has just taken it out of the one entry that had it, and `free` is sound for its address.
    pub(super) unsafe fn retire(self, free: unsafe fn(usize), pin: &Pin) -> Retired {
        // SAFETY: so only the pins that live now can have found it.
        unsafe { Retired::new(self.words.as_ptr().addr(), free, self.bytes(), pin) }
    }

    #[inline]
    pub(super) fn has_rows(self) -> bool {
        self.words[0].load(Relaxed) & HAS_ROWS != 0
    }

    pub(super) fn bytes(self) -> usize {
        self.words.len() * size_of::<u64>()
    }

    #[inline]
    pub(super) fn word(self) -> &'a AtomicU64 {
        &self.words[1]
    }

    #[inline]
    pub(super) fn body(self) -> Body<'a> {
        let (words, own) = (self.words, self.own);
        Body::of(&words[HEAD..words.len() - own])
    }

    /// The limit and the bucket of the key's own rule.
    #[inline]
    pub(super) fn own(self, kind: Kind) -> Option<(u64, Bucket)> {
        let (words, own) = (self.words, self.own);
        let word = |index: usize| words[words.len() - own + index].load(Relaxed);
        (own > 0).then(|| Rule::from_words(kind, word))
    }

    /// Its cell, under the key's own rule or else the `common` one.
    #[inline]
    pub(super) fn cell(
        self,
        kind: Kind,
        common: &'a Rule,
        calendar: &'a Calendar,
        word: Word<'a>,
    ) -> Cell<'a> {
        let (limit, bucket) = self.own(kind).unwrap_or((common.limit, common.bucket));
        Cell { kind, limit, bucket, ..Cell::new(common, calendar, word, self.body()) }
    }

    pub(super) fn own_rule(self, common: &Rule) -> Option<Rule> {
        self.own(common.kind).map(|(limit, bucket)| Rule { limit, bucket, ..*common })
    }
}
