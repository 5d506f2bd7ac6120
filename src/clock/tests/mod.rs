//! Clocks that misbehave, which no public clock can be made to do.

mod counters;
mod stale;
mod steps;
