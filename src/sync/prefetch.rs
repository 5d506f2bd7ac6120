//! Asking for memory before it is needed.

/// Starts to bring the line at `address` into the cache. Any address will do, since it reads nothing.
#[inline]
pub(crate) fn prefetch(address: usize) {
    // SAFETY: a prefetch cannot fault, and every x86-64 has this one.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    // SAFETY: a prefetch cannot fault.
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}
