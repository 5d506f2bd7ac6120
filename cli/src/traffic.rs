//! Made-up traffic that shows how policies differ.

use anyhow::{Result, ensure};
use ratesluice::{Policy, Rate};

use crate::calendar::{self, Start};
use crate::input::unit::nanos_in;
use crate::output::{self, count, duration};
use crate::trace::{MAX_SPAN, Request, Trace};

const MAX_REQUESTS: u64 = 10_000_000;
const CLUMPS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pattern {
    /// Evenly spaced
    Steady,
    /// In four clumps
    Burst,
    /// Half just before the first policy's period ends, and half just after
    Boundary,
    /// At random times (a Poisson process)
    Random,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Traffic")]
pub struct Traffic {
    /// How the requests arrive
    #[arg(long = "traffic", value_name = "PATTERN", default_value = "steady")]
    pub pattern: Pattern,

    /// How many arrive [default: twice the first policy's count, or four times its burst]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_REQUESTS))]
    requests: Option<u64>,

    /// Their mean rate, such as 100/s [default: twice the first policy's]
    #[arg(long)]
    rate: Option<Rate>,

    /// The seed of random traffic
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Traffic {
    /// The requests, sized by default to overload `policy`, and a line that describes them.
    pub fn generate(&self, policy: Policy) -> Result<(Trace, String)> {
        let doubled = policy.rate().count().max(1).saturating_mul(2);
        let burst = policy.burst().or(policy.capacity()).unwrap_or(0);
        let enough = doubled.max(burst.saturating_mul(4)).min(MAX_REQUESTS);
        let requests = self.requests.unwrap_or(enough);
        let rate = self.rate.unwrap_or(Rate::new(doubled, policy.rate().period()));
        ensure!(rate.count() > 0, "--rate must be above zero");

        let evenly = |index: u64| {
            let at =
                u128::from(index) * u128::from(nanos_in(rate.period())) / u128::from(rate.count());
            u64::try_from(at).unwrap_or(u64::MAX)
        };
        let gap = rate.period().as_nanos() as f64 / rate.count() as f64;
        let indices = 0..requests;
        let (times, how): (Vec<u64>, _) = match self.pattern {
            Pattern::Steady => (indices.map(evenly).collect(), format!("{} apart", duration(gap))),
            Pattern::Burst => {
                let size = requests.div_ceil(CLUMPS);
                let how = format!("{} at once every {}", count(size), duration(gap * size as f64));
                (indices.map(|index| evenly(index - index % size)).collect(), how)
            }
            Pattern::Boundary => {
                let sides = around_boundary(policy);
                let [before, after] = sides.map(|side| output::duration(side as f64));
                let times = indices.map(|index| sides[(2 * index / requests) as usize]);
                (times.collect(), format!("half at {before} and half at {after}"))
            }
            Pattern::Random => {
                let mut random = fastrand::Rng::with_seed(self.seed);
                let times = indices.scan(0.0, |at, _| {
                    *at -= gap * (1.0 - random.f64()).ln();
                    Some(*at as u64)
                });
                let how = format!("{} apart on average (seed {})", duration(gap), self.seed);
                (times.collect(), how)
            }
        };
        ensure!(times.iter().all(|&at| at <= MAX_SPAN), "that traffic would last over 100 years");
        let trace = Trace::made_up(times.into_iter().map(|at| Request { at, cost: 1 }).collect());
        Ok((trace, format!("{}, {how}", output::counted(requests as usize, "request"))))
    }
}

/// A sixtieth of a period before, and after, the end of one.
fn around_boundary(policy: Policy) -> [u64; 2] {
    let period = nanos_in(policy.rate().period());
    let margin = period / 60;
    // A month or an offset moves the boundary.
    let end = calendar::is_fixed_window(&policy)
        .then(|| Start::MadeUp.window_ends(policy).find(|&end| end >= margin));
    let end = end.flatten().unwrap_or(period);
    [end - margin, end.saturating_add(margin)]
}
