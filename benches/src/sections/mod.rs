//! The cases.

mod batches;
mod decisions;
mod far_apart;
mod flood;
mod keyed;
mod plans;
mod sweep;
mod waiting;

use crate::harness::{Report, Table};

/// Measurements that are asked for by one name.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    /// The name on the command line.
    pub name: &'static str,
    /// What is measured by repeating one call.
    pub tables: fn() -> Vec<Table>,
    /// What is measured by playing a scenario through.
    scenarios: &'static [fn(&mut Report)],
}

impl Section {
    /// Measures and prints the rows that `report` wants.
    pub fn print(&self, report: &mut Report) {
        for table in (self.tables)() {
            table.print(report);
        }
        for scenario in self.scenarios {
            scenario(report);
        }
    }
}

/// Every section, in the order of printing.
pub const SECTIONS: [Section; 8] = [
    Section { name: "core", tables: decisions::throughput, scenarios: &[] },
    Section { name: "latency", tables: decisions::latency, scenarios: &[far_apart::far_apart] },
    Section {
        name: "waiting",
        tables: waiting::tables,
        scenarios: &[
            waiting::allocations,
            waiting::fairness,
            waiting::pacing,
            waiting::abandonment,
        ],
    },
    Section { name: "keyed", tables: keyed::tables, scenarios: &[] },
    Section { name: "batches", tables: batches::tables, scenarios: &[] },
    Section { name: "plans", tables: plans::tables, scenarios: &[plans::snapshots] },
    Section { name: "memory", tables: Vec::new, scenarios: &[keyed::memory, flood::flood] },
    Section { name: "sweep", tables: sweep::tables, scenarios: &[sweep::long_idle, sweep::memory] },
];
