//! Calls that share one reading of the clock, or bring their own.

use std::time::Duration;

use ratesluice::{Algorithm, AtomicBucket, BucketRule};

use super::keyed::{Key, MILLION, THOUSAND, Traffic, governor, name, our_table};
use crate::harness::Target::Faster;
use crate::harness::{Case, Layout, Path, Side, Subject, Table};
use crate::peers;
use crate::policies::{self, label};

pub fn tables() -> Vec<Table> {
    vec![
        Table {
            title: "The bare bucket",
            caption: "The time is in hand, as a packet's is. Governor reads its clock.",
            layout: Layout::Ratios,
            budget: Duration::from_millis(300),
            cases: vec![bare_bucket()],
        },
        Table {
            title: "Batches",
            caption: "`try_acquire_each` on known keys in random order, against one call for each. \
                      Times are for one key.",
            layout: Layout::Ratios,
            budget: Duration::from_secs(4),
            cases: vec![
                batches::<u64>(Algorithm::TokenBucket, THOUSAND, 32),
                batches::<u64>(Algorithm::TokenBucket, THOUSAND, 64),
                batches::<u64>(Algorithm::TokenBucket, MILLION, 32),
                batches::<u64>(Algorithm::TokenBucket, MILLION, 64),
                batches::<u64>(Algorithm::TokenBucket, 8 * MILLION, 64),
                batches::<u64>(Algorithm::SlidingWindow, MILLION, 64),
                batches::<String>(Algorithm::TokenBucket, MILLION, 64),
            ],
        },
    ]
}

fn bare_bucket() -> Case {
    let ours = Side::new("ratesluice", || {
        let rule = BucketRule::try_from(policies::owing(Algorithm::TokenBucket)).expect("a bucket");
        Subject::new(Path::Admit, (AtomicBucket::new(), rule), |(bucket, rule), number| {
            let now = Duration::new(1_800_000_000, number as u32 % (1 << 28));
            bucket.try_acquire(rule, 1, now).is_ok()
        })
    });
    Case::new("`AtomicBucket`", &[1], [ours, peers::governor(Path::Admit).targets(&[Faster(2.0)])])
}

fn batches<K: Key>(algorithm: Algorithm, keys: usize, size: usize) -> Case {
    let ours = Side::new("ratesluice", move || {
        let table = our_table::<K>(algorithm, Traffic::Uniform, keys);
        let callers = Traffic::Uniform.callers::<K>(keys);
        Subject::in_batches(Path::Admit, size, move |numbers| {
            let (first, mut admitted) = ((numbers.start / size * size) & (callers.len() - 1), 0);
            let calls = callers[first..][..numbers.len()].iter().map(|key| (key, 1));
            table.try_acquire_each(calls, |answer| admitted += usize::from(answer.is_ok()));
            admitted
        })
    });
    let target = [Faster(if keys < MILLION { 3.0 } else { 5.0 })];
    let name = format!("{}, {size} of {}", label(algorithm), name::<K>(keys));
    Case::new(name, &[1], [ours, governor::<K>(Traffic::Uniform, keys).targets(&target)])
        .visiting(keys)
}
