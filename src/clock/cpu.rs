//! The two instructions that the system clock needs.
//!
//! quanta's own read is a function call, which makes a decision spill its registers.

/// The time-stamp counter, where there is one.
#[inline]
pub(super) fn count() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// Keeps the next [`count`] from starting before the loads that precede it are done.
#[inline]
pub(super) fn finish_loads() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it needs SSE2, which every x86-64 CPU has.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}
