//! ratesluice timed beside its peers.
//!
//! ```text
//! cargo run --release -p ratesluice-benches [-- SECTION [FILTER]...]   # Markdown tables
//! cargo bench -p ratesluice-benches [-- FILTER]                        # the same cases in criterion
//! ```
//!
//! A row is measured if every filter occurs in its name or its table's title, in any letter case.

mod harness;
mod peers;
mod policies;
mod sections;

pub use harness::{Case, Layout, Report, Side, Subject, Table};
pub use sections::{SECTIONS, Section};
