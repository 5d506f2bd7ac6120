//! Prints the measurements as Markdown tables.

use std::env;
use std::process::ExitCode;

use ratesluice_benches::{Report, SECTIONS};

fn main() -> ExitCode {
    let mut args = env::args().skip(1);
    let wanted = args.next();
    let mut report = Report::new(args);
    for section in SECTIONS {
        if wanted.as_ref().is_none_or(|name| name == section.name) {
            section.print(&mut report);
        }
    }
    if report.is_empty() {
        let names = SECTIONS.map(|section| section.name).join("|");
        eprintln!("no row matches\nusage: ratesluice-benches [{names} [FILTER]...]");
        return ExitCode::FAILURE;
    }
    for fault in report.faults() {
        eprintln!("off its path: {fault}");
    }
    if report.faults().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
