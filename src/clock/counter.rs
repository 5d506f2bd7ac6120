//! Following the operating system's clock with the CPU's counter.
//!
//! An *anchor* pairs a reading of each, and for the next 10 ms the counter fills in from there. One
//! unsigned comparison finds an anchor that is old, and a counter that has gone back or jumped ahead.
//! That call reads the OS's clock instead, and takes the next anchor. So no error adds up, and a counter
//! that misbehaves in any way puts the clock at most 10 ms ahead.
//!
//! The slope is measured from one anchor to the next, and used only if it agrees with the one before.
//! Until it does, the OS's clock answers.

use crate::sync::Versioned;
use crate::units::saturate;

/// How long an anchor serves, in nanoseconds. NTP may slew the OS's clock by 8%, which in this time is
/// still under a millisecond.
const SPAN: u64 = 10_000_000;
/// How long a slope is measured while there is none to trust.
const MEASURING: u64 = 1_000_000;
/// A pair of readings that took longer than this was interrupted.
const LONGEST_PAIRING: u64 = 10_000;
const SLOPE_BITS: u32 = 32;

/// The two sources of time, which tests replace.
pub trait Hardware {
    /// The CPU's counter.
    fn count(&self) -> u64;
    /// The OS's monotonic clock, in nanoseconds.
    fn nanos(&self) -> u64;
}

#[derive(Clone, Copy)]
struct Anchor {
    count: u64,
    nanos: u64,
    /// Nanoseconds for each count, in fixed point.
    slope: u64,
    /// For how many counts it serves. Zero if the slope is in doubt.
    counts: u64,
}

impl Anchor {
    #[inline]
    fn of([count, nanos, slope, counts]: [u64; 4]) -> Anchor {
        Anchor { count, nanos, slope, counts }
    }

    #[inline]
    fn after(self, counts: u64) -> u64 {
        self.nanos.wrapping_add(counts.wrapping_mul(self.slope) >> SLOPE_BITS)
    }

    /// It gives no reading after this.
    fn end(self) -> u64 {
        self.after(self.counts)
    }

    fn is_over(self, nanos: u64) -> bool {
        nanos >= self.end().max(self.nanos + MEASURING)
    }

    fn next(self, count: u64, nanos: u64) -> [u64; 4] {
        let counts = count.wrapping_sub(self.count).max(1);
        let slope = saturate((u128::from(nanos - self.nanos) << SLOPE_BITS) / u128::from(counts));
        let agrees = slope.abs_diff(self.slope) < slope / 64;
        [count, nanos, slope, if agrees { (SPAN << SLOPE_BITS) / slope } else { 0 }]
    }
}

/// The OS's monotonic clock, at the cost of reading the CPU's counter.
#[repr(align(128))] // Every decision reads it, so nothing that is written often may share its lines.
pub struct CounterClock {
    pub(super) anchor: Versioned<4>,
}

impl CounterClock {
    /// Takes the first anchor. `nanos_in_2_to_the_32` counts is the slope, as far as it is known.
    pub fn start(&self, hardware: &impl Hardware, nanos_in_2_to_the_32: u64) {
        let (before, count, nanos) = (hardware.nanos(), hardware.count(), hardware.nanos());
        let counts = (SPAN << SLOPE_BITS).checked_div(nanos_in_2_to_the_32);
        let counts = counts.filter(|_| nanos - before < LONGEST_PAIRING).unwrap_or(0);
        self.anchor.try_update(|_| [count, nanos, nanos_in_2_to_the_32, counts]);
    }

    /// The time at `count`, if the anchor covers it.
    #[inline(always)]
    pub fn at(&self, count: u64) -> Option<u64> {
        let anchor = Anchor::of(self.anchor.try_read()?);
        let counts = count.wrapping_sub(anchor.count);
        (counts < anchor.counts).then(|| anchor.after(counts))
    }

    /// The time by the OS. It takes a new anchor if one is due, and no other thread is taking it.
    pub fn ask_os(&self, hardware: &impl Hardware) -> u64 {
        let (anchor, before) = (Anchor::of(self.anchor.read()), hardware.nanos());
        let count = hardware.count();
        if !anchor.is_over(before) {
            // A counter that ran a little fast has given readings up to the end. The clock waits there.
            let ran_fast =
                count.wrapping_sub(anchor.count).wrapping_sub(anchor.counts) < anchor.counts;
            return if ran_fast { anchor.end().max(before) } else { before };
        }
        // After the count, so that the anchor gives nothing earlier than the OS already has.
        let nanos = hardware.nanos();
        if nanos - before < LONGEST_PAIRING {
            self.anchor.try_update(|words| {
                let newest = Anchor::of(words);
                if newest.is_over(before) { newest.next(count, nanos) } else { words }
            });
        }
        nanos
    }
}

impl Default for CounterClock {
    fn default() -> CounterClock {
        CounterClock { anchor: Versioned::zeroed() }
    }
}
