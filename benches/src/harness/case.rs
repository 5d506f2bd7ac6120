//! What is compared with what, and by how much it should win.

use std::fmt;
use std::time::Duration;

use super::Subject;

/// One job, done by several limiters.
#[derive(Debug)]
pub struct Case {
    /// The job.
    pub name: String,
    /// The numbers of threads to time it on.
    pub threads: &'static [usize],
    /// Ours first, then what it is compared with.
    pub sides: Vec<Side>,
    /// How long a side runs before the next has its turn, while there is a core for each thread.
    pub(super) round: Duration,
}

impl Case {
    pub(crate) fn new(
        name: impl ToString,
        threads: &'static [usize],
        sides: impl IntoIterator<Item = Side>,
    ) -> Self {
        Self {
            name: name.to_string(),
            threads,
            sides: sides.into_iter().collect(),
            round: Duration::from_millis(4),
        }
    }

    /// Lengthens the rounds for a case that visits this many cells. A side finds the caches full of
    /// its rival's cells, and a round too short to revisit its own would time nothing but that.
    pub(crate) fn visiting(mut self, cells: usize) -> Self {
        self.round = self.round.max(Duration::from_nanos(80) * cells as u32);
        self
    }

    /// The name, with the number of threads where that varies.
    pub fn row_name(&self, threads: usize) -> String {
        match (self.threads, threads) {
            ([1], _) => self.name.clone(),
            (_, 1) => format!("{}, 1 thread", self.name),
            _ => format!("{}, {threads} threads", self.name),
        }
    }
}

/// One limiter's way of doing a case's job.
pub struct Side {
    /// The limiter.
    pub name: String,
    build: Box<dyn Fn() -> Subject>,
    /// For one thread, two threads, and so on as far as there are any.
    targets: Vec<Target>,
}

impl Side {
    pub(crate) fn new(name: impl ToString, build: impl Fn() -> Subject + 'static) -> Self {
        Self { name: name.to_string(), build: Box::new(build), targets: Vec::new() }
    }

    /// Sets how the case's first side should compare with this one.
    pub(crate) fn targets(mut self, by_threads: &[Target]) -> Self {
        self.targets = by_threads.to_vec();
        self
    }

    pub(super) fn target(&self, threads: usize) -> Option<Target> {
        self.targets.get(threads - 1).copied()
    }

    /// Sets the limiter up, which for a million keys takes a while.
    pub fn build(&self) -> Subject {
        (self.build)()
    }
}

impl fmt::Debug for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A bound on our time against a peer's.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// At least this many times as fast.
    Faster(f64),
    /// At most this many times its time.
    Within(f64),
}

impl Target {
    pub const NO_SLOWER: Self = Self::Faster(1.0);

    /// The speed-up that just meets the target.
    pub(super) fn speed_up(self) -> f64 {
        match self {
            Self::Faster(factor) => factor,
            Self::Within(factor) => factor.recip(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(1.0) => f.write_str("no slower"),
            Self::Faster(factor) => write!(f, "{factor}x"),
            Self::Within(factor) => write!(f, "{:.2}x ({factor}x its time)", self.speed_up()),
        }
    }
}
