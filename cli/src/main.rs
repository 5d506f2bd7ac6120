//! The `ratesluice` command. It runs the library's own limiters on a manual clock.

mod calendar;
mod compare;
mod gate;
mod input;
mod output;
mod peak;
mod progress;
mod replay;
mod report;
mod timeline;
mod trace;
mod traffic;
mod tune;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Compare rate-limiting policies, replay traffic through them, and choose a threshold
#[derive(Debug, Parser)]
#[command(name = "ratesluice", version)]
enum Command {
    /// Show policies side by side on built-in traffic; with no arguments, the textbook demo
    Compare(compare::Compare),
    /// Report what policies would have done to a recorded trace
    Replay(replay::Replay),
    /// Propose a policy from a trace, or from the results of a load test
    Tune(tune::Tune),
}

fn main() -> ExitCode {
    let out = &mut anstream::stdout().lock();
    let outcome = match Command::parse() {
        Command::Compare(compare) => compare.run(out),
        Command::Replay(replay) => replay.run(out),
        Command::Tune(tune) => tune.run(out),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            // If standard error is closed too, the exit code is all that can be said.
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A reader such as `head` has seen all that it wants.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
