//! The timed loop, and the threads that race through it.

use std::hint::black_box;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use crossbeam_utils::CachePadded;

/// Calls between two looks at whether the race is over.
const BATCH: usize = 256;

/// The answers that a case claims to time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Path {
    Admit,
    Deny,
    Mixed,
}

/// Makes the numbered calls, and counts those that were admitted.
type Calls = dyn Fn(Range<usize>) -> usize + Sync;

/// A limiter, set up and ready to be called.
pub struct Subject {
    calls: Box<Calls>,
    batch: usize,
    path: Path,
    invariant: Box<dyn Fn()>,
    admitted: usize,
    denied: usize,
}

/// What one thread did in a race.
#[derive(Default)]
struct Lane {
    calls: usize,
    admitted: usize,
    latencies: Vec<f64>,
}

impl Subject {
    /// `call` gets the state and the call's number, and says whether it was admitted.
    ///
    /// It is inlined into a loop of its own. The state is opaque on each turn, so nothing is hoisted.
    pub(crate) fn new<S: Sync + 'static>(
        path: Path,
        state: S,
        call: impl Fn(&S, usize) -> bool + Sync + 'static,
    ) -> Self {
        let state = CachePadded::new(state);
        let calls = move |numbers: Range<usize>| {
            let admitted = numbers.map(|number| usize::from(call(black_box(&state), number)));
            admitted.sum()
        };
        Self::in_batches(path, BATCH, calls)
    }

    /// `calls` makes `batch` numbered calls at a time, and says how many were admitted.
    pub(crate) fn in_batches(
        path: Path,
        batch: usize,
        calls: impl Fn(Range<usize>) -> usize + Sync + 'static,
    ) -> Self {
        Self {
            calls: Box::new(calls),
            batch,
            path,
            invariant: Box::new(|| ()),
            admitted: 0,
            denied: 0,
        }
    }

    /// Adds an assertion for [`Self::verify`] to run.
    pub(crate) fn with_invariant(mut self, invariant: impl Fn() + 'static) -> Self {
        self.invariant = Box::new(invariant);
        self
    }

    /// Checks that the calls since the last check took the path that the case names.
    pub fn verify(&mut self) -> Result<(), String> {
        (self.invariant)();
        match (self.path, mem::take(&mut self.admitted), mem::take(&mut self.denied)) {
            (Path::Admit, 1.., 0) | (Path::Deny, 0, 1..) | (Path::Mixed, 1.., 1..) => Ok(()),
            (_, admitted, denied) => Err(format!("{admitted} calls admitted, {denied} denied")),
        }
    }

    /// Makes up to `calls` calls. Returns the wall time divided by the calls of all threads together.
    pub fn nanos_per_call(&mut self, threads: usize, calls: usize) -> f64 {
        let (nanos, lanes) = self.race(threads, calls, |calls, numbers, lane| {
            lane.admitted += calls(numbers);
        });
        nanos / lanes.iter().map(|lane| lane.calls).sum::<usize>() as f64
    }

    /// Makes up to `calls` calls, and returns each one's nanoseconds, the stopwatch's included.
    pub(crate) fn latencies(&mut self, threads: usize, calls: usize) -> Vec<f64> {
        let (_, lanes) = self.race(threads, calls, |calls, numbers, lane| {
            for number in numbers {
                let start = Instant::now();
                lane.admitted += calls(number..number + 1);
                lane.latencies.push(start.elapsed().as_nanos() as f64);
            }
        });
        lanes.into_iter().flat_map(|lane| lane.latencies).collect()
    }

    /// The first thread to finish its share stops them all, so none is timed without its rivals.
    fn race(
        &mut self,
        threads: usize,
        calls: usize,
        run_batch: impl Fn(&Calls, Range<usize>, &mut Lane) + Sync,
    ) -> (f64, Vec<Lane>) {
        let share = calls.div_ceil(threads);
        let (calls, batch) = (&*self.calls, self.batch);
        let cores = core_affinity::get_core_ids().expect("the list of cores");
        let ready = AtomicUsize::new(0);
        let (start, finish) = (OnceLock::new(), CachePadded::new(OnceLock::new()));
        let run_lane = |index: usize| {
            // Left alone, the scheduler may run short-lived rivals in turn on one core.
            if threads > 1 {
                assert!(core_affinity::set_for_current(cores[index % cores.len()]));
            }
            let first = rand::random::<u32>() as usize;
            let mut lane = Lane::default();
            // A barrier that sleeps would give the last to arrive a head start.
            ready.fetch_add(1, Relaxed);
            while ready.load(Relaxed) < threads {
                thread::yield_now();
            }
            start.get_or_init(Instant::now);
            while lane.calls < share && finish.get().is_none() {
                let next = first + lane.calls;
                run_batch(calls, next..next + batch, &mut lane);
                lane.calls += batch;
            }
            finish.get_or_init(Instant::now);
            lane
        };
        let lanes: Vec<Lane> = thread::scope(|scope| {
            let spawn = |index| scope.spawn(move || run_lane(index));
            let running: Vec<_> = (0..threads).map(spawn).collect();
            let joined = running.into_iter().map(|lane| lane.join());
            joined.map(|lane| lane.expect("a call panicked")).collect()
        });
        for lane in &lanes {
            self.admitted += lane.admitted;
            self.denied += lane.calls - lane.admitted;
        }
        let elapsed: Duration = *finish.wait() - *start.wait();
        (elapsed.as_nanos() as f64, lanes)
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_call_off_the_path_fails_the_case() {
        let mut subject = Subject::new(Path::Admit, (), |(), number| number % 1000 != 0);
        subject.nanos_per_call(1, 1024);
        assert_eq!(subject.verify().unwrap_err(), "1023 calls admitted, 1 denied");
    }
}
