//! A tiny executor on a manual clock. It polls a task only when woken, so a lost wake-up shows as a
//! missed turn.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_util::TryFutureExt;
use ratesluice::{Denied, ManualClock};

use crate::support::ms;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

type Waiting<'a> = Pin<Box<dyn Future<Output = Result<(), Denied>> + Send + 'a>>;

struct Task<'a> {
    future: Option<Waiting<'a>>,
    woken: Arc<Woken>,
    parked: bool,
    polls: usize,
    ended: Option<(Duration, Result<(), Denied>)>,
}

#[derive(Clone, Copy)]
pub struct TaskId(usize);

pub struct Tasks<'a> {
    clock: &'a ManualClock,
    tasks: Vec<Task<'a>>,
}

impl<'a> Tasks<'a> {
    pub fn new(clock: &'a ManualClock) -> Tasks<'a> {
        Tasks { clock, tasks: Vec::new() }
    }

    pub fn spawn<T>(
        &mut self,
        future: impl Future<Output = Result<T, Denied>> + Send + 'a,
    ) -> TaskId {
        let future: Waiting<'a> = Box::pin(future.map_ok(|_| ()));
        self.tasks.push(Task {
            future: Some(future),
            woken: Arc::new(Woken(true.into())),
            parked: false,
            polls: 0,
            ended: None,
        });
        self.run();
        TaskId(self.tasks.len() - 1)
    }

    pub fn abort(&mut self, task: TaskId) {
        self.tasks[task.0].future = None;
        self.run();
    }

    /// Keeps the task's future, but polls it no more until it is resumed.
    pub fn park(&mut self, task: TaskId) {
        self.tasks[task.0].parked = true;
    }

    pub fn resume(&mut self, task: TaskId) {
        self.tasks[task.0].parked = false;
        self.run();
    }

    pub fn is_waiting(&self, task: TaskId) -> bool {
        self.tasks[task.0].future.is_some()
    }

    pub fn is_woken(&self, task: TaskId) -> bool {
        self.tasks[task.0].woken.0.load(Ordering::SeqCst)
    }

    /// Polls until no task is awake. The newest goes first, so that any fairness is the limiter's
    /// own.
    pub fn run(&mut self) {
        while let Some(task) = self
            .tasks
            .iter_mut()
            .rfind(|task| !task.parked && task.woken.0.swap(false, Ordering::SeqCst))
        {
            let Some(future) = &mut task.future else { continue };
            task.polls += 1;
            assert!(task.polls < 100_000, "a task is spinning");
            let waker = Waker::from(task.woken.clone());
            if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                (task.future, task.ended) = (None, Some((self.clock.now(), result)));
            }
        }
    }

    /// Lets `time` pass in one jump, as for a process that was stalled.
    pub fn jump(&mut self, time: Duration) {
        self.clock.advance(time);
        self.run();
    }

    /// Lets time pass a millisecond at a time, until the clock reads `end`.
    pub fn run_until(&mut self, end: Duration) {
        self.run();
        while self.clock.now() < end {
            self.jump(ms(1).min(end - self.clock.now()));
        }
    }

    pub fn granted_at(&self, task: TaskId) -> Option<Duration> {
        self.tasks[task.0].ended.and_then(|(at, result)| result.ok().map(|()| at))
    }

    #[track_caller]
    pub fn refused(&self, task: TaskId) -> (Duration, Denied) {
        let (at, result) = self.tasks[task.0].ended.expect("the task still waits");
        (at, result.expect_err("the task was granted"))
    }

    pub fn polls(&self, task: TaskId) -> usize {
        self.tasks[task.0].polls
    }
}
