//! A reading of the counter's clock, while another thread takes a new anchor.

use std::sync::Arc;

use loom_sync::Fault::{NoSecondLook, Relaxed, SplitCas};
use ratesluice_loom::{CounterClock, Hardware};

use crate::model::{Model, spawn};

const VERSIONED: &str = "sync/versioned.rs";
const TORN: &str = "a torn anchor";
const MS: u64 = 1_000_000;

/// A machine at one instant. Its counter runs at 2 GHz.
#[derive(Clone, Copy)]
struct At(u64);

impl Hardware for At {
    fn count(&self) -> u64 {
        2 * self.0
    }

    fn nanos(&self) -> u64 {
        self.0
    }
}

/// Says whether the counter gave the reading. No thread waits for another, or the model would spin.
fn read(clock: &CounterClock, milliseconds: u64) -> bool {
    let machine = At(milliseconds * MS);
    let quick = clock.at(machine.count());
    let reading = quick.unwrap_or_else(|| clock.ask_os(&machine));
    assert!(reading == machine.0, "{TORN}: {reading} at {milliseconds} ms");
    quick.is_some()
}

fn started() -> Arc<CounterClock> {
    let clock = CounterClock::default();
    clock.start(&At(0), 1 << 31);
    Arc::new(clock)
}

/// The second anchor overwrites the copy that the reader may be halfway through.
#[test]
fn a_reading_racing_two_anchors() {
    let model = Model::with_preemptions(2)
        .catches(NoSecondLook(VERSIONED), TORN)
        .catches(Relaxed(VERSIONED), TORN);
    let by_counter = model.check(|| {
        let clock = started();
        let reader = spawn(&clock, |clock| read(&clock, 5));
        read(&clock, 20);
        read(&clock, 40);
        reader.join()
    });
    assert_eq!(by_counter.len(), 2);
}

#[test]
fn two_threads_find_the_anchor_old() {
    Model::with_preemptions(2).catches(SplitCas(VERSIONED), TORN).check(|| {
        let clock = started();
        let other = spawn(&clock, |clock| read(&clock, 20));
        read(&clock, 23);
        other.join();
        assert!(read(&clock, 25));
    });
}
