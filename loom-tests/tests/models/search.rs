//! The search itself finds what it should, and nothing that no machine does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use loom_sync::{AtomicU64, Fault};

use crate::model::{Model, outcomes, spawn};

#[test]
fn a_write_is_tried_before_a_load_though_its_thread_loads_first() {
    let (seen, _) = outcomes(None, None, || {
        let word = Arc::new(AtomicU64::new(0));
        let writer = spawn(&word, |word| word.store(word.load(Acquire) + 1, Release));
        let seen = word.load(Acquire);
        writer.join();
        seen
    });
    assert_eq!(seen, BTreeSet::from([0, 1]));
}

#[test]
fn a_store_is_not_undone_by_the_cas_before_it() {
    let (last, _) = outcomes(None, None, || {
        let word = Arc::new(AtomicU64::new(0));
        let other = spawn(&word, |word| word.store(2, Release));
        let _ = word.compare_exchange(0, 1, AcqRel, Acquire);
        other.join();
        word.load(Acquire)
    });
    assert_eq!(last, BTreeSet::from([2]));
}

#[test]
#[should_panic(expected = "the model does not catch LostUnpark")]
fn a_fault_that_changes_nothing_fails_its_model() {
    Model::exhaustive().catches(Fault::LostUnpark, "").check(|| ());
}
