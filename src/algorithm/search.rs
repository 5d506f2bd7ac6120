//! The search through a ring's slots and a log's entries.

/// The first number below `end` that is `found`, or else `end`. All above it must be found too.
///
/// The answer is nearly always small, so this gallops before it bisects.
#[inline]
pub(super) fn first_of(end: u64, found: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, 0);
    while high < end && !found(high) {
        (low, high) = (high + 1, (2 * high + 1).min(end));
    }
    while low < high {
        let middle = low.midpoint(high);
        if found(middle) { high = middle } else { low = middle + 1 }
    }
    low
}
