//! The only place in the core that reads time.

mod counter;
mod cpu;
mod months;
mod wall;

mod calendar;
mod system;

mod coarse;
mod manual;

mod source;

#[cfg(test)]
mod tests;

pub(crate) use calendar::{Calendar, Windows};
#[cfg(ratesluice_loom)]
pub use counter::{CounterClock, Hardware};
pub use manual::ManualClock;
pub(crate) use source::Alarm;
pub use source::Clock;
