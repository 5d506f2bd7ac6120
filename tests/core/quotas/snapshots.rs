//! What a snapshot keeps. `against_limiters` restores random states, and `damage` broken files.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, io, thread};

use ratesluice::{ManualClock, Quotas, Reason};

use super::{dated, plan, quotas, saved, used};
use crate::gate::refusal;
use crate::support::{DAY, YEAR, secs};

const EVERY_KIND: &str = "token-bucket 7/h burst 50 and leaky-bucket 7/h capacity 50 and 50/day \
    and sliding-log 50/day and weighted-window 50/day and fixed-window 50/week and 50/month offset 14day";

fn restored(snapshot: &[u8], clock: &ManualClock) -> Quotas {
    Quotas::builder().clock(clock).restore(snapshot).unwrap()
}

/// What tests/core/quotas/version-1.snapshot was made from.
fn example() -> Quotas {
    let (clock, plan) = (dated(Duration::ZERO), plan(EVERY_KIND));
    let quotas = Quotas::builder().clock(&clock).build().unwrap();
    for cost in [10, 20] {
        clock.advance(secs(5 * 3_600));
        quotas.key("acme", &plan).try_acquire(cost).unwrap();
    }
    let address = |text: &str| text.parse::<std::net::IpAddr>().unwrap();
    quotas.key(&7_u64, &plan).try_acquire(1).unwrap();
    quotas.key(&u128::MAX, &plan).try_acquire(2).unwrap();
    quotas.key(&address("192.0.2.1"), &plan).try_acquire(3).unwrap();
    quotas.key(&address("2001:db8::1"), &plan).try_acquire(4).unwrap();
    quotas.key(&("acme", 7_u64), &plan).try_acquire(5).unwrap();
    quotas.key(&"long".repeat(100), &plan).try_acquire(6).unwrap();
    quotas.key("paused", &plan).pause(DAY);
    quotas
}

#[test]
fn a_file_of_version_1_opens_whole() {
    let plan = plan(EVERY_KIND);
    for snapshot in [&include_bytes!("version-1.snapshot")[..], &saved(&example())] {
        let quotas = restored(snapshot, &dated(secs(11 * 3_600)));
        assert_eq!(used(quotas.key("acme", &plan)), [13, 13, 30, 30, 30, 30, 30]);
        let address = |text: &str| text.parse::<std::net::IpAddr>().unwrap();
        let others = [
            quotas.key(&7_u32, &plan),
            quotas.key(&u128::MAX, &plan),
            quotas.key(&address("192.0.2.1"), &plan),
            quotas.key(&address("2001:db8::1"), &plan),
            quotas.key(&("acme", 7_u64), &plan),
            quotas.key(&"long".repeat(100), &plan),
        ];
        assert_eq!(others.map(|account| used(account)[6]), [1, 2, 3, 4, 5, 6]);
        let paused = refusal(quotas.key("paused", &super::plan("1/s")).peek(1));
        assert_eq!((paused, quotas.len()), ((Reason::Paused, Some(secs(23 * 3_600))), 8));
    }
}

#[test]
fn downtime_counts_as_time_that_passed_and_a_snapshot_from_the_future_as_none() {
    let (snapshot, plan) = (saved(&example()), plan(EVERY_KIND));
    let used_on = |clock| used(restored(&snapshot, &clock).key("acme", &plan));
    assert_eq!(used_on(dated(DAY * 3 / 2)), [0, 0, 0, 0, 15, 30, 30]);
    assert_eq!(used_on(dated(DAY * 3)), [0, 0, 0, 0, 0, 0, 30]);
    assert!(restored(&snapshot, &dated(DAY * 31)).is_empty());
    for past in [dated(Duration::ZERO), ManualClock::at(std::time::UNIX_EPOCH), ManualClock::new()]
    {
        assert_eq!(used_on(past), [20, 20, 30, 30, 30, 30, 30]);
    }
}

#[test]
fn what_never_comes_back_outlasts_any_downtime_and_the_rest_still_refills() {
    let (lifetime, fast) =
        (plan("token-bucket 0/day burst 5"), plan("token-bucket 10G/s burst 1M"));
    let mut snapshot = {
        let quotas =
            Quotas::builder().clock(ManualClock::at(std::time::UNIX_EPOCH)).build().unwrap();
        quotas.key("acme", &lifetime).try_acquire(3).unwrap();
        saved(&quotas)
    };
    for years in [0, 50, 100] {
        let clock = dated(YEAR * years);
        let quotas = restored(&snapshot, &clock);
        quotas.key("acme", &fast).try_acquire(1_000_000).unwrap();
        clock.advance(secs(1));
        assert_eq!(
            [&lifetime, &fast].map(|plan| quotas.key("acme", plan).available()),
            [2, 1_000_000]
        );
        snapshot = saved(&quotas);
    }
}

#[test]
fn the_system_clock_restores_what_it_saved() {
    let (quotas, plan) = (Quotas::new(), plan("100/h and sliding-log 100/day"));
    quotas.key("acme", &plan).try_acquire(40).unwrap();
    let again = Quotas::builder().restore(&saved(&quotas)[..]).unwrap();
    let [ours, theirs] =
        [&again, &quotas].map(|quotas| quotas.key("acme", &plan).statuses()[1].reset_after());
    assert!(again.key("acme", &plan).available() == 60 && ours.abs_diff(theirs) < secs(30));
}

#[test]
fn a_snapshot_holds_all_that_was_granted_before_it_while_calls_go_on() {
    let ((quotas, clock), plan) = (quotas(), plan("1G/h and 1G/month"));
    let (granted, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for call in (0..20_000_u64).take_while(|_| !is_over.load(SeqCst)) {
                [call + 1, 0]
                    .iter()
                    .for_each(|key| _ = quotas.key(key, &plan).try_acquire(1).unwrap());
                granted.store(call + 1, SeqCst);
            }
        });
        for _ in 0..8 {
            let before = granted.load(SeqCst);
            let copy = restored(&saved(&quotas), &clock);
            assert!(used(copy.key(&0_u64, &plan)).iter().all(|&used| used >= before));
            assert!((1..=before).all(|key| copy.key(&key, &plan).available() < 1_000_000_000));
        }
        is_over.store(true, SeqCst);
    });
}

#[test]
fn saving_to_a_path_replaces_the_file_whole_and_leaves_no_draft() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("quotas");
    fs::write(&path, "the last good one").unwrap();
    let mut reader_of_the_old = fs::File::open(&path).unwrap();
    for (name, age) in [
        ("quotas.draft-00000000000000aa", DAY),
        ("quotas.draft-00000000000000bb", secs(1)),
        ("quotas.draft-2", DAY),
    ] {
        fs::File::create(folder.path().join(name))
            .unwrap()
            .set_modified(std::time::SystemTime::now() - age)
            .unwrap();
    }

    example().save_to(&path).unwrap();
    assert_eq!(restored(&fs::read(&path).unwrap(), &dated(Duration::ZERO)).len(), 8);
    assert_eq!(io::read_to_string(&mut reader_of_the_old).unwrap(), "the last good one");
    let mut names =
        Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()));
    names.sort();
    assert_eq!(names, ["quotas", "quotas.draft-00000000000000bb", "quotas.draft-2"]);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);

    fs::create_dir(folder.path().join("taken")).unwrap();
    for name in ["missing/quotas", "taken"] {
        assert!(
            example().save_to(folder.path().join(name)).unwrap_err().to_string().contains(name)
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
}

#[test]
fn a_clock_that_is_a_little_behind_does_not_grant_the_new_month_twice() {
    let (february, plan) = (DAY * 17, plan("100/month"));
    let quotas = Quotas::builder().clock(dated(february + secs(5))).build().unwrap();
    quotas.key("acme", &plan).try_acquire(60).unwrap();
    let clock = dated(february - secs(5));
    let quotas = restored(&saved(&quotas), &clock);
    for (step, available) in [(secs(0), 40), (secs(10), 39), (DAY * 28, 100)] {
        clock.advance(step);
        assert_eq!(quotas.key("acme", &plan).available(), available);
        quotas.key("acme", &plan).try_acquire(1).unwrap();
    }
}

#[test]
fn a_month_that_was_spent_on_the_1st_is_still_spent_on_the_31st() {
    let (first_of_march, plan) = (DAY * 45, plan("5/month"));
    let quotas = Quotas::builder().clock(dated(first_of_march)).build().unwrap();
    quotas.key("acme", &plan).try_acquire(5).unwrap();
    let left_after = |time| {
        restored(&saved(&quotas), &dated(first_of_march + time)).key("acme", &plan).available()
    };
    assert_eq!([DAY * 31 - secs(1), DAY * 31].map(left_after), [0, 5]);
}

#[test]
fn a_long_fixed_window_outlasts_months_of_downtime() {
    let (quotas, plan) =
        (Quotas::builder().clock(dated(DAY * 60)).build().unwrap(), plan("fixed-window 5/366day"));
    quotas.key("acme", &plan).try_acquire(5).unwrap();
    let reset_after = quotas.key("acme", &plan).statuses()[0].reset_after();
    assert!(reset_after > DAY * 40);
    let left_after =
        |time| restored(&saved(&quotas), &dated(DAY * 60 + time)).key("acme", &plan).available();
    assert_eq!([reset_after - secs(1), reset_after].map(left_after), [0, 5]);
}
