//! The two sources of the system clock. Each is set up once, when a limiter is first built.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime};

use super::cpu;
use crate::units::{Nanos, cold_path, mul_high};

const DAY: u64 = 86_400 * 1_000_000_000;

fn since_utc_midnight() -> Nanos {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Nanos(Nanos::from(since_1970).0 % DAY)
}

/// The CPU's counter, at the rate that quanta has measured.
#[derive(Clone, Copy)]
pub(super) struct Tsc {
    /// The count at the clock's zero, which may be before the counter started.
    zero: u64,
    /// Nanoseconds per 2^64 counts.
    scale: u64,
}

impl Tsc {
    /// quanta goes by CPUID alone, but only the kernel has checked that the cores agree.
    pub(super) fn trusted() -> Option<Tsc> {
        static TSC: LazyLock<Option<Tsc>> = LazyLock::new(|| {
            let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
            (std::fs::read_to_string(source).ok()?.trim() == "tsc").then(Tsc::calibrate)?
        });
        *TSC
    }

    /// `None` unless it counts faster than nanoseconds. That also rules out a CPU on which quanta
    /// has measured the system's clock instead.
    fn calibrate() -> Option<Tsc> {
        let scale = quanta::Clock::new().delta_as_nanos(0, 1 << 48).checked_mul(1 << 16)?;
        let counts_today = (u128::from(since_utc_midnight().0) << 64).checked_div(scale.into())?;
        Some(Tsc { zero: cpu::count()?.wrapping_sub(counts_today as u64), scale })
    }

    #[inline]
    pub(super) fn read(&self) -> Nanos {
        let counts = cpu::count().unwrap_or(0).wrapping_sub(self.zero);
        if counts.cast_signed() < 0 {
            // A counter that steps back past the zero must not read as centuries ahead.
            cold_path();
            return Nanos::ZERO;
        }
        Nanos(mul_high(counts, self.scale))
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
        for reading in Tsc::trusted().map(|tsc| tsc.read()).into_iter().chain([Os::get().read()]) {
            let apart = (reading.0 % DAY).abs_diff(since_utc_midnight().0);
            assert!(apart.min(DAY - apart) < 30_000_000_000, "{apart} ns off the calendar");
        }
    }
}
