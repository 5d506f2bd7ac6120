//! What the measurements share.

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(samples: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4])
}
