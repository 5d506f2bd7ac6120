//! Moving a cell between the forms in which a store keeps it, with no change to what it owes.
//!
//! All of this is for a held cell, and takes and returns the value of its word.

use super::body::{Body, Halves};
use super::log::Log;
use super::packing::Packing;
use super::ring::Ring;
use super::rule::{Kind, Rule};
use super::tick::Tick;
use super::weighted_window::WeightedWindow;
use super::word::Word;
use crate::clock::Calendar;
use crate::sync::{AtomicU64, Relaxed};
use crate::units::Nanos;

/// A cell that needs no body.
#[derive(Clone, Copy)]
pub(crate) struct Packed {
    /// Below [`Packed::END`].
    pub(crate) word: u64,
    /// A bucket's [`Body::reserved`], or a log's amounts. A window has none.
    pub(crate) side: u64,
}

impl Packed {
    /// A store may use the words from here up for its own ends.
    pub(crate) const END: u64 = 0xF << 60;
    /// The most records that [`Rule::unpack`] needs.
    pub(crate) const RECORDS: usize = Log::LEAST_RECORDS;
}

/// A packed log is its latest turn, beside its cost and seed; or with this bit, beside its [`Halves`].
const COARSE_LOG: u64 = 1 << 62;

impl Kind {
    /// Operations run on a packed word as it is if it is below this. Any other must be unpacked.
    #[inline]
    pub(crate) fn packed_words(self) -> u64 {
        match self {
            Kind::TokenBucket | Kind::LeakyBucket => Packed::END,
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => Packing::COARSE,
            Kind::SlidingLog => 0,
        }
    }
}

impl Rule {
    #[inline]
    fn tick(&self, calendar: &Calendar, now: Nanos) -> Tick {
        match self.kind {
            Kind::FixedWindow => Tick::boundary(calendar.windows().number_at(now)),
            _ => self.grid.tick(now),
        }
    }

    /// Sets up a zeroed body as a cell that is new at `now`, and returns its word. A clock reading from
    /// before `now` then finds no allowance that an evicted cell of the same key had spent. Cells with
    /// different seeds do not take each other's receipts.
    pub(crate) fn start(&self, body: Body<'_>, calendar: &Calendar, now: Nanos, seed: u64) -> u64 {
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => self.bucket.flowed(now).0,
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => {
                Ring::start(body, self.tick(calendar, now), seed % Packing::INDICES, 0)
            }
            Kind::SlidingLog => {
                Log::new(0, body).clear(seed as u32);
                0
            }
        }
    }

    /// The word of a packed cell that is new at `now`, if a decision can run on it as it is.
    #[inline]
    pub(crate) fn start_packed(&self, calendar: &Calendar, now: Nanos, seed: u64) -> Option<u64> {
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => {
                Some(self.bucket.flowed(now).0).filter(|&word| word < Packed::END)
            }
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => {
                self.grid.packing.pack(self.tick(calendar, now), seed % Packing::INDICES, 0)
            }
            Kind::SlidingLog => None,
        }
    }

    /// The records with which a cell never has to be resized. A log has no such number, and gets none.
    pub(crate) fn most_records(&self) -> usize {
        match self.kind {
            Kind::SlidingWindow | Kind::FixedWindow => Ring::records_for(self.grid.closed_slots()),
            Kind::WeightedWindow => WeightedWindow::RECORDS,
            _ => 0,
        }
    }

    /// The records that a cell needs to take one booking after it was unpacked, or made coarse.
    pub(crate) fn least_records(&self) -> usize {
        match self.kind {
            Kind::SlidingLog => Log::LEAST_RECORDS,
            _ => self.most_records().min(Ring::records_for(1)),
        }
    }

    /// Runs `with` on a window's ring, and returns that and the word.
    fn with_ring<T>(
        &self,
        word: u64,
        body: Body<'_>,
        with: impl FnOnce(&mut Ring) -> T,
    ) -> (T, u64) {
        let atomic = AtomicU64::new(word);
        let mut ring = match self.kind {
            Kind::SlidingWindow | Kind::FixedWindow => {
                self.grid.ring(Word::locked(&atomic), body, 0)
            }
            Kind::WeightedWindow => WeightedWindow::ring(&self.grid, Word::locked(&atomic), body),
            _ => unreachable!("only a window has a ring"),
        };
        ring.finish_turnover();
        (with(&mut ring), atomic.load(Relaxed))
    }

    /// How many records a cell asks for when it answers [`Resize`](super::Retry::Resize).
    pub(crate) fn records_to_grow(&self, word: u64, body: Body<'_>) -> usize {
        match self.kind {
            Kind::SlidingLog => Log::new(word, body).records_to_grow(),
            _ => Ring::records_to_turn_over(word),
        }
    }

    /// How many of its records a cell has a use for.
    pub(crate) fn records_needed(&self, word: u64, body: Body<'_>) -> usize {
        match self.kind {
            Kind::SlidingLog => Log::new(word, body).records_needed(),
            Kind::SlidingWindow | Kind::FixedWindow => {
                Ring::records_to_turn_over(word).max(self.least_records()).min(body.records.len())
            }
            _ => self.most_records(),
        }
    }

    /// Whether a cell has enough records to spare that it is worth a move.
    pub(crate) fn is_oversized(&self, word: u64, body: Body<'_>) -> bool {
        match self.kind {
            Kind::SlidingLog => Log::new(word, body).is_oversized(),
            _ => self.records_needed(word, body) < body.records.len(),
        }
    }

    /// Copies a cell to a zeroed body with enough records.
    pub(crate) fn copy(&self, word: u64, from: Body<'_>, to: Body<'_>) -> u64 {
        let copy = |from: &AtomicU64, to: &AtomicU64| to.store(from.load(Relaxed), Relaxed);
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => copy(from.reserved, to.reserved),
            Kind::SlidingLog => return Log::new(word, from).copy_to(to),
            Kind::SlidingWindow | Kind::FixedWindow => {
                return self.with_ring(word, from, |ring| ring.copy_to(to)).1;
            }
            Kind::WeightedWindow => {
                let pairs = from.stamps.iter().zip(to.stamps);
                pairs.chain(from.records.iter().zip(to.records)).for_each(|(a, b)| copy(a, b));
            }
        }
        word
    }

    /// Cuts a sliding window or a log down to its [`Halves`].
    pub(crate) fn coarsen(&self, word: u64, body: Body<'_>) -> u64 {
        match self.kind {
            Kind::SlidingLog => {
                let log = Log::new(word, body);
                log.set_halves(self.grid.period, log.latest(), log.halves(self.grid.period))
            }
            _ => self.with_ring(word, body, |ring| ring.set_halves(ring.halves())).1,
        }
    }

    /// The same cell with no body, if it has so simple a state at `now`.
    pub(crate) fn pack(&self, word: u64, body: Body<'_>, now: Nanos) -> Option<Packed> {
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => {
                (word < Packed::END).then(|| Packed { word, side: body.reserved.load(Relaxed) })
            }
            Kind::WeightedWindow if WeightedWindow::reserved(body) > now => None,
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow
                if !Ring::is_still(word) =>
            {
                None
            }
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => {
                Some(Packed { word: self.with_ring(word, body, |ring| ring.pack()).0?, side: 0 })
            }
            Kind::SlidingLog => {
                let log = Log::new(word, body);
                let side = log.only_booking()? << 32 | u64::from(log.seed());
                Some(Packed { word: log.latest().0, side })
                    .filter(|packed| packed.word < COARSE_LOG)
            }
        }
    }

    /// A window's or a log's [`Halves`], with no body. Its receipts are void from then on.
    pub(crate) fn pack_coarsely(&self, word: u64, body: Body<'_>) -> Option<Packed> {
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => None,
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow
                if !Ring::is_still(word) =>
            {
                None
            }
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => {
                let pack =
                    |ring: &mut Ring| self.grid.packing.pack_coarsely(ring.latest, ring.halves());
                Some(Packed { word: self.with_ring(word, body, pack).0?, side: 0 })
            }
            Kind::SlidingLog => {
                let log = Log::new(word, body);
                let Halves { older, newer } = log.halves(self.grid.period);
                (log.latest().0 < COARSE_LOG).then(|| Packed {
                    word: COARSE_LOG | log.latest().0,
                    side: older << 32 | newer,
                })
            }
        }
    }

    /// Sets up a zeroed body with the [least records](Rule::least_records).
    pub(crate) fn unpack(&self, Packed { word, side }: Packed, body: Body<'_>) -> u64 {
        match self.kind {
            Kind::TokenBucket | Kind::LeakyBucket => {
                body.reserved.store(side, Relaxed);
                word
            }
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow
                if word < Packing::COARSE =>
            {
                let (tick, index, count) = self.grid.packing.unpack(word);
                Ring::start(body, tick, index, count)
            }
            Kind::SlidingWindow | Kind::FixedWindow | Kind::WeightedWindow => {
                let (tick, halves) = self.grid.packing.unpack_coarse(word);
                let word = Ring::start(body, tick, Ring::UNLIKELY_INDEX, 0);
                self.with_ring(word, body, |ring| ring.set_halves(halves)).1
            }
            Kind::SlidingLog => {
                let (high, low) = (side >> 32, u64::from(side as u32));
                let (halves, seed) = match word & COARSE_LOG {
                    0 => (Halves { older: 0, newer: high }, low as u32),
                    _ => (Halves { older: high, newer: low }, u32::MAX / 2),
                };
                let mut log = Log::new(0, body);
                log.clear(seed);
                log.set_halves(self.grid.period, Nanos(word & !COARSE_LOG), halves)
            }
        }
    }
}
