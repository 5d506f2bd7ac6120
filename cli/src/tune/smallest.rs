//! The smallest number that passes a test, where a larger one may fail again.
//!
//! A larger limit can refuse more: it lets in one costly request, which shuts out many cheap ones.
//! Bisection alone would stop at any edge between failing and passing, so the numbers below that
//! edge are probed as well.

/// A number from 1 up that passes while the one below it fails, or `None` if none was found.
///
/// It is the smallest of all if the test is monotonic, or if it is at most `probes + 1`.
/// `known` is a number that passes, if there is one to start from.
pub fn smallest(known: Option<u64>, probes: u64, passes: impl Fn(u64) -> bool) -> Option<u64> {
    let passing = known.or_else(|| (0..u64::BITS).map(|power| 1 << power).find(|&n| passes(n)));
    let mut best = match passing {
        Some(passing) => edge_below(passing, &passes),
        None => (1..=probes).find(|&n| passes(n))?,
    };
    while let Some(lower) = probes_below(best, probes).find(|&n| passes(n)) {
        best = edge_below(lower, &passes);
    }
    Some(best)
}

fn edge_below(mut passing: u64, passes: impl Fn(u64) -> bool) -> u64 {
    let mut failing = 0;
    while passing - failing > 1 {
        let middle = failing.midpoint(passing);
        if passes(middle) {
            passing = middle;
        } else {
            failing = middle;
        }
    }
    passing
}

/// Numbers below `best`, in rising order: all if `probes` allows, or else densest near `best`.
fn probes_below(best: u64, probes: u64) -> impl Iterator<Item = u64> {
    let probes = probes.min(best - 1);
    let skipped = (best - 1 - probes) as f64;
    (1..=probes).rev().map(move |step| {
        let gap = skipped * (step as f64 / probes as f64).powi(3);
        (best - step).saturating_sub(gap as u64).max(1)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_enough_probes_it_finds_the_least_of_any_set() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..500 {
            let passing: Vec<u64> = (0..3).map(|_| random.u64(1..200)).collect();
            let found = smallest(None, 200, |n| passing.contains(&n));
            assert_eq!(found, passing.iter().min().copied());
        }
    }

    #[test]
    fn with_few_probes_it_finds_the_edge_of_an_island() {
        let passes = |n| n >= 1_000_000 || (700_001..740_000).contains(&n);
        assert_eq!(smallest(None, 100, passes), Some(700_001));
        assert_eq!(smallest(None, 0, passes), Some(1_000_000));
    }
}
