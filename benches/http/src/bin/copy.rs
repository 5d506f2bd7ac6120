//! How closely a throttled copy keeps to its rate, on the real clock.

use std::io::{self, Read};
use std::time::Instant;

use ratesluice::io::{ThrottledReader, ThrottledWriter};
use ratesluice::{Limiter, Policy, Rate};
use tokio::io::AsyncReadExt;
use tokio::runtime::Builder;

const SECONDS: u64 = 2;

fn main() -> io::Result<()> {
    let runtime = Builder::new_current_thread().enable_time().build()?;
    let source = |bytes| Read::take(io::repeat(7), bytes);
    let async_source = |bytes| AsyncReadExt::take(tokio::io::repeat(7), bytes);
    let copies: [&dyn Fn(u64, Limiter) -> io::Result<u64>; 4] = [
        &|bytes, limiter| {
            io::copy(&mut ThrottledReader::new(source(bytes), limiter), &mut io::sink())
        },
        &|bytes, limiter| {
            io::copy(&mut source(bytes), &mut ThrottledWriter::new(io::sink(), limiter))
        },
        &|bytes, limiter| {
            let mut reader = ThrottledReader::new(async_source(bytes), limiter);
            runtime.block_on(tokio::io::copy(&mut reader, &mut tokio::io::sink()))
        },
        &|bytes, limiter| {
            let mut writer = ThrottledWriter::new(tokio::io::sink(), limiter);
            runtime.block_on(tokio::io::copy(&mut async_source(bytes), &mut writer))
        },
    ];

    println!("| policy | `Read` | `Write` | `AsyncRead` | `AsyncWrite` |");
    println!("|---|---|---|---|---|");
    for per_second in [1_000_000, 1_000_000_000] {
        let rate = Rate::per_second(per_second);
        for policy in [Policy::token_bucket(rate, 65_536), Policy::leaky_bucket(rate, 65_536)] {
            print!("| `{policy}` |");
            for copy in copies {
                let limiter = Limiter::new(policy);
                // A full bucket would give the copy a head start.
                let head_start = policy.burst().unwrap_or(0);
                limiter.try_acquire(head_start).expect("it starts full");
                let start = Instant::now();
                let moved = copy(SECONDS * per_second, limiter)?;
                let achieved = moved as f64 / start.elapsed().as_secs_f64();
                print!(" {:+.2}% |", 100.0 * (achieved / per_second as f64 - 1.0));
            }
            println!();
        }
    }
    Ok(())
}
