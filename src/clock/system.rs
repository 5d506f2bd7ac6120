//! The one system clock of a process: the operating system's, and the counter that follows it.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use super::counter::{CounterClock, Hardware};
use super::cpu;
use super::wall::Wall;
use crate::sync::{Versioned, global};
use crate::units::Nanos;

/// On `wasm32-unknown-unknown`, to read the time is to trap.
pub(super) const EXISTS: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

const DAY: u64 = 86_400 * 1_000_000_000;

pub(super) static WALL: Wall = Wall::new();
global! { static COUNTER: CounterClock = CounterClock { anchor: Versioned::zeroed() }; }

fn date() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into()
}

#[inline]
fn monotonic() -> Nanos {
    /// The first use, and how long after midnight UTC that was.
    static START: LazyLock<(Instant, Nanos)> = LazyLock::new(|| {
        // Time lost between the two readings would put the zero off midnight, so take the closest pair.
        let pair = || {
            let (before, date, after) = (Instant::now(), date(), Instant::now());
            (after - before, date, after)
        };
        let (_, date, instant) = pair().min(pair()).min(pair());
        let start = (instant, Nanos(date.0 % DAY));
        WALL.watch(start.1, || (date, start.1));
        start
    });
    let (instant, since_midnight) = *START;
    since_midnight + instant.elapsed().into()
}

pub(super) fn read_os() -> Nanos {
    let now = monotonic();
    WALL.watch(now, || (date(), monotonic()));
    now
}

struct Machine;

impl Hardware for Machine {
    fn count(&self) -> u64 {
        cpu::finish_loads();
        cpu::count()
    }

    fn nanos(&self) -> u64 {
        read_os().0
    }
}

/// Says whether there is a counter to read. The first call measures it.
pub(super) fn start_counter() -> bool {
    static STARTED: LazyLock<bool> = LazyLock::new(|| {
        EXISTS && cpu::slope().map(|slope| COUNTER.start(&Machine, slope)).is_some()
    });
    *STARTED
}

/// The time by the counter, unless [`read_past_counter`] must say.
#[inline(always)]
pub(super) fn read_counter() -> Option<Nanos> {
    COUNTER.at(cpu::count()).map(Nanos)
}

pub(super) fn read_past_counter() -> Nanos {
    Nanos(COUNTER.ask_os(&Machine))
}
