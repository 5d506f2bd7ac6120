//! Several limits for each customer, and their snapshots.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ratesluice::{Plan, Quotas, StableKey};

use super::keyed::{Key, MILLION, THOUSAND, Traffic, governor_table, name, subject};
use crate::harness::Target::Faster;
use crate::harness::{Case, Layout, Path, Report, Side, Table, grouped, verdict};

/// Each key owes under all three, and is never refused.
const PLAN: &str = "token-bucket 1/min burst 5M and 100M/day and 1G/month";

fn plan() -> Plan {
    PLAN.parse().expect("a valid plan")
}

fn filled<K: Key + StableKey>(keys: usize) -> Quotas {
    let (quotas, plan) =
        (Quotas::builder().max_keys(2 * keys).build().expect("a valid size"), plan());
    for key in (0..keys).map(K::numbered) {
        quotas.key(&key, &plan).try_acquire(10).expect("a new key");
    }
    quotas
}

fn three_limits<K: Key + StableKey>(keys: usize) -> Case {
    let ours = Side::new("ratesluice", move || {
        let quotas = filled::<K>(keys);
        subject(
            Path::Admit,
            (quotas.clone(), plan()),
            Traffic::Uniform.callers::<K>(keys),
            |(quotas, plan), key| quotas.key(key, plan).try_acquire(1).is_ok(),
        )
        .with_invariant(move || assert_eq!(quotas.len(), keys, "keys that owe"))
    });
    let governors = Side::new("three keyed governors", move || {
        let tables = [(); 3].map(|()| governor_table::<K>(Traffic::Uniform, keys));
        subject(Path::Admit, tables, Traffic::Uniform.callers::<K>(keys), |tables, key| {
            tables.iter().all(|table| table.check_key(key).is_ok())
        })
    });
    Case::new(name::<K>(keys), &[1, 2], [ours, governors.targets(&[Faster(2.0); 2])])
        .visiting(4 * keys)
}

pub fn tables() -> Vec<Table> {
    vec![Table {
        title: "A plan of three limits",
        caption: "A token bucket, a sliding window and a month. Admitted calls on known keys, in random order.",
        layout: Layout::Ratios,
        budget: Duration::from_secs(4),
        cases: vec![
            three_limits::<u64>(THOUSAND),
            three_limits::<String>(THOUSAND),
            three_limits::<u64>(MILLION),
            three_limits::<String>(MILLION),
        ],
    }]
}

pub fn snapshots(report: &mut Report) {
    report.table(
        "Snapshots",
        "The same plan, saved to memory while another thread calls known keys and new ones. For a million \
         keys the targets are a second each, and no call over 1 ms. The control makes as many calls with no save.",
        &["keys", "B a key: heap, file", "save, ms", "restore, ms", "worst call, ms", "in the control", "met"],
    );
    for keys in [THOUSAND, MILLION, 10 * MILLION] {
        if !report.wants(&grouped(keys)) {
            continue;
        }
        let (quotas, mut file) = (filled::<u64>(keys), Vec::new());
        let heap = quotas.memory_bytes() / keys;
        let (saving, worst) =
            beside_calls(&quotas, keys, || quotas.save(&mut file).expect("a write to memory"));
        let (_, control) = beside_calls(&quotas, keys, || {
            let start = Instant::now();
            while start.elapsed() < saving {}
        });
        let start = Instant::now();
        let restored =
            Quotas::builder().max_keys(2 * keys).restore(&file[..]).expect("its own snapshot");
        let restoring = start.elapsed();
        assert!(restored.len() >= keys, "keys that owe");

        let is_met =
            saving.max(restoring) < Duration::from_secs(1) && worst < Duration::from_millis(1);
        let mut cells = vec![format!("{heap}, {}", file.len() / keys)];
        cells.extend(
            [saving, restoring, worst, control]
                .map(|time| format!("{:.2}", time.as_secs_f64() * 1e3)),
        );
        cells.push(verdict((keys == MILLION).then_some(is_met)));
        report.row(&grouped(keys), &cells);
    }
}

/// How long `work` takes, and the longest call that another thread makes meanwhile.
fn beside_calls(quotas: &Quotas, keys: usize, work: impl FnOnce()) -> (Duration, Duration) {
    let (is_over, plan) = (AtomicBool::new(false), plan());
    let time_one = |_| {
        let (key, start) = (rand::random_range(..keys + keys / 50) as u64, Instant::now());
        quotas.key(&key, &plan).try_acquire(1).expect("room for all");
        start.elapsed()
    };
    thread::scope(|scope| {
        let caller =
            scope.spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(time_one).max());
        let start = Instant::now();
        work();
        let elapsed = start.elapsed();
        is_over.store(true, Relaxed);
        (elapsed, caller.join().expect("a call panicked").unwrap_or_default())
    })
}
