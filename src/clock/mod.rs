//! The only place in the core that reads time.

mod cpu;
mod system;

mod coarse;
mod manual;

mod source;

#[cfg(test)]
mod tests;

pub use manual::ManualClock;
pub(crate) use source::Alarm;
pub use source::Clock;
