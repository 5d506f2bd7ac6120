//! The keys that this process has in use. Callers of one key must get the same state, to share its
//! leases and its queue.
//!
//! Redis has every count, so forgetting a key that nobody holds costs only a round trip or a lease.
//! That is what lets the table be bounded without ever refusing a key.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;

use super::limiter::RedisLimiter;
use super::state::{KeyState, SharedState};
use crate::store::{Fingerprint, Secret};
use crate::sync::{Mutex, lock};

/// Many, so that one eviction has little to do.
const SHARDS: usize = 64;
const MOST_IN_SHARD: usize = 2_048;
const FEWEST_TO_EVICT: usize = 16;
const MOST_RECENT: usize = 2_048;
/// After a flood, new keys may be too few to fill a shard again. This gives its memory back.
const EVICT_AFTER: Duration = Duration::from_secs(1);

type Unhashed = BuildHasherDefault<PassThrough>;

pub(super) struct ActiveKeys {
    secret: Secret,
    /// The keys that each thread has used lately, which it finds without writing to shared memory.
    recent: ThreadLocal<RefCell<HashMap<Fingerprint, RedisLimiter, Unhashed>>>,
    shards: [Mutex<StateShard>; SHARDS],
}

struct StateShard {
    states: HashMap<Fingerprint, Arc<SharedState>, Unhashed>,
    evict_at: usize,
    last_eviction: Instant,
}

/// What is lost if a key is forgotten, the least first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Loss {
    Nothing,
    /// The measure of its demand, by which a first lease is sized.
    Demand,
    /// A refusal or a lease.
    Answer,
    /// Someone holds it, so it must stay.
    Sharing,
}

impl ActiveKeys {
    pub fn new() -> ActiveKeys {
        let shard = |_| {
            let (states, last_eviction) = (HashMap::default(), Instant::now());
            Mutex::new(StateShard { states, evict_at: FEWEST_TO_EVICT, last_eviction })
        };
        let shards = std::array::from_fn(shard);
        ActiveKeys { secret: Secret::new(), recent: ThreadLocal::new(), shards }
    }

    /// Lends a key's limiter, if this thread has used it lately.
    #[inline]
    pub fn with_recent<T>(
        &self,
        key: &impl Hash,
        look: impl FnOnce(&RedisLimiter) -> T,
    ) -> Option<T> {
        self.recent.get()?.borrow().get(&self.secret.fingerprint(key)).map(look)
    }

    pub fn get_or_insert(
        &self,
        key: &impl Hash,
        make: impl FnOnce() -> Arc<SharedState>,
    ) -> RedisLimiter {
        let key = self.secret.fingerprint(key);
        // From the middle bits, since the maps use those at both ends.
        let shard = &self.shards[(Unhashed::new().hash_one(key) >> 32) as usize % SHARDS];
        let limiter = RedisLimiter(KeyState::new(lock(shard).get_or_insert(key, make)));
        let mut recent = self.recent.get_or_default().borrow_mut();
        if recent.len() >= MOST_RECENT {
            recent.clear();
        }
        recent.insert(key, limiter.clone());
        limiter
    }
}

impl StateShard {
    fn get_or_insert(
        &mut self,
        key: Fingerprint,
        make: impl FnOnce() -> Arc<SharedState>,
    ) -> Arc<SharedState> {
        if let Some(state) = self.states.get(&key) {
            return state.clone();
        }
        if self.states.len() >= self.evict_at || self.last_eviction.elapsed() > EVICT_AFTER {
            self.evict();
        }
        self.states.entry(key).or_insert_with(make).clone()
    }

    /// It leaves room for a share of the keys that stay, so the cost for each new key is constant.
    fn evict(&mut self) {
        for bearable in [Loss::Nothing, Loss::Demand, Loss::Answer] {
            self.states.retain(|_, state| Loss::of(state) > bearable);
            if self.states.len() <= MOST_IN_SHARD / 4 * 3 {
                break;
            }
        }
        let kept = self.states.len();
        self.evict_at = (2 * kept).clamp(FEWEST_TO_EVICT, MOST_IN_SHARD).max(kept + kept / 4);
        self.states.shrink_to(self.evict_at);
        self.last_eviction = Instant::now();
    }
}

impl Loss {
    fn of(state: &Arc<SharedState>) -> Loss {
        if Arc::strong_count(state) > 1 {
            return Loss::Sharing;
        }
        let cache = state.cache.read();
        match &state.remote.settings.tier {
            Some(tier) if cache.is_fresh(tier) && cache.has_answer() => Loss::Answer,
            Some(tier) if cache.is_fresh(tier) => Loss::Demand,
            _ => Loss::Nothing,
        }
    }
}

/// A fingerprint is a keyed hash already.
#[derive(Default)]
struct PassThrough(u64);

impl Hasher for PassThrough {
    fn write(&mut self, _: &[u8]) {
        unreachable!("a fingerprint is one `u64`");
    }

    #[inline]
    fn write_u64(&mut self, fingerprint: u64) {
        self.0 = fingerprint;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Denied;
    use crate::redis::script::{Reply, TakeArgs};
    use crate::redis::settings::{CallOptions, LimitSettings};
    use crate::redis::transport::{Endpoint, Transport};
    use crate::units::Nanos;

    #[test]
    fn a_flood_of_refused_keys_is_bounded_and_spares_those_that_are_held() {
        let server = Endpoint::server("redis://127.0.0.1:1/".parse().unwrap());
        let options = CallOptions::new(Transport::new(server), "api".into());
        let options = Arc::new(CallOptions { hold: Some(Duration::MAX), ..options });
        let settings =
            Arc::new(LimitSettings::of_limiter(options, "1/s".parse().unwrap()).unwrap());
        let (tier, args) = (settings.tier.as_ref().unwrap(), TakeArgs::exactly(1, Duration::ZERO));
        let (statuses, charge_id) = Default::default();
        let refusal = Reply { turn: Err(Denied::too_costly()), cost: 0, statuses, charge_id };

        let keys = ActiveKeys::new();
        let shard = &mut *lock(&keys.shards[0]);
        let get = |shard: &mut StateShard, key: usize| {
            let make = || SharedState::new(settings.clone(), None);
            shard.get_or_insert(keys.secret.fingerprint(&key), make)
        };
        let (held, mut most) = (get(shard, 0), 0);
        for key in 1..4 * MOST_IN_SHARD {
            let state = get(shard, key);
            state.cache.edit(|cache| cache.record_reply(tier, Nanos::ZERO, args, 1, &refusal));
            most = most.max(shard.states.len());
        }
        assert!((MOST_IN_SHARD / 2..=MOST_IN_SHARD).contains(&most), "{most}");
        assert!(Arc::ptr_eq(&held, &get(shard, 0)));
    }
}
