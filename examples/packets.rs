//! Polices packets by source address and in total, on the packets' own timestamps.
//!
//! ```sh
//! cargo run --release --example packets
//! ```
//!
//! It reads no clock, and once it is warm it allocates nothing.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use ratesluice::{AtomicBucket, BucketRule, Keyed, ManualClock, Policy, PolicyError, Rate};

/// Costs are bytes.
const EACH_SOURCE: Policy = Policy::token_bucket(Rate::per_second(1_000_000), 64_000);
const IN_TOTAL: BucketRule = BucketRule::token_bucket(Rate::per_second(500_000_000), 1_000_000);
const SOURCES: u32 = 10_000;
pub(crate) const FLOODER: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 66);

pub(crate) struct Packet {
    pub(crate) time: Duration,
    pub(crate) source: Ipv4Addr,
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Forward,
    OverItsOwnLimit,
    OverTheTotal,
}

pub(crate) struct Policer {
    clock: ManualClock,
    sources: Keyed<Ipv4Addr>,
    total: AtomicBucket,
}

impl Policer {
    pub(crate) fn new() -> Result<Policer, PolicyError> {
        let clock = ManualClock::new();
        // With room made beforehand, not even a source's first packet allocates.
        let sources =
            Keyed::builder(EACH_SOURCE).clock(&clock).capacity(2 * SOURCES as usize).build()?;
        Ok(Policer { clock, sources, total: AtomicBucket::new() })
    }

    /// A source is asked first, so that its flood cannot use up the total.
    pub(crate) fn police(&mut self, batch: &[Packet], mut judged: impl FnMut(&Packet, Verdict)) {
        let Some(first) = batch.first() else { return };
        self.clock.advance_to(first.time);
        let mut packets = batch.iter();
        let calls = batch.iter().map(|packet| (&packet.source, packet.bytes));
        self.sources.try_acquire_each(calls, |answer| {
            let packet = packets.next().expect("one answer for each packet");
            let mut in_total = || self.total.try_acquire_mut(&IN_TOTAL, packet.bytes, packet.time);
            let verdict = match answer {
                Err(_) => Verdict::OverItsOwnLimit,
                Ok(()) if in_total().is_err() => Verdict::OverTheTotal,
                Ok(()) => Verdict::Forward,
            };
            judged(packet, verdict);
        });
    }
}

/// A packet each microsecond, of which one source sends every fourth.
pub(crate) fn traffic() -> impl Iterator<Item = Packet> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..).map(move |number| Packet {
        time: Duration::from_micros(number),
        source: if number % 4 == 0 { FLOODER } else { (0x0a00_0000 + rng.u32(..SOURCES)).into() },
        bytes: rng.u64(64..=1_500),
    })
}

fn main() -> Result<(), PolicyError> {
    const PACKETS: usize = 10_000_000;
    let (mut policer, mut traffic, mut batch) =
        (Policer::new()?, traffic(), Vec::with_capacity(64));
    let (mut counts, start) = ([0; 3], Instant::now());
    for _ in 0..PACKETS / 64 {
        batch.clear();
        batch.extend(traffic.by_ref().take(64));
        policer.police(&batch, |_, verdict| counts[verdict as usize] += 1);
    }
    let [forwarded, over_its_own, over_the_total] = counts;
    println!("{PACKETS} packets in {:.0?}", start.elapsed());
    println!("{forwarded:>9} forwarded");
    println!("{over_its_own:>9} over their source's limit");
    println!("{over_the_total:>9} over the total");
    Ok(())
}
