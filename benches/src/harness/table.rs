//! Times a case's sides in short alternating rounds, so that drift in the machine hits all alike.

use std::thread;
use std::time::{Duration, Instant};

use super::{Case, Report, Side, Subject, Target, grouped, verdict};

const MIN_ROUNDS: usize = 5;
/// Latencies per thread and round. The stopwatch would stretch a fast case's round many times over.
const MAX_SAMPLES: usize = 100_000;
const MAX_ROW_TIME: Duration = Duration::from_secs(1);

/// Cases that are printed together.
#[derive(Debug)]
pub struct Table {
    /// The heading.
    pub title: &'static str,
    /// What is measured, and how.
    pub(crate) caption: &'static str,
    /// The shape of the rows.
    pub layout: Layout,
    /// Shared among the rows that are wanted, so that a filter buys more rounds.
    pub(crate) budget: Duration,
    /// The rows.
    pub cases: Vec<Case>,
}

/// The shape of a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    /// A row for each peer, with the speed-up over it.
    Ratios,
    /// The same, closed by the geometric mean of the speed-ups, which should reach this.
    RatiosWithMean(f64),
    /// A column for each side.
    Grid,
    /// A row for each side, with the percentiles of single calls.
    Percentiles,
}

impl Table {
    pub(crate) fn print(&self, report: &mut Report) {
        report.table(self.title, self.caption, &self.columns());
        let wanted = |case: &Case| -> Vec<usize> {
            let threads = case.threads.iter().copied();
            threads.filter(|&threads| report.wants(&case.row_name(threads))).collect()
        };
        let plan: Vec<_> = self.cases.iter().map(|case| (case, wanted(case))).collect();
        let rows: usize = plan.iter().map(|(_, threads)| threads.len()).sum();

        let mut speed_ups = Vec::new();
        for (case, wanted) in plan.into_iter().filter(|(_, wanted)| !wanted.is_empty()) {
            let mut subjects: Vec<_> = case.sides.iter().map(|side| side.build()).collect();
            for threads in wanted {
                let row = Row {
                    case,
                    threads,
                    subjects: &mut subjects,
                    time: MAX_ROW_TIME.min(self.budget / rows as u32),
                };
                match self.layout {
                    Layout::Grid => row.print_across(report, self.cases[0].sides.len()),
                    Layout::Percentiles => row.print_percentiles(report),
                    _ => speed_ups.extend(row.print_ratios(report)),
                }
                for (subject, side) in subjects.iter_mut().zip(&case.sides) {
                    if let Err(fault) = subject.verify() {
                        report.fault(&format!("{}, {}", case.row_name(threads), side.name), &fault);
                    }
                }
            }
        }
        if let (Layout::RatiosWithMean(target), 2..) = (self.layout, rows) {
            let logs: f64 = speed_ups.iter().map(|speed_up| speed_up.ln()).sum();
            let mean = (logs / speed_ups.len() as f64).exp();
            let judged = judge(mean, Some(Target::Faster(target)));
            let blanks = [const { String::new() }; 3];
            report.row("geometric mean", &[blanks, judged].concat());
        }
    }

    fn columns(&self) -> Vec<&str> {
        let mut columns = vec!["case"];
        match self.layout {
            Layout::Grid => columns.extend(self.cases[0].sides.iter().map(|side| &*side.name)),
            Layout::Percentiles => columns.extend([
                "limiter",
                "p50 ns",
                "p99 ns",
                "p99.9 ns",
                "our p99's speed-up",
                "target",
                "met",
            ]),
            _ => columns.extend(["against", "our ns", "its ns", "speed-up", "target", "met"]),
        }
        columns
    }
}

/// A case on one number of threads.
struct Row<'a> {
    case: &'a Case,
    threads: usize,
    subjects: &'a mut [Subject],
    time: Duration,
}

impl Row<'_> {
    fn print_ratios(mut self, report: &mut Report) -> Vec<f64> {
        let nanos = self.nanos_per_call();
        let ours = nanos[0];
        let peers = self.case.sides.iter().zip(nanos).skip(1);
        let print = |(peer, theirs): (&Side, f64)| {
            let times = [peer.name.clone(), figure(ours), figure(theirs)];
            let judged = judge(theirs / ours, peer.target(self.threads));
            report.row(&self.name(), &[times, judged].concat());
            theirs / ours
        };
        peers.map(print).collect()
    }

    fn print_across(mut self, report: &mut Report, columns: usize) {
        let mut cells: Vec<_> = self.nanos_per_call().into_iter().map(figure).collect();
        cells.resize(columns, String::new());
        report.row(&self.name(), &cells);
    }

    fn print_percentiles(mut self, report: &mut Report) {
        let threads = self.threads;
        let sides = self.medians(|subject, calls| {
            let mut latencies = subject.latencies(threads, calls.min(MAX_SAMPLES * threads));
            [0.5, 0.99, 0.999].map(|share| quantile(&mut latencies, share))
        });
        let [_, our_p99, _] = sides[0];
        for (side, percentiles @ [_, p99, _]) in self.case.sides.iter().zip(sides) {
            let mut cells = vec![side.name.clone()];
            cells.extend(percentiles.map(|nanos| grouped(nanos as usize)));
            cells.extend(judge(p99 / our_p99, side.target(threads)));
            report.row(&self.name(), &cells);
        }
    }

    fn name(&self) -> String {
        self.case.row_name(self.threads)
    }

    fn nanos_per_call(&mut self) -> Vec<f64> {
        let threads = self.threads;
        self.medians(|subject, calls| [subject.nanos_per_call(threads, calls)]).concat()
    }

    /// For each side, the median over the rounds of each figure that `measure` gives.
    fn medians<const N: usize>(
        &mut self,
        measure: impl Fn(&mut Subject, usize) -> [f64; N],
    ) -> Vec<[f64; N]> {
        let deadline = Instant::now() + self.time;
        let (threads, round) = (self.threads, self.case.round);
        let mut sides: Vec<_> = (self.subjects.iter_mut())
            .map(|subject| (calls_per_round(subject, threads, round), subject, Vec::new()))
            .collect();
        for _ in (0..).take_while(|&done| done < MIN_ROUNDS || Instant::now() < deadline) {
            for (calls, subject, rounds) in &mut sides {
                rounds.push(measure(subject, *calls));
            }
        }
        let medians = |rounds: &[[f64; N]]| {
            std::array::from_fn(|figure| {
                let mut values: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
                quantile(&mut values, 0.5)
            })
        };
        sides.iter().map(|(_, _, rounds)| medians(rounds)).collect()
    }
}

/// Warms the subject up, and finds how many calls give each thread a round's worth of a core.
fn calls_per_round(subject: &mut Subject, threads: usize, round: Duration) -> usize {
    let cores = thread::available_parallelism().expect("the number of cores");
    let round = round.as_nanos() as f64 * threads.div_ceil(cores.get()) as f64;
    let mut calls = 16 * threads;
    // The very first calls may allocate, and would make the rounds far too short.
    subject.nanos_per_call(threads, calls);
    loop {
        let enough = (round / subject.nanos_per_call(threads, calls)).ceil() as usize;
        // A much shorter trial is no guide: its threads hardly met.
        if enough <= 8 * calls {
            return enough;
        }
        calls *= 8;
    }
}

/// The value that `share` of `values` lie below.
pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

fn judge(speed_up: f64, target: Option<Target>) -> [String; 3] {
    [
        format!("{speed_up:.2}x"),
        target.map_or_default(|target| target.to_string()),
        verdict(target.map(|target| speed_up >= target.speed_up())),
    ]
}

fn figure(nanos: f64) -> String {
    match nanos {
        ..10.0 => format!("{nanos:.2}"),
        ..100.0 => format!("{nanos:.1}"),
        _ => grouped(nanos.round() as usize),
    }
}
