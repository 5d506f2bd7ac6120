//! The two sources of the system clock. Each is set up once, when a limiter is first built.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use crate::units::{Nanos, mul_wide};

const DAY: u64 = 86_400 * 1_000_000_000;

fn since_utc_midnight() -> Nanos {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Nanos(Nanos::from(since_1970).0 % DAY)
}

/// The CPU's counter, through quanta.
pub(super) struct Tsc {
    counter: quanta::Clock,
    /// The count at the clock's zero, which may be before the counter started.
    zero: u64,
    /// Nanoseconds per 2^32 counts.
    scale: u64,
}

impl Tsc {
    /// quanta goes by CPUID alone, but only the kernel has checked that the cores agree.
    pub(super) fn trusted() -> Option<&'static Tsc> {
        static TSC: LazyLock<Option<Tsc>> = LazyLock::new(|| {
            let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
            (std::fs::read_to_string(source).ok()?.trim() == "tsc").then(Tsc::calibrate)
        });
        TSC.as_ref()
    }

    fn calibrate() -> Tsc {
        let counter = quanta::Clock::new();
        let scale = counter.delta_as_nanos(0, 1 << 32).max(1);
        let counts_today = (u128::from(since_utc_midnight().0) << 32) / u128::from(scale);
        Tsc { zero: counter.raw().wrapping_sub(counts_today as u64), counter, scale }
    }

    #[inline(always)]
    pub(super) fn read(&self) -> Nanos {
        // Signed, so that a counter that steps back past the zero does not read as centuries ahead.
        let counts = self.counter.raw().wrapping_sub(self.zero).cast_signed().max(0);
        Nanos((mul_wide(counts.cast_unsigned(), self.scale) >> 32) as u64)
    }
}

/// Keeps the next read of the counter from starting before the loads that precede it are done.
pub(super) fn finish_loads() {
    // SAFETY: it needs SSE2, which every x86-64 CPU has.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

/// The operating system's monotonic clock.
pub(super) struct Os {
    start: Instant,
    at_start: Nanos,
}

impl Os {
    pub(super) fn get() -> &'static Os {
        static OS: LazyLock<Os> =
            LazyLock::new(|| Os { at_start: since_utc_midnight(), start: Instant::now() });
        &OS
    }

    pub(super) fn read(&self) -> Nanos {
        self.at_start + self.start.elapsed().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sources_count_from_utc_midnight() {
        let tsc = Tsc::calibrate();
        for reading in [tsc.read(), Os::get().read()] {
            let apart = (reading.0 % DAY).abs_diff(since_utc_midnight().0);
            assert!(apart.min(DAY - apart) < 30_000_000_000, "{apart} ns off the calendar");
        }
    }
}
