//! Calls that must not allocate.

use super::*;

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
