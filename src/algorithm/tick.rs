//! Time as a window sees it.

/// Time in half slots: `2k` is the boundary `k` itself, and `2k + 1` is all that lies between it
/// and the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Tick(pub(super) u64);

impl Tick {
    #[inline]
    pub(super) fn boundary(slot: u64) -> Tick {
        Tick(slot << 1)
    }

    /// The last boundary at or before this tick.
    #[inline]
    pub(super) fn passed(self) -> u64 {
        self.0 >> 1
    }

    /// The first boundary at or after this tick: the slot that a turn is booked in.
    #[inline]
    pub(super) fn slot(self) -> u64 {
        (self.0 + 1) >> 1
    }
}
