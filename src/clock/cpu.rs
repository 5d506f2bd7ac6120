//! The CPU's counter.
//!
//! quanta finds out whether there is one, and measures it. Its own read is a function call, which would
//! make a decision spill its registers.

#[cfg(target_arch = "x86_64")]
mod instructions {
    #[inline(always)]
    pub(in crate::clock) fn count() -> u64 {
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }

    #[inline]
    pub(in crate::clock) fn finish_loads() {
        // SAFETY: it needs SSE2, which every x86-64 CPU has.
        unsafe { std::arch::x86_64::_mm_lfence() }
    }
}

#[cfg(target_arch = "aarch64")]
mod instructions {
    use std::arch::asm;

    #[inline(always)]
    pub(in crate::clock) fn count() -> u64 {
        let count;
        // SAFETY: it touches no memory, and is run only where `slope` has found a counter.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) count, options(nostack, preserves_flags)) };
        count
    }

    #[inline]
    pub(in crate::clock) fn finish_loads() {
        // SAFETY: these only wait.
        unsafe { asm!("dsb ld", "isb", options(nostack, preserves_flags)) }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod instructions {
    pub(in crate::clock) fn count() -> u64 {
        0
    }

    pub(in crate::clock) fn finish_loads() {}
}

// `finish_loads` keeps the next `count` from starting before the loads that precede it are done.
pub(super) use instructions::{count, finish_loads};

/// The nanoseconds in 2^32 counts, if there is a counter that can be trusted.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) fn slope() -> Option<u64> {
    let list = |name| {
        std::fs::read_to_string(format!("/sys/devices/system/clocksource/clocksource0/{name}"))
    };
    let is_x86 = cfg!(target_arch = "x86_64");
    if let (true, Ok(current), Ok(available)) =
        (is_x86, list("current_clocksource"), list("available_clocksource"))
        && is_rejected(&current, &available)
    {
        return None;
    }
    let slope = quanta::Clock::new().delta_as_nanos(0, 1 << 32);
    // Where quanta finds no counter, its counts are nanoseconds. An Arm's may really be.
    let is_arm = cfg!(all(target_arch = "aarch64", not(target_os = "ios")));
    (is_arm || (is_x86 && slope != 1 << 32)).then_some(slope)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) fn slope() -> Option<u64> {
    None
}

/// Linux takes the TSC off its list once it has seen the cores disagree. A hypervisor's clock that it
/// merely prefers is made from the TSC too, but these slow ones are never anyone's first choice.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", test))]
fn is_rejected(current: &str, available: &str) -> bool {
    ["hpet", "acpi_pm", "pit", "jiffies", "refined-jiffies"].contains(&current.trim())
        || !available.split_whitespace().any(|name| name == "tsc" || name == "tsc-early")
}

#[test]
fn the_kernels_choice_of_clock_is_understood() {
    assert!(!is_rejected("tsc\n", "tsc hpet acpi_pm \n"));
    assert!(!is_rejected("kvm-clock\n", "kvm-clock tsc acpi_pm \n"));
    assert!(!is_rejected("hyperv_clocksource_tsc_page\n", "hyperv_clocksource_tsc_page tsc \n"));
    assert!(is_rejected("hyperv_clocksource_tsc_page\n", "hyperv_clocksource_tsc_page acpi_pm \n"));
    assert!(is_rejected("hpet\n", "hpet acpi_pm \n") && is_rejected("hpet\n", "tsc hpet \n"));
}
