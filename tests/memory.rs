//! What the limiters take from the process: heap and threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

#[path = "../examples/packets.rs"]
#[expect(dead_code, reason = "its `main`")]
mod packets;

use ratesluice::{
    Keyed, Limiter, ManualClock, Plan, Policy, Quotas, Rate, ShardedBucket, try_acquire_all,
};

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
}

/// Counts by thread, since the other tests and the harness allocate all the while.
struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: both calls go unchanged to `System`, and the counters neither allocate nor unwind.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get().wrapping_add(1));
        BYTES.set(BYTES.get().wrapping_add_unsigned(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get().wrapping_sub_unsigned(layout.size()));
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Gives the bytes allocated from now on and not yet freed.
fn meter() -> impl Fn() -> usize {
    let before = BYTES.get();
    move || (BYTES.get() - before).max(0).unsigned_abs()
}

/// Every algorithm at `n` a second, the sliding log last.
fn policies(n: u64) -> [Policy; 6] {
    let rate = Rate::per_second(n);
    [
        Policy::token_bucket(rate, n),
        Policy::leaky_bucket(rate, n),
        Policy::sliding_window(rate),
        Policy::weighted_window(rate),
        Policy::fixed_window(rate),
        Policy::sliding_log(rate),
    ]
}

fn stores(policy: Policy) -> (Limiter, Keyed<u64>, ManualClock) {
    let clock = ManualClock::new();
    let limiter = Limiter::builder(policy).clock(&clock).build().unwrap();
    (limiter, Keyed::builder(policy).clock(&clock).build().unwrap(), clock)
}

/// Calls each verb that does not wait, and gives whether `try_acquire` passed.
macro_rules! call_every_verb {
    ($cell:expr) => {{
        let answer = $cell.try_acquire(3).map(drop).map_err(|denied| denied.retry_after());
        let _ = ($cell.try_acquire_some(1..=4), $cell.reserve(2, SECOND), $cell.peek(1));
        let _ = ($cell.available(), $cell.status().reset_after());
        answer.is_ok()
    }};
}

#[test]
fn the_verbs_do_not_allocate() {
    for policy in &policies(20)[..5] {
        let (limiter, keyed, clock) = stores(*policy);
        let mut passed = 0;
        let mut call_all = || {
            for step in 0..1_000 {
                clock.advance(SECOND * if step % 20 == 0 { 5_000 } else { step % 3 } / 100);
                passed += u32::from(call_every_verb!(limiter))
                    + u32::from(call_every_verb!(keyed.key(&1)));
                let _ = try_acquire_all([limiter.claim(1), keyed.key(&1).claim(1)]);
                let _ = (keyed.key(&2).peek(1), keyed.key(&2).status());
            }
        };
        // A key's window grows to the size that these calls need.
        call_all();
        assert_eq!(allocations(call_all), 0, "{policy}");
        assert!(
            (100..3_800).contains(&passed),
            "{policy}: {passed} passed, so one path went untested"
        );
    }
}

#[test]
fn a_sharded_bucket_and_a_pair_of_borrowed_keys_do_not_allocate() {
    let sharded = ShardedBucket::new(Rate::per_hour(1_000), 50_000);
    let pairs: Keyed<(String, String)> = Keyed::new(Policy::fixed_window(Rate::per_day(50_000)));
    let call = |_| drop((sharded.try_acquire(1), pairs.key_pair("acme", "/search").try_acquire(1)));
    call(0);
    assert_eq!(allocations(|| (0..100_000).for_each(call)), 0);
}

#[cfg(feature = "tokio")]
#[test]
fn an_acquire_that_need_not_wait_does_not_allocate() {
    use futures_util::FutureExt;
    for policy in &policies(20)[..5] {
        let (limiter, keyed, clock) = stores(*policy);
        let acquire_on_both = |_| {
            clock.advance(SECOND);
            limiter.acquire(1).now_or_never().unwrap().unwrap();
            keyed.key(&1).acquire_within(1, SECOND).now_or_never().unwrap().unwrap();
            clock.advance(SECOND);
            limiter.acquire_blocking(1, SECOND).unwrap();
        };
        acquire_on_both(0);
        assert_eq!(allocations(|| (0..100).for_each(acquire_on_both)), 0, "{policy}");
    }
}

#[cfg(feature = "tokio")]
#[test]
fn an_acquire_stops_allocating_once_a_late_timer_is_made_up() {
    use futures_util::FutureExt;
    for policy in policies(20) {
        let (limiter, _, clock) = stores(policy);
        limiter.pause(SECOND);
        let mut overslept = Box::pin(limiter.acquire(1));
        assert!(overslept.as_mut().now_or_never().is_none());
        clock.advance(SECOND * 2);
        overslept.now_or_never().unwrap().unwrap();
        let acquire = |_| {
            clock.advance(SECOND);
            limiter.acquire(1).now_or_never().unwrap().unwrap();
        };
        acquire(0);
        assert_eq!(allocations(|| (0..100).for_each(acquire)), 0, "{policy}");
    }
}

#[test]
fn a_million_policy_changes_leave_memory_flat() {
    // Every policy is new, so that none can be found again in a cache.
    for (algorithm, changes) in
        [1_000_000, 20_000, 20_000, 20_000, 20_000, 20_000].into_iter().enumerate()
    {
        let (limiter, keyed, _) = stores(policies(10)[algorithm]);
        assert!(
            call_every_verb!(limiter)
                && call_every_verb!(keyed.key(&1))
                && call_every_verb!(keyed.key(&2))
        );
        let held = meter();
        for n in 10..10 + changes {
            let policy = policies(n)[algorithm];
            limiter.set_policy(policy).unwrap();
            if n < 10_000 {
                keyed.set_policy(policy).unwrap();
                keyed.key(&2).set_policy(policy).unwrap();
            }
        }
        assert!(held() < 16_384, "{}: {} bytes", limiter.policy(), held());
    }
}

#[test]
fn a_sliding_logs_memory_follows_its_grants() {
    let held = meter();
    let clock = ManualClock::new();
    let policy = Policy::sliding_log(Rate::per_second(u32::MAX.into()));
    let log = Limiter::builder(policy).clock(&clock).build().unwrap();
    log.try_acquire(1_000_000_000).unwrap();
    assert!(held() < 8_192, "{} bytes for one grant", held());

    let grant_every = |interval, count| {
        for _ in 0..count {
            clock.advance(interval);
            log.try_acquire(1).unwrap();
        }
    };
    grant_every(SECOND / 50_000, 200_000);
    assert!(held() < 50_000 * 100, "{} bytes for 50,000 grants", held());
    grant_every(SECOND / 10, 100);
    assert!(held() < 16_384, "{} bytes for 10 grants", held());
}

#[test]
fn a_keyed_table_starts_small_reports_its_size_and_shrinks_after_a_flood() {
    for policy in policies(10) {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        assert!(held() < 128 << 10, "{policy}: {} bytes when empty", held());

        assert!((0..100_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        let (peak, reported) = (held(), keyed.memory_bytes());
        assert!(
            reported.abs_diff(peak) < peak / 4,
            "{policy}: holds {peak} bytes, reports {reported}"
        );

        // Ordinary traffic follows: a hundred callers at a time, a few of them new.
        for call in 0..200_000 {
            clock.advance(SECOND / 100);
            let _ = keyed.key(&(1_000_000 + call / 20 + call % 100)).try_acquire(1);
        }
        assert!(held() < peak / 8, "{policy}: {} bytes, from a peak of {peak}", held());
    }
}

#[test]
fn a_table_of_few_but_large_keys_shrinks_too() {
    let rate = Rate::per_second(1_000);
    let shapes =
        [(Policy::sliding_window_with_slots(rate, 3_600), 500), (Policy::sliding_log(rate), 500)];
    for (policy, grants) in shapes {
        let (held, clock) = (meter(), ManualClock::new());
        let keyed: Keyed<u64> = Keyed::builder(policy).clock(&clock).max_keys(300).build().unwrap();
        for _ in 0..grants {
            clock.advance(SECOND / 1_000);
            assert!((0..300).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
        }
        let peak = held();
        // A few callers stay, and change slowly: only a key's first call may build a smaller table.
        for call in 0..1_000 {
            clock.advance(SECOND / 10);
            keyed.key(&(call / 200 + call % 3)).try_acquire(1).unwrap();
        }
        assert!(held() < peak / 8, "{policy}: {} bytes, from a peak of {peak}", held());
    }
}

#[test]
fn refusals_do_not_each_search_a_table_that_pauses_have_overfilled() {
    let clock = ManualClock::new();
    let keyed: Keyed<u64> =
        Keyed::builder(policies(1)[0]).clock(&clock).max_keys(10).build().unwrap();
    (0..2_000).for_each(|key| keyed.key(&key).pause(SECOND));
    // A search allocates, which lets the test count them instead of timing them.
    let searches: usize = (2_000..3_000)
        .map(|key| {
            keyed.key(&key).pause(SECOND);
            allocations(|| assert!(keyed.key(&!key).try_acquire(1).is_err()))
        })
        .sum();
    assert!(searches < 100, "{searches} searches in 1,000 refusals");
}

#[test]
fn a_buckets_key_takes_forty_bytes_or_less_whatever_its_length() {
    const KEYS: usize = 1_000_000;
    let (mut key, held) = ("k".repeat(32), meter());
    let keyed: Keyed<(String, usize)> = Keyed::new(Policy::token_bucket(Rate::per_day(1), 1));
    for number in 0..KEYS {
        key.truncate(32);
        key.extend((number % 1_000 == 0).then(|| "k".repeat(10_000)));
        keyed.key_pair(key.as_str(), &number).try_acquire(1).unwrap();
    }
    assert!(held() <= 40 * KEYS, "{} bytes a key", held() / KEYS);
}

#[test]
fn a_windows_key_takes_what_its_slots_need() {
    const KEYS: u64 = 20_000;
    let rate = Rate::per_day(1_000);
    let sliding =
        [60, 3_600].map(|slots| (Policy::sliding_window_with_slots(rate, slots), 18, DAY / 60, 0));
    let others = [
        (Policy::fixed_window(rate), 1, DAY, 0),
        (Policy::weighted_window(rate), 2, DAY, 0),
        (Policy::sliding_log(rate), 18, DAY / 60, 16),
    ];
    for (policy, slots, step, more) in sliding.into_iter().chain(others) {
        let held = meter();
        let (_, keyed, clock) = stores(policy);
        for slot in 1..=slots {
            clock.advance(step);
            assert!((0..KEYS).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
            let (each, most) =
                (held() / KEYS as usize, if slot == 1 { 48 } else { 64 + 16 * slot + more });
            assert!(each <= most, "{policy}: {each} bytes in {slot} slots");
        }
    }
}

#[test]
fn no_policy_outgrows_its_bound() {
    const BOUND: usize = 4 << 20;
    for text in [
        "1000/day",
        "sliding-log 1000/day",
        "weighted-window 1000/day",
        "leaky-bucket 1/day capacity 9",
    ] {
        let (held, clock) = (meter(), ManualClock::new());
        let keyed: Keyed<u64> =
            Keyed::builder(text.parse().unwrap()).clock(&clock).max_bytes(BOUND).build().unwrap();
        let (promised, mut peak) = (keyed.max_keys() as u64, 0);
        for round in 0..5 {
            for key in 0..promised * if round == 0 { 2 } else { 1 } {
                let passed = keyed.key(&key).reserve(1, Duration::MAX).is_ok();
                assert!(passed || key >= promised, "{text}: key {key} in round {round}");
                peak = held().max(peak);
            }
            clock.advance(DAY / 3);
        }
        assert!(keyed.turned_away() > promised / 2, "{text}");
        assert!((BOUND * 3 / 4..=BOUND).contains(&peak), "{text}: {peak} bytes");
    }
}

#[test]
fn keys_that_are_reset_leave_nothing_behind() {
    let (held, clock) = (meter(), ManualClock::new());
    let policy = Policy::token_bucket(Rate::per_day(1), 1);
    let keyed: Keyed<u64> = Keyed::builder(policy).clock(&clock).max_keys(1_000).build().unwrap();
    for key in (0..100_000).map(|key| keyed.key(&key)) {
        key.try_acquire(1).unwrap();
        key.reserve(1, Duration::MAX).unwrap().into_grant();
        key.reset();
    }
    assert!(held() < 512 << 10, "{} bytes", held());
}

#[test]
fn a_population_within_the_capacity_stays_stored_and_never_allocates() {
    for keys in [1, 1_000, 3_277, 100_000] {
        let clock = ManualClock::new();
        let builder = Keyed::<usize>::builder(policies(10)[0]).clock(&clock);
        let keyed = builder.capacity(keys).build().unwrap();
        let visit_all = |_| {
            for key in 0..keys {
                clock.advance(SECOND / 10);
                keyed.key(&key).try_acquire(1).unwrap();
            }
        };
        assert_eq!((allocations(|| (0..3).for_each(visit_all)), keyed.len()), (0, keys));
    }
}

#[test]
fn known_keys_alone_give_a_floods_memory_back_without_allocating() {
    let (held, clock) = (meter(), ManualClock::new());
    let keyed: Keyed<u64> = Keyed::builder(policies(1_000)[2]).clock(&clock).build().unwrap();
    for _ in 0..3 {
        clock.advance(SECOND / 10);
        assert!((0..50_000).all(|key| keyed.key(&key).try_acquire(1).is_ok()));
    }
    let peak = held();
    let call = |_| {
        clock.advance(SECOND / 2);
        keyed.key(&0).try_acquire(1).unwrap();
    };
    // Its own window still grows at first.
    (0..2).for_each(call);
    assert_eq!(allocations(|| (0..1_000).for_each(call)), 0);
    assert!(held() < peak / 16, "{} bytes, from a peak of {peak}", held());
}

#[test]
fn pauses_waits_and_own_policies_leave_nothing_behind() {
    for policy in policies(10) {
        let (_, keyed, clock) = stores(policy);
        let held = meter();
        for key in (0..30_000).map(|key| keyed.key(&key)) {
            key.pause(SECOND);
            key.acquire_blocking(1, SECOND / 2).unwrap_err();
            key.set_policy(policy).unwrap();
            key.clear_policy();
            clock.advance(SECOND / 10);
        }
        assert!(held() < 512 << 10, "{policy}: {} bytes", held());
    }
}

#[test]
fn policing_packets_holds_each_limit_and_allocates_nothing_once_warm() {
    let packets = Vec::from_iter(packets::traffic().take(200_000));
    let (mut policer, mut forwarded) = (packets::Policer::new().unwrap(), [0; 2]);
    let mut police = |batch| {
        policer.police(batch, |packet, verdict| {
            let bytes = packet.bytes * u64::from(verdict == packets::Verdict::Forward);
            forwarded[usize::from(packet.source == packets::FLOODER)] += bytes;
        });
    };
    police(&packets[..64]);
    assert_eq!(allocations(|| packets[64..].chunks(64).for_each(police)), 0);
    // A fifth of a second, at 500 MB/s in total and 1 MB/s for each source, and the bursts.
    let [others, flooder] = forwarded;
    assert!((100_000_000..=101_000_000).contains(&(others + flooder)), "{others}");
    assert!((100_000..=264_000).contains(&flooder), "{flooder}");
}

fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

#[test]
fn a_known_account_does_not_allocate() {
    let (quotas, plan) = (
        Quotas::builder().clock(ManualClock::new()).build().unwrap(),
        plan("token-bucket 1/s burst 500 and 1000/h and 1M/month"),
    );
    let call =
        |_| drop((quotas.key("acme", &plan).try_acquire(1), quotas.key("acme", &plan).peek(1)));
    call(0);
    assert_eq!(allocations(|| (0..1_000).for_each(call)), 0);
}

#[test]
fn kinds_count_against_the_bound_and_are_freed() {
    const BOUND: usize = 4 << 20;
    let (held, clock, mut peak) = (meter(), ManualClock::new(), 0);
    let quotas = Quotas::builder().clock(&clock).max_bytes(BOUND).build().unwrap();
    let (daily, regular) = (Policy::fixed_window(Rate::per_day(5)), plan("1M/month"));
    let kind = |n: u64| Plan::from(daily.with_offset(n as i64));
    // The first key stays, and the kinds that it no longer owes under must go all the same.
    quotas.key(&0_u64, &regular).try_acquire(1).unwrap();
    for n in 0..20_000_u64 {
        let _ = quotas.key(&n.saturating_sub(300), &kind(n)).try_acquire(1);
        peak = held().max(peak);
    }
    assert!(
        quotas.turned_away() > 10_000 && (BOUND * 3 / 4..=BOUND).contains(&peak),
        "{peak} bytes"
    );
    clock.advance(DAY * 2);
    for _ in 0..200 {
        clock.advance(SECOND / 10);
        quotas.key(&0_u64, &regular).try_acquire(1).unwrap();
    }
    assert!(held() < 96 << 10, "{} bytes", held());
    drop((quotas, regular));
    assert!(held() < 1_024, "{} bytes", held());
}

#[test]
fn a_limiter_does_not_pay_for_the_parts_of_a_key_table() {
    let (clock, held) = (ManualClock::new(), meter());
    let _limiter = Limiter::builder(policies(10)[0]).clock(&clock).build().unwrap();
    assert!(held() <= 1_100, "{} bytes", held());
}

#[test]
fn dropping_a_store_frees_all_of_it() {
    let build_use_and_drop = |policy| {
        let (limiter, keyed, _) = stores(policy);
        assert!((0..100).all(|key| call_every_verb!(keyed.key(&key))) && call_every_verb!(limiter));
        keyed.key(&1).pause(SECOND);
        keyed.key(&2).set_policy(policy).unwrap();
        limiter.set_policy(policy).unwrap();
        ShardedBucket::new(policy.rate(), 10_000).try_acquire(1).unwrap();
        let (quotas, plan, mut snapshot) = (Quotas::new(), Plan::from(policy), Vec::new());
        assert!((0..10_u64).all(|key| quotas.key(&key, &plan).try_acquire(1).is_ok()));
        quotas.key(&1_u64, &plan).pause(SECOND);
        quotas.save(&mut snapshot).unwrap();
        Quotas::builder().restore(&snapshot[..]).unwrap();
        Quotas::builder().restore(&snapshot[..snapshot.len() - 1]).unwrap_err();
    };
    policies(10).into_iter().for_each(build_use_and_drop);
    let held = meter();
    policies(10).repeat(100).into_iter().for_each(build_use_and_drop);
    assert!(held() < 1_024, "{} bytes", held());
}

#[cfg(target_os = "linux")]
#[test]
fn a_coarse_clock_leaves_no_thread_behind() {
    let tickers = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = threads.flat_map(|thread| std::fs::read_to_string(thread.path().join("comm")));
        names.filter(|name| name.starts_with("ratesluice")).count()
    };
    let comes_to = |count| {
        (0..6_000).any(|_| {
            std::thread::sleep(SECOND / 100);
            tickers() == count
        })
    };
    // With an hour's tick, a thread that noticed only at its next tick would stay.
    let clock = ratesluice::Clock::coarse(SECOND * 3_600);
    let limiter = Limiter::builder(policies(10)[0]).clock(clock).build().unwrap();
    assert!(comes_to(1));
    drop(limiter);
    assert!(comes_to(0));
}
