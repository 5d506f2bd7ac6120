//! Waiting for a turn. This is the only place in the core that sleeps.
//!
//! A wait for one cost is a stack of one claim. A `Waiter` decides what to do and never blocks; a
//! thread or a task sleeps for it.

mod waiter;
#[cfg(feature = "tokio")]
mod watchdog;

mod blocking;
#[cfg(feature = "tokio")]
mod task;

pub use blocking::acquire_all_blocking;
pub(crate) use blocking::{block, block_for_some};
#[cfg(feature = "tokio")]
pub use task::{acquire_all, acquire_all_within};
#[cfg(feature = "tokio")]
pub(crate) use task::{sleep, sleep_for_some};
pub(crate) use waiter::Terms;
