//! What a full store does with a new key.
//!
//! It sweeps the next shards in turn, until it has seen a thousand keys or all of them. Those may just
//! have been swept for a rebuild, so if that makes no room it starts again where there is most to gain.
//! Fingerprints are random, so that sample has at least its share of idle keys, bar chance. If that makes
//! no room either, new keys are refused at once until a 64th of the sample has gone idle. The chance
//! that a 16th of the store is idle by then, and so that fewer than `max_keys` owe, is below 10^-9.
//!
//! All that is kept here is hints, so it is `Relaxed`. A race costs one more search.

use crossbeam_utils::CachePadded;

use super::eviction::Evictor;
use super::fingerprint::Fingerprint;
use super::visit::Shards;
use crate::denied::{Denied, Reason};
use crate::sync::{AtomicU64, Relaxed};
use crate::units::Nanos;

const SAMPLE: usize = 1024;
/// To look at every shard of a large store would be a stall.
const SHARDS_COMPARED: usize = 256;
/// Memory also comes back from keys that still owe, as their rows go idle. No time foretells that.
const BETWEEN_SEARCHES_FOR_BYTES: Nanos = Nanos(1_000_000_000);

#[derive(Default)]
pub(super) struct Admission {
    searched_at: AtomicU64,
    /// Where the next search begins.
    next: AtomicU64,
    /// When it is worth making.
    search_at: AtomicU64,
    /// The key that goes idle then. If it is used again, the time no longer holds.
    awaited: AtomicU64,
    /// Nor does it after this many credits and the like. Zero until the first search.
    patience: AtomicU64,
    churn: CachePadded<AtomicU64>,
    pub(super) turned_away: CachePadded<AtomicU64>,
}

impl Admission {
    /// Notes something that can make a key idle sooner than was expected.
    #[inline]
    pub(super) fn note_churn(&self) {
        let patience = self.patience.load(Relaxed);
        if patience > 0 && self.churn.load(Relaxed) < patience {
            self.churn.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn forget(&self) {
        self.search_at.store(0, Relaxed);
    }

    /// Makes room for a new key, and returns how many may be stored with it. A store that was forced
    /// far past its bound cannot be swept in one call, but takes a key in place of several.
    pub(super) fn make_room(&self, all: &Shards, evictor: &Evictor) -> Result<usize, Denied> {
        let (now, mut search_at) = (all.clock.read(), Nanos(self.search_at.load(Relaxed)));
        let since_search = now - Nanos(self.searched_at.load(Relaxed));
        if now >= search_at
            || (since_search >= BETWEEN_SEARCHES_FOR_BYTES && all.budget.is_short_of_bytes())
            || self.churn.load(Relaxed) >= self.patience.load(Relaxed)
            || self.is_put_off(all, evictor, search_at)
        {
            self.searched_at.store(now.0, Relaxed);
            let again = |idle_at| {
                self.search(all, evictor, self.most_to_gain(all, evictor, now).ok_or(idle_at)?)
            };
            match self.search(all, evictor, Fingerprint(self.next.load(Relaxed))).or_else(again) {
                Ok(most) => return Ok(most),
                Err(idle_at) => search_at = idle_at,
            }
        }
        let wait = (search_at < Nanos::MAX).then(|| (search_at - now).max(Nanos(1)).into());
        Err(Denied::new(Reason::TooManyKeys, wait))
    }

    fn is_put_off(&self, all: &Shards, evictor: &Evictor, search_at: Nanos) -> bool {
        let key = Fingerprint(self.awaited.load(Relaxed));
        let idle_at = all.idle_at(key).or_else(|| {
            evictor.visit(all, key, |visit| Some(visit.idle_at(key, visit.find(key).ok()?).0))
        });
        idle_at.is_some_and(|at| at > search_at)
    }

    fn search(&self, all: &Shards, evictor: &Evictor, start: Fingerprint) -> Result<usize, Nanos> {
        let budget = &all.budget;
        self.forget();
        self.churn.store(0, Relaxed);
        self.patience.store(u64::MAX, Relaxed);
        let (stored, excess, is_short) =
            (budget.stored(), budget.excess(), budget.is_short_of_bytes());
        let (mut owing, mut evicted, mut shrank) =
            (Vec::with_capacity(stored.min(4 * SAMPLE)), 0, false);
        let mut next = start;
        loop {
            next = evictor.visit(all, next, |visit| {
                let swept = visit.sweep(|at, key| owing.push((at, key)));
                evicted += swept.evicted;
                shrank |= is_short && swept.has_shrunk_any && budget.affords(budget.margin());
                shrank |= is_short && visit.tighten();
                visit.shard.span.end()
            });
            let is_plenty = evicted >= owing.len().max(SAMPLE / 8);
            if next == start || is_plenty || evicted + owing.len() >= SAMPLE {
                break;
            }
        }
        self.next.store(next.0, Relaxed);
        if is_short {
            evictor.collect(budget);
        }

        let seen = (evicted + owing.len()) as f64;
        let share = (excess + 1.0 / 64.0).min(0.5);
        self.patience.store(1 + (share * stored as f64) as u64, Relaxed);
        if !budget.is_full() {
            return Ok(budget.most_stored);
        } else if shrank || (evicted > 0 && evicted as f64 >= excess.min(0.5) * seen) {
            return Ok(stored.max(budget.most_stored));
        }
        let Some(last) = owing.len().checked_sub(1) else {
            // Own policies have taken all the memory; or else a racing call has just taken the room.
            return if is_short { Err(Nanos::MAX) } else { Ok(budget.most_stored) };
        };
        let awaited = ((share * seen) as usize).min(last);
        let (_, &mut (at, key), _) = owing.select_nth_unstable(awaited);
        self.awaited.store(key.0, Relaxed);
        self.search_at.store(at.0, Relaxed);
        Err(at)
    }

    /// Of the next shards, one with slack if memory is short, or else the one that was swept longest
    /// before `now`.
    fn most_to_gain(&self, all: &Shards, evictor: &Evictor, now: Nanos) -> Option<Fingerprint> {
        let (is_short, start) =
            (all.budget.is_short_of_bytes(), Fingerprint(self.next.load(Relaxed)));
        let (mut next, mut candidates) = (start, Vec::new());
        for _ in 0..SHARDS_COMPARED {
            next = evictor.visit(all, next, |visit| {
                let (has_slack, shard) = (is_short && visit.has_slack(), &visit.shard);
                if has_slack || (shard.keys > 0 && shard.swept_at < now) {
                    candidates.push((!has_slack, shard.swept_at, next));
                }
                shard.span.end()
            });
            if next == start {
                break;
            }
        }
        candidates.into_iter().min().map(|(.., shard)| shard)
    }
}
