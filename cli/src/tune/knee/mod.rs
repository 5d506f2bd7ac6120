//! The knee of a load test: where throughput stops growing and latency climbs.
//!
//! Below the knee, throughput is proportional to load; above it, throughput is flat. Each way to
//! split the runs in two is scored by how far they lie from those two lines, and the best split is
//! the candidate. It is a knee only if throughput really stalls after it and latency really climbs.
//! Lines are medians and distances are ratios, so a few wild runs move neither.

use std::fmt;

/// More loads than this are pooled with their neighbours, since scoring the splits is quadratic.
const MAX_STEPS: usize = 500;

/// Throughput has stalled if it grows by less than this power of the load.
const STALLED_GROWTH: f64 = 0.3;

/// The bounds on what share of a difference is put down to noise. Between them, the runs' own
/// scatter decides.
const LEAST_NOISE: f64 = 0.04;
const MOST_NOISE: f64 = 0.15;

/// Throughputs within this ratio of each other are as good as equal.
const ABOUT_EQUAL: f64 = 0.9;

/// Latency has climbed if it is this many times what it was at light load.
const LATENCY_CLIMB: f64 = 1.5;

/// Throughput has collapsed if it stays below this share of what lower loads reached.
const COLLAPSED: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Above zero.
    pub load: f64,
    pub throughput: f64,
    pub latency: f64,
}

#[derive(Debug)]
pub struct Knee {
    /// The lowest load tested that comes near the knee's throughput.
    pub load: f64,
    pub throughput: f64,
    pub latency_below: f64,
    pub latency_above: f64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NoKnee {
    TooFewLoads,
    StillGrowing,
    NeverGrows,
    LatencyIsFlat,
    CollapsesFirst,
}

impl fmt::Display for NoKnee {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            NoKnee::TooFewLoads => "it takes at least three different loads to show one",
            NoKnee::StillGrowing => "throughput still grows at the highest load; test higher loads",
            NoKnee::NeverGrows => "throughput does not grow from the lowest load; test lower loads",
            NoKnee::LatencyIsFlat => {
                "throughput stops growing but latency does not climb; the load generator or \
                 another limiter may be what holds it back"
            }
            NoKnee::CollapsesFirst => "the collapse comes first; test more loads just below it",
        })
    }
}

/// One run for each load, in rising order: the median of the runs at that load.
pub fn steps(runs: &[Run]) -> Vec<Run> {
    let mut runs = runs.to_vec();
    runs.sort_by(|a, b| a.load.total_cmp(&b.load));
    let steps: Vec<Run> = runs.chunk_by(|a, b| a.load == b.load).map(typical).collect();
    steps.chunks(steps.len().div_ceil(MAX_STEPS).max(1)).map(typical).collect()
}

/// How many [`steps`] come before throughput collapses for good, if it does.
pub fn collapse(steps: &[Run]) -> Option<usize> {
    (1..steps.len()).find(|&at| {
        let mut before: Vec<f64> = steps[..at].iter().map(|run| run.throughput).collect();
        before.sort_by(f64::total_cmp);
        // The second highest, since the highest may be one wild run.
        let reached = before[at.saturating_sub(2)];
        let has_fallen = |run: &Run| run.throughput < COLLAPSED * reached;
        // So may a lone first run, if the others go on to rise.
        let has_risen = |run: &Run| at == 1 && run.throughput > steps[at].throughput;
        steps[at..].iter().all(|run| has_fallen(run) && !has_risen(run))
    })
}

/// Finds the knee among [`steps`].
pub fn find(steps: &[Run]) -> Result<Knee, NoKnee> {
    let Some(at) = collapse(steps) else {
        return fit(steps);
    };
    // A collapsed service may fail fast, so its latency counts only if the rest shows no knee.
    fit(&steps[..at]).or_else(|_| fit(steps)).or(Err(NoKnee::CollapsesFirst))
}

fn fit(steps: &[Run]) -> Result<Knee, NoKnee> {
    let split = Split::best(steps).ok_or(NoKnee::TooFewLoads)?;
    if !split.stalls() {
        return Err(NoKnee::StillGrowing);
    }
    let throughput = split.capacity();
    let reaches = |run: &Run| !split.is_fluke(run) && run.throughput >= ABOUT_EQUAL * throughput;
    let reached = steps.iter().position(reaches);
    let reached = reached.filter(|&index| index > 0 && growth(&steps[..=index]) > 0.0);
    let reached = reached.ok_or(NoKnee::NeverGrows)?;

    let latency_below = typical(&steps[..reached.min(split.rising.len())]).latency;
    let latency_above = split.overloaded.latency;
    if latency_above <= LATENCY_CLIMB * latency_below {
        return Err(NoKnee::LatencyIsFlat);
    }
    Ok(Knee { load: steps[reached].load, throughput, latency_below, latency_above })
}

/// The steps, divided into a rise and a plateau.
struct Split<'a> {
    steps: &'a [Run],
    rising: &'a [Run],
    flat: &'a [Run],
    /// Throughput per load during the rise.
    slope: f64,
    /// The typical run of the plateau's far half.
    overloaded: Run,
}

impl Split<'_> {
    fn best(steps: &[Run]) -> Option<Split<'_>> {
        if steps.len() < 3 {
            return None;
        }
        let splits = (1..steps.len()).map(|at| steps.split_at(at));
        let scored = splits.map(|split| (split, misfit(split)));
        let ((rising, flat), _) = scored.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Split {
            steps,
            rising,
            flat,
            slope: median(rising.iter().map(efficiency)),
            overloaded: typical(&flat[flat.len() / 2..]),
        })
    }

    /// Whether throughput falls short of the load and stops growing, by more than noise explains.
    fn stalls(&self) -> bool {
        let scatter = spread(self.rising.iter().map(efficiency)) / self.rising.len() as f64;
        let beyond_noise = 1.0 + (6.0 * scatter).clamp(LEAST_NOISE, MOST_NOISE);
        let highest = self.steps[self.steps.len() - 1].load;
        let well_below = self.steps.iter().rposition(|run| run.load * beyond_noise <= highest);
        let last_runs = &self.steps[well_below.unwrap_or(0).min(self.rising.len())..];
        efficiency(&self.overloaded) * beyond_noise <= self.slope
            && growth(last_runs) <= STALLED_GROWTH
    }

    /// The plateau's throughput. It may sag or collapse under overload, so its start counts too,
    /// and so does any run of the rise whose latency had not yet climbed half way.
    fn capacity(&self) -> f64 {
        let start = &self.flat[..self.flat.len().min(5)];
        let (light, overloaded) = (typical(self.rising).latency, self.overloaded.latency);
        let half_way = if overloaded > light { (light * overloaded).sqrt() } else { f64::INFINITY };
        let healthy =
            self.rising.iter().filter(|run| !self.is_fluke(run) && run.latency <= half_way);
        let runs = healthy.copied().chain([typical(start), typical(self.flat)]);
        runs.map(|run| run.throughput).fold(0.0, f64::max)
    }

    fn is_fluke(&self, run: &Run) -> bool {
        ABOUT_EQUAL * efficiency(run) > self.slope
    }
}

fn efficiency(run: &Run) -> f64 {
    run.throughput / run.load
}

/// How far runs lie from a line through zero, followed by a level line.
fn misfit((rising, flat): (&[Run], &[Run])) -> f64 {
    spread(rising.iter().map(efficiency)) + spread(flat.iter().map(|run| run.throughput))
}

/// The sum of the values' distances from their median, as ratios. No one value adds more than 1.
fn spread(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let middle = median(values.clone());
    let distance = |value: f64| {
        if value == middle { 0.0 } else { (value / middle).ln().abs().min(1.0) }
    };
    values.map(distance).sum()
}

/// The power of the load by which throughput grows: 1 if in proportion, 0 if not at all.
/// It is the median over all pairs of runs.
fn growth(runs: &[Run]) -> f64 {
    let pairs = runs
        .iter()
        .enumerate()
        .flat_map(|(index, low)| runs[index + 1..].iter().map(move |high| (low, high)));
    let power = |(low, high): (&Run, &Run)| match high.throughput {
        0.0 => 0.0,
        _ => (high.throughput / low.throughput).ln() / (high.load / low.load).ln(),
    };
    median(pairs.map(power))
}

fn typical(runs: &[Run]) -> Run {
    Run {
        load: median(runs.iter().map(|run| run.load)),
        throughput: median(runs.iter().map(|run| run.throughput)),
        latency: median(runs.iter().map(|run| run.latency)),
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
mod tests;
