//! The three operations on a cell, and the one place that chooses among the algorithms.

use super::body::Body;
use super::fixed_window::FixedWindow;
use super::leaky_bucket::LeakyBucket;
use super::ledger::{self, Ledger};
use super::request::{Adjustment, Receipt, Request, Retry, Turn};
use super::rule::{Kind, Rule};
use super::sliding_log::SlidingLog;
use super::sliding_window::{Grid, SlidingWindow};
use super::token_bucket::{Bucket, TokenBucket};
use super::weighted_window::WeightedWindow;
use super::word::{Commit, Word};
use crate::clock::Calendar;
use crate::denied::Denied;
use crate::units::Nanos;

/// One reading of one limit's state, with the parts of its [`Rule`].
pub(crate) struct Cell<'a> {
    pub(crate) kind: Kind,
    pub(crate) grid: &'a Grid,
    pub(crate) calendar: &'a Calendar,
    pub(crate) limit: u64,
    pub(crate) bucket: Bucket,
    pub(crate) word: Word<'a>,
    pub(crate) body: Body<'a>,
}

/// A booking that is worked out, but not made.
type Draft<'a> = Option<(Receipt, Commit<'a>)>;

/// Evaluates `$body` with the cell's own kind of [`Ledger`]. A closure could not take each type.
macro_rules! with_ledger {
    ($cell:expr, |$ledger:pat_param| $body:expr) => {{
        let Cell { kind, grid, calendar, limit, bucket, word, body } = $cell;
        match kind {
            Kind::TokenBucket => {
                let $ledger = TokenBucket { bucket, word, reserved: Some(body.reserved) };
                $body
            }
            Kind::LeakyBucket => {
                let $ledger =
                    LeakyBucket(TokenBucket { bucket, word, reserved: Some(body.reserved) });
                $body
            }
            Kind::FixedWindow => {
                let $ledger = FixedWindow::read(calendar.windows(), grid, limit, word, body);
                $body
            }
            Kind::SlidingWindow => {
                let $ledger = SlidingWindow::read(grid, limit, word, body);
                $body
            }
            Kind::WeightedWindow => {
                let $ledger = WeightedWindow::read(grid, limit, word, body);
                $body
            }
            Kind::SlidingLog => {
                let $ledger = SlidingLog::read(grid.period, limit, word, body)?;
                $body
            }
        }
    }};
}

impl<'a> Cell<'a> {
    #[inline]
    pub(crate) fn new(
        rule: &'a Rule,
        calendar: &'a Calendar,
        word: Word<'a>,
        body: Body<'a>,
    ) -> Cell<'a> {
        Cell {
            kind: rule.kind,
            grid: &rule.grid,
            calendar,
            limit: rule.limit,
            bucket: rule.bucket,
            word,
            body,
        }
    }

    /// Answers a request, and books it if it passes.
    #[inline(always)]
    pub(crate) fn decide(
        self,
        now: Nanos,
        request: Request,
    ) -> Result<Result<Turn, Denied>, Retry> {
        with_ledger!(self, |mut ledger| ledger::decide(&mut ledger, now, request))
    }

    /// Answers a request for `cost`, and works out its booking but does not make it. That is `None` if it takes
    /// more than one write.
    #[inline(always)]
    pub(crate) fn draft(self, now: Nanos, cost: u64) -> Result<Result<Draft<'a>, Denied>, Retry> {
        let (answer, commit) = self.word.draft(
            #[inline(always)]
            |word| Cell { word, ..self }.decide(now, Request::exactly(cost)),
        );
        match answer {
            Ok(Ok(turn)) => Ok(Ok(Some((turn.booking.receipt, commit)))),
            Ok(Err(denied)) => self.word.confirm().map(|()| Err(denied)),
            Err(_) => Ok(Ok(None)),
        }
    }

    /// What `read` finds, from a state that held still meanwhile.
    #[inline(always)]
    pub(crate) fn inspect<T>(self, read: impl FnOnce(&dyn Ledger) -> T) -> Result<T, Retry> {
        with_ledger!(self, |ledger| {
            let found = read(&ledger);
            ledger.confirm().map(|()| found)
        })
    }

    /// Changes what is owed. Only a new booking has a receipt that means anything.
    pub(crate) fn adjust(self, now: Nanos, adjustment: Adjustment) -> Result<Receipt, Retry> {
        with_ledger!(self, |mut ledger| match adjustment {
            Adjustment::Book { cost, wait } => return ledger.book(now, wait, cost),
            Adjustment::Charge(amount) => ledger.charge(now, amount),
            Adjustment::Cap(remaining) =>
                match ledger.limit().saturating_sub(ledger.used(now)).saturating_sub(remaining) {
                    0 => ledger.confirm(),
                    excess => ledger.charge(now, excess),
                },
            Adjustment::Credit(receipt, amount) => ledger.credit(receipt, amount),
            Adjustment::Cancel(booking) => ledger.cancel(booking),
            Adjustment::Undo(booking) => ledger.undo(now, booking),
            Adjustment::Reset => ledger.reset(now),
        })?;
        Ok(Receipt::default())
    }
}

/// The receipt of a cell that was evicted can name a booking of its successor.
#[test]
fn a_credit_takes_no_more_than_was_booked_in_its_slot() {
    use crate::sync::{AtomicU64, zeroed};

    // Each has three bookings, of which the weighted window keeps two, and half of the first of those.
    for (text, step, all, left) in [
        ("sliding-window 999/s slots 10", 100, 70, [60, 50, 30]),
        ("sliding-log 999/s", 100, 70, [60, 50, 30]),
        ("weighted-window 999/s", 1_000, 50, [50, 40, 10]),
    ] {
        let policy = text.parse().unwrap();
        let calendar = crate::Clock::from(crate::ManualClock::new()).calendar(policy).unwrap();
        let (rule, times) =
            (Rule::new(policy), [0, 1, 2].map(|n| Nanos((500 + n * step) * 1_000_000)));
        for (credited, left) in left.into_iter().enumerate() {
            let body = zeroed(Body::STAMPS + rule.most_records().max(rule.least_records()));
            let word = AtomicU64::new(rule.start(Body::of(&body), &calendar, Nanos::ZERO, 0));
            let cell = || Cell::new(&rule, &calendar, Word::locked(&word), Body::of(&body));
            let book =
                |n: usize| cell().decide(times[n], Request::exactly(10 << n)).unwrap().unwrap();
            let receipt = [0, 1, 2].map(book)[credited].booking.receipt;
            let used = || cell().inspect(|ledger| ledger.used(times[2])).unwrap();
            assert_eq!(used(), all, "{text}");
            cell().adjust(times[2], Adjustment::Credit(receipt, 999)).unwrap();
            assert_eq!(used(), left, "{text}, booking {credited}");
        }
    }
}
