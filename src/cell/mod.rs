mod pause;
mod queue;
mod wakes;

mod schedule;

mod locked;
mod waiting;

pub(crate) use locked::{HELD, Home, Locked, SlowState, hold, release};
pub(crate) use queue::Place;
pub(crate) use schedule::NEWCOMER;
pub(crate) use wakes::{Wakes, Watchdog};
