//! What a limiter takes, and leaves behind when it is dropped.

use super::*;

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

#[cfg(feature = "tokio")]
#[test]
fn a_paused_limiter_whose_waiters_have_left_is_freed() {
    use futures_util::FutureExt;
    let wait_and_drop = |_| {
        let (limiter, keyed, _) = stores(policies(10)[0]);
        limiter.pause(DAY);
        keyed.key(&1).pause(DAY);
        assert!(limiter.acquire(1).now_or_never().is_none());
        assert!(keyed.key(&1).acquire(1).now_or_never().is_none());
    };
    wait_and_drop(0);
    let held = meter();
    (0..100).for_each(wait_and_drop);
    assert!(held() < 1_024, "{} bytes", held());
}
