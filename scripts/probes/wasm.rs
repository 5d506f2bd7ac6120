//! Checks the library where there is no system clock. `wasm.mjs` runs it.

use std::time::{Duration, SystemTime};

use ratesluice::{Keyed, Limiter, ManualClock, Plan, Policy, Quotas};

#[link(wasm_import_module = "probe")]
unsafe extern "C" {
    fn print(text: *const u8, length: usize);
}

const MINUTE: Duration = Duration::from_secs(60);

#[unsafe(no_mangle)]
extern "C" fn run() {
    std::panic::set_hook(Box::new(|panic| {
        let text = panic.to_string();
        // SAFETY: the host only reads these bytes.
        unsafe { print(text.as_ptr(), text.len()) }
    }));
    the_system_clock_is_an_error();
    for algorithm in ["sliding-window", "sliding-log", "weighted-window", "fixed-window"] {
        a_manual_clock_works(format!("{algorithm} 1/min").parse().unwrap());
    }
    a_manual_clock_works("token-bucket 1/min burst 1".parse().unwrap());
    a_manual_clock_works("leaky-bucket 1/min capacity 1".parse().unwrap());
    quotas_follow_the_calendar();
}

fn the_system_clock_is_an_error() {
    let policy: Policy = "1/min".parse().unwrap();
    for error in [
        Limiter::builder(policy).build().unwrap_err().to_string(),
        Keyed::<str>::builder(policy).build().unwrap_err().to_string(),
        Quotas::builder().build().unwrap_err().to_string(),
    ] {
        assert!(error.contains("ManualClock"), "{error}");
    }
}

fn a_manual_clock_works(policy: Policy) {
    let clock = ManualClock::new();
    let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
    let keyed = Keyed::<u32>::builder(policy).clock(&clock).build().unwrap();
    // Enough keys to make the table grow.
    let keys_granted = || (0..5_000).filter(|key| keyed.key(key).try_acquire(1).is_ok()).count();
    for _ in 0..2 {
        assert!(limiter.try_acquire(1).is_ok() && limiter.try_acquire(1).is_err(), "{policy}");
        assert_eq!([keys_granted(), keys_granted()], [5_000, 0], "{policy}");
        clock.advance(2 * MINUTE);
    }
}

fn quotas_follow_the_calendar() {
    let noon_on_31_january = SystemTime::UNIX_EPOCH + Duration::from_secs(1_801_396_800);
    let clock = ManualClock::at(noon_on_31_january);
    let quotas = Quotas::builder().clock(&clock).build().unwrap();
    let plan: Plan = "2/min and 3/month".parse().unwrap();
    let refuser = |cost| quotas.key("acme", &plan).try_acquire(cost).err().map(|it| it.index());

    assert_eq!([refuser(2), refuser(1)], [None, Some(0)]);
    clock.advance(2 * MINUTE);
    assert_eq!([refuser(1), refuser(1)], [None, Some(1)]);
    clock.advance(12 * 60 * MINUTE);
    assert_eq!(refuser(2), None);
}
