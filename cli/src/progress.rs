//! Progress on standard error. It shows only on a terminal, and is wiped when dropped.

use indicatif::{ProgressBar, ProgressStyle};

/// Bytes read out of `length`, which is zero for a pipe.
pub fn reading(length: u64) -> ProgressBar {
    match length {
        0 => styled(ProgressBar::no_length(), "reading {bytes}"),
        _ => styled(ProgressBar::new(length), "reading {bar:40} {bytes} of {total_bytes}"),
    }
}

/// Requests replayed out of `requests`.
pub fn replaying(requests: usize) -> ProgressBar {
    styled(ProgressBar::new(requests as u64), "replaying {bar:40} {percent}%")
}

/// Policies tried so far.
pub fn searching() -> ProgressBar {
    styled(ProgressBar::no_length(), "searching: {human_pos} policies tried")
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}
