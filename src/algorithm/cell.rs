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
