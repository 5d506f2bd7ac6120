//! A model's threads.
//!
//! A panic that reaches loom unwinds the other threads outside the model, where a waiter's `Drop`
//! aborts the process. So the first thread finds a lost wake-up itself, by keeping track of who
//! sleeps, and lets a panic out only once all the others have ended.
//!
//! loom's `unpark` cannot be used as it is, since it also wakes a thread that waits for a mutex.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use loom::sync::atomic::AtomicBool;
pub use loom::thread::yield_now;
pub use std::thread::AccessError;

use crate::statics::Locals;
use crate::{Fault, fault, quarantine};

/// loom allows five, and its first one only starts ours: its stack is too small for a debug build.
pub(crate) const MOST_THREADS: usize = 4;
const STACK_WORDS: usize = 1 << 15;
/// A thread that makes this many loads in one run is taken to spin.
const MOST_LOADS: u32 = 3000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    Parked,
    /// Until no other thread is running.
    Watching,
    Ended,
}

struct Record {
    state: State,
    handle: loom::thread::Thread,
    token: Arc<AtomicBool>,
    clock_lag: u64,
    loads: u32,
    locals: Locals,
}

std::thread_local! {
    static THREADS: RefCell<Vec<Record>> = const { RefCell::new(Vec::new()) };
    /// The first panic of this run.
    static FAILURE: RefCell<Option<Box<dyn Any + Send>>> = const { RefCell::new(None) };
}

loom::thread_local! {
    static INDEX: Cell<usize> = Cell::new(0);
}

pub(crate) fn index() -> usize {
    INDEX.with(Cell::get)
}

fn with_record<R>(index: usize, with: impl FnOnce(&mut Record) -> R) -> R {
    THREADS.with_borrow_mut(|threads| with(&mut threads[index]))
}

pub(crate) fn with_locals<R>(index: usize, with: impl FnOnce(&mut Locals) -> R) -> R {
    with_record(index, |record| with(&mut record.locals))
}

/// From now on this thread reads every clock `lag` behind, as a core whose counter is off would.
pub fn set_clock_lag(lag: Duration) {
    with_record(index(), |record| record.clock_lag = lag.as_nanos() as u64);
}

pub(crate) fn clock_lag() -> u64 {
    with_record(index(), |record| record.clock_lag)
}

pub(crate) fn count_load() {
    let loads = with_record(index(), |record| {
        record.loads += 1;
        record.loads
    });
    assert!(loads != MOST_LOADS, "thread {} spins", index());
}

pub(crate) fn start_first(body: impl FnOnce() + Send + 'static) {
    THREADS.take();
    let first = spawn(|| {
        noting_failure(body);
        if FAILURE.with_borrow(Option::is_some) {
            (1..THREADS.with_borrow(Vec::len)).for_each(|thread| resume(thread, State::Parked));
            wait_for_quiet();
        }
    });
    quarantine::around(|| first.inner.join().unwrap());
    if let Some(failure) = FAILURE.take() {
        resume_unwind(failure);
    }
}

fn noting_failure<T>(body: impl FnOnce() -> T) -> Option<T> {
    let note = |panic| FAILURE.with_borrow_mut(|first| _ = first.get_or_insert(panic));
    catch_unwind(AssertUnwindSafe(body)).map_err(note).ok()
}

/// Unwinds, with no message of its own, if some thread has panicked.
fn give_up_if_failed() {
    if FAILURE.with_borrow(Option::is_some) {
        resume_unwind(Box::new(()));
    }
}

fn any_is(state: State) -> bool {
    THREADS.with_borrow(|threads| threads.iter().any(|record| record.state == state))
}

/// A thread that has been started.
#[derive(Debug)]
pub struct JoinHandle<T> {
    index: usize,
    inner: loom::thread::JoinHandle<Option<T>>,
}

/// Starts a thread.
pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let index = THREADS.with_borrow(Vec::len);
    let token = Arc::new(AtomicBool::new(false));
    let run = move || {
        INDEX.with(|own| own.set(index));
        let out = noting_failure(body);
        while let Some(newest) = with_locals(index, Vec::pop) {
            drop(newest);
        }
        stop_running(State::Ended);
        out
    };
    let inner = loom::thread::Builder::new().stack_size(STACK_WORDS).spawn(run).unwrap();
    let (state, handle) = (State::Running, inner.thread().clone());
    let record = Record { state, handle, token, clock_lag: 0, loads: 0, locals: Locals::new() };
    THREADS.with_borrow_mut(|threads| threads.push(record));
    JoinHandle { index, inner }
}

impl<T> JoinHandle<T> {
    /// Whether the thread has ended, once all the others have ended or gone to sleep.
    pub fn has_ended(&self) -> bool {
        wait_for_quiet();
        with_record(self.index, |record| record.state == State::Ended)
    }

    /// The thread's result. Panics with "lost wake-up" if it sleeps with no one left to wake it.
    pub fn join(self) -> T {
        let has_ended = self.has_ended();
        give_up_if_failed();
        assert!(has_ended, "lost wake-up: thread {} sleeps for good", self.index);
        self.inner.join().unwrap().expect("it has not panicked")
    }
}

/// Waits until every other thread has ended or gone to sleep. Only for the first thread.
pub fn wait_for_quiet() {
    stop_running(State::Watching);
    sleep_until_running();
}

fn stop_running(state: State) {
    with_record(index(), |record| record.state = state);
    if !any_is(State::Running) {
        resume(0, State::Watching);
    }
}

fn sleep_until_running() {
    while with_record(index(), |record| record.state != State::Running) {
        loom::thread::park();
    }
}

fn resume(thread: usize, from: State) {
    let is_own = thread == index();
    with_record(thread, |record| {
        if record.state == from {
            record.state = State::Running;
            if !is_own {
                record.handle.unpark();
            }
        }
    });
}

/// Stands in for [`std::thread::Thread`].
#[derive(Clone, Debug)]
pub struct Thread(usize);

impl Thread {
    /// As in std.
    pub fn unpark(&self) {
        match fault::current() {
            Some(Fault::LostUnpark) => {}
            Some(Fault::LostHandOver) if index() > 0 => {}
            _ => {
                self.token().swap(true, Release);
                resume(self.0, State::Parked);
            }
        }
    }

    fn token(&self) -> Arc<AtomicBool> {
        with_record(self.0, |record| record.token.clone())
    }
}

/// As in std.
pub fn current() -> Thread {
    Thread(index())
}

/// As in std, but it never wakes by itself.
pub fn park() {
    while !current().token().swap(false, Acquire) {
        give_up_if_failed();
        stop_running(State::Parked);
        sleep_until_running();
    }
}

/// Stands in for std's, which only a real clock needs.
pub fn park_timeout(_: Duration) {
    unreachable!("a model runs on a manual clock, which wakes its sleepers itself");
}
