//! Moving an account's rows to a new block: the one move that adds a row, drops one, or gives a bucket
//! another rate.

use std::sync::Arc;

use super::entry::Entry;
use super::fingerprint::Fingerprint;
use super::hold::{Destination, Origin};
use super::row::Rows;
use super::stored_policy::StoredPolicy;
use super::visit::Visit;
use crate::units::Nanos;

impl Visit<'_> {
    /// Gives `entry` a block with a row for each of `wanted`, and each other row that it has and that is
    /// not evicted. `start` fills a row that is new.
    pub(super) fn reopen<'e>(
        &mut self,
        key: Fingerprint,
        entry: Entry<'e>,
        mut wanted: Vec<Arc<StoredPolicy>>,
        mut start: impl FnMut(&mut Self, Entry<'_>),
    ) -> Rows<'e> {
        let (old, asked) = (entry.rows(), wanted.len());
        let live =
            || old.into_iter().flat_map(Rows::iter).filter(|&row| !entry.row(row).is_evicted());
        let mut sources = Vec::new();
        if old.is_some() {
            let of_kind = |kind| live().find(|row| row.policy().kind() == kind);
            sources.extend(wanted.iter().map(|policy| of_kind(policy.kind())));
        }
        for row in live() {
            if !wanted[..asked].iter().any(|policy| policy.kind() == row.policy().kind()) {
                wanted.push(row.shared_policy());
                sources.push(Some(row));
            }
        }

        let block = Rows::new_block(wanted);
        let new = Rows::of(block.borrow()).expect("it was made with rows");
        new.set_paused_until(old.map_or(Nanos::ZERO, Rows::paused_until));
        for (index, to) in new.iter().enumerate() {
            match sources.get(index).copied().flatten() {
                None => start(self, entry.row(to)),
                Some(from) if std::ptr::eq(from.policy(), to.policy()) => {
                    entry.row(from).move_to(entry.row(to));
                }
                Some(from) => {
                    // With no size, all that it owes is debt, which a new policy never cuts.
                    let rule = from.policy().rule.with_limit(0);
                    self.convert(key, entry.row(from).under(&rule), entry.row(to));
                }
            }
        }
        self.all.budget.add_bytes(block.borrow().bytes());
        self.retire(entry.set_block(block));
        entry.rows().expect("it has just been given them")
    }

    /// Fills a new row with a cell that owes nothing.
    pub(super) fn start_row(&mut self, key: Fingerprint, row: Entry<'_>, paused_until: Nanos) {
        let (now, seed) = (self.now(), self.all.policies.generations.current().seed());
        match row.rule.start_packed(self.all.calendar_of(row), now, seed) {
            Some(word) if paused_until <= now => self.retire(row.set_packed(word)),
            _ => {
                let destination = Destination { entry: row, own: None };
                self.hold_between(key, Origin::New, destination, &mut |cell| {
                    cell.pause_until(paused_until);
                });
            }
        }
    }
}
