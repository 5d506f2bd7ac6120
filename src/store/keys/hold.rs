//! Holding a key's cell, and putting it back in the smallest form that fits.
//!
//! A packed cell is unpacked on the stack. Whatever is done to it there, it goes back packed if it can,
//! and otherwise to a block of the size that it needs. So this is the one place where a key's state
//! grows, shrinks or changes its rule. A block that is left keeps its held word for good.

use std::cell::OnceCell;

use super::block::{Block, NewBlock};
use super::entry::Entry;
use super::fingerprint::Fingerprint;
use super::shard::Shard;
use super::stored_policy::StoredPolicy;
use super::table::Table;
use super::visit::{Shards, Visit};
use crate::algorithm::{Body, Packed, Rule};
use crate::cell::{self, HELD, Home, Locked, SlowState};
use crate::clock::Calendar;
use crate::sync::{AtomicU64, Relaxed};

/// Where a cell is before it is held.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Stored(Entry<'a>),
    New,
}

/// Where a held cell goes, and under which rule of its own.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub(super) entry: Entry<'a>,
    /// `None` keeps the one that it has.
    pub(super) own: Option<Option<&'a Rule>>,
}

struct KeyHome<'a> {
    body: Body<'a>,
    resized: OnceCell<NewBlock>,
    own: Option<&'a Rule>,
    /// With this many records or fewer, making the cell coarse would gain nothing.
    least: usize,
    /// Memory that it must leave for others.
    reserved: usize,
    calendar: &'a Calendar,
    is_row: bool,
    all: &'a Shards,
}

impl Home for KeyHome<'_> {
    #[inline]
    fn body(&self) -> Body<'_> {
        self.resized.get().map_or(self.body, |block| block.borrow().body())
    }

    fn calendar(&self) -> &Calendar {
        self.calendar
    }

    fn has_one_rule(&self) -> bool {
        !self.is_row
    }

    fn resize(&self, records: usize) -> Option<Body<'_>> {
        let grows = records > self.body.records.len().max(self.least);
        if grows && !self.all.budget.affords(Block::bytes_for(records, self.own.is_some())) {
            return None;
        }
        Some(self.resized.get_or_init(|| NewBlock::new(records, self.own)).borrow().body())
    }
}

impl Visit<'_> {
    /// Runs `with` on the cell of a key that is stored.
    pub(super) fn hold(
        &mut self,
        key: Fingerprint,
        entry: Entry<'_>,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) {
        self.hold_between(key, Origin::Stored(entry), Destination { entry, own: None }, with);
    }

    /// Runs `with` on a cell on its way from one place to another, under the rule that it has there.
    pub(super) fn hold_between(
        &mut self,
        key: Fingerprint,
        origin: Origin<'_>,
        Destination { entry, own }: Destination<'_>,
        with: &mut dyn FnMut(&mut Locked<'_>),
    ) {
        let (all, kind, common) = (self.all, entry.rule.kind, entry.rule);
        let calendar = all.calendar_of(entry);
        let key = (key, entry.policy.map_or_default(StoredPolicy::kind));
        let scratch: [AtomicU64; Body::STAMPS + Packed::RECORDS] = Default::default();
        let scratch = Body::of(&scratch[..Body::STAMPS + common.least_records()]);
        let (from, (block, bits)) = match origin {
            Origin::Stored(from) => (from, from.hold()),
            Origin::New => (entry, (None, 0)),
        };
        // If only holders of this lock could reach the cell, its state is not ahead of the shard's time.
        let was_locked = kind.always_locks() || bits == HELD;
        let reading = if was_locked { all.clock.read() } else { all.clock.read_in_order() };
        let now = self.advance_to(reading);

        let old_own = block.and_then(|block| block.own_rule(from.rule));
        let own = own.unwrap_or(old_own.as_ref());
        let rule = own.unwrap_or(entry.rule);
        let side = from.side.load(Relaxed);
        let (old_rule, word) = match (origin, block) {
            (Origin::New, _) => (
                rule,
                rule.start(scratch, calendar, now, all.policies.generations.current().seed()),
            ),
            (_, Some(_)) => (old_own.as_ref().unwrap_or(from.rule), bits),
            (_, None) => (from.rule, common.unpack(Packed { word: bits, side }, scratch)),
        };
        let body = block.map_or(scratch, Block::body);
        let least = common.least_records();
        let home = KeyHome {
            body,
            resized: OnceCell::new(),
            own,
            least,
            reserved: 0,
            calendar,
            is_row: entry.policy.is_some(),
            all,
        };

        let mut passing = None;
        let state = match word {
            HELD => self.shard.slow.get_mut(&key).expect("a cell that stays held has a slow state"),
            word => passing.insert(SlowState::new(word)),
        };
        let keeps_its_rule = old_own.is_some() == own.is_some() && std::ptr::eq(old_rule, rule);
        match entry.policy {
            _ if keeps_its_rule || old_rule == rule => {}
            None => state.change_rule(old_rule, rule, &home, now, &mut self.leftovers.wakes),
            // A row's waiters have plans of their own. If woken, they would take turns to change it back.
            Some(_) => state.carry(old_rule, rule, body, now),
        }
        state.enter(rule, (&home, body), now, &mut self.leftovers.wakes, with);

        let (word, is_quiet) = (state.word(), state.is_quiet());
        let was_reset = kind.is_bucket() && home.body().reserved.load(Relaxed) < side;
        if was_reset && !self.table.is_none_or(Table::shares_sides) {
            from.side.store(0, Relaxed);
        }
        let stays = block.filter(|_| keeps_its_rule && home.resized.get().is_none());
        let word = self.put_back(entry, home, stays, word, is_quiet);
        match (passing, is_quiet) {
            (Some(_), true) => {}
            (Some(mut state), false) => {
                state.set_word(word);
                self.shard.slow.insert(key, Box::new(state));
                all.budget.add_bytes(Shard::SLOW_STATE_BYTES);
            }
            (None, true) => {
                self.shard.slow.remove(&key);
                all.budget.free_bytes(Shard::SLOW_STATE_BYTES);
            }
            (None, false) => self.shard.slow.get_mut(&key).expect("it had one").set_word(word),
        }
    }

    /// Moves a cell to an entry with another rule.
    #[cold]
    pub(super) fn convert(&mut self, key: Fingerprint, from: Entry<'_>, to: Entry<'_>) {
        let destination = Destination { entry: to, own: None };
        self.hold_between(key, Origin::Stored(from), destination, &mut |_| ());
        self.retire(from.set_moved());
    }

    /// Stores a cell that was made elsewhere in a new row: coarsely, if less than `reserved` would be left.
    pub(super) fn put_new(&mut self, entry: Entry<'_>, word: u64, body: Body<'_>, reserved: usize) {
        let (all, least) = (self.all, body.records.len());
        let calendar = all.calendar_of(entry);
        let home = KeyHome {
            body,
            resized: OnceCell::new(),
            own: None,
            least,
            reserved,
            calendar,
            is_row: true,
            all,
        };
        self.put_back(entry, home, None, word, true);
    }

    /// Stores a held cell in `entry`, and releases it if it is quiet. It may stay in the block that it
    /// had. Returns its word, which a move may change.
    fn put_back(
        &mut self,
        entry: Entry<'_>,
        home: KeyHome<'_>,
        stays: Option<Block<'_>>,
        word: u64,
        is_quiet: bool,
    ) -> u64 {
        let (common, body, budget) = (entry.rule, home.body(), &home.all.budget);
        if is_quiet && home.own.is_none() {
            let bytes = Block::bytes_for(home.least, false).saturating_add(home.reserved);
            let has_no_room = || !self.may_allocate || !budget.affords(bytes);
            let packed = common.pack(word, body, self.shard.now).or_else(|| {
                (stays.is_none() && body.records.len() <= home.least && has_no_room())
                    .then(|| common.pack_coarsely(word, body))?
            });
            if let Some(Packed { word, side }) = packed {
                if common.kind.always_locks() {
                    entry.side.store(side, Relaxed);
                } else if side > 0 {
                    entry.side.fetch_max(side, Relaxed);
                }
                self.retire(entry.set_packed(word));
                return word;
            }
        }
        let released = |word| if is_quiet { word } else { HELD };
        if let Some(block) =
            stays.filter(|_| !(self.may_allocate && common.is_oversized(word, body)))
        {
            cell::release(block.word(), released(word));
            return word;
        }
        let copy = home.resized.get().is_none().then(|| {
            let block = NewBlock::new(common.records_needed(word, body), home.own);
            (common.copy(word, body, block.borrow().body()), block)
        });
        let (word, block) =
            copy.or_else(|| Some((word, home.resized.into_inner()?))).expect("one of them");
        budget.add_bytes(block.borrow().bytes());
        cell::release(block.borrow().word(), released(word));
        self.retire(entry.set_block(block));
        word
    }
}
