//! Making a cell again from a list of what it owed.

use super::body::Body;
use super::cell::Cell;
use super::request::{Adjustment, Owed, Retry};
use super::rule::{Kind, Rule};
use super::word::Word;
use crate::clock::Calendar;
use crate::sync::{AtomicU64, Relaxed, zeroed};
use crate::units::Nanos;

/// A month is longer than the 30 days that its rule has.
const LONGEST_MONTH: Nanos = Nanos(31 * 86_400 * 1_000_000_000);

impl Rule {
    /// The word and the body of a cell that owes what is left of `owed`, if any is. Its times are by a
    /// clock that says `then` where the cell's says `now`.
    pub(crate) fn replay(
        &self,
        calendar: &Calendar,
        owed: &[Owed],
        then: Nanos,
        now: Nanos,
    ) -> Option<(u64, Box<[AtomicU64]>)> {
        let new_body = |records| zeroed(Body::STAMPS + records);
        if self.kind.is_bucket() {
            let left = owed.iter().map(|&owed| self.bucket.left_of(owed, then - owed.at, now));
            let word = self.bucket.word_owing(left.reduce(|sum, more| sum + more)?, now)?;
            return Some((word.0, new_body(0)));
        }
        let lasts = match self.kind {
            Kind::FixedWindow if calendar.has_months() => LONGEST_MONTH,
            Kind::FixedWindow => self.grid.period,
            _ => self.grid.period.times(2),
        };
        let recent = owed.iter().filter(|owed| then - owed.at < lasts);
        let mut bookings = recent.map(|owed| (now - (then - owed.at), owed.amount)).peekable();

        let (first, mut body) = (bookings.peek()?.0, new_body(self.least_records()));
        let word = AtomicU64::new(self.start(Body::of(&body), calendar, first, 0));
        for (at, amount) in bookings {
            while let Err(retry) = Cell::new(self, calendar, Word::locked(&word), Body::of(&body))
                .adjust(at, Adjustment::Charge(amount))
            {
                if retry == Retry::Resize {
                    let (old, small) = (word.load(Relaxed), Body::of(&body));
                    let large = new_body(self.records_to_grow(old, small));
                    word.store(self.copy(old, small, Body::of(&large)), Relaxed);
                    body = large;
                }
            }
        }
        let cell = Cell::new(self, calendar, Word::locked(&word), Body::of(&body));
        let owes = cell.inspect(|ledger| ledger.clear_at() > Some(now)) == Ok(true);
        owes.then(|| (word.load(Relaxed), body))
    }
}
