//! How cases are described, timed and printed. Nothing here knows about rate limiters.

mod case;
pub mod heap;
mod report;
mod subject;
mod table;

pub use case::{Case, Side, Target};
pub use report::{Report, grouped, verdict};
pub use subject::{Path, Subject};
pub use table::{Layout, Table, quantile};
