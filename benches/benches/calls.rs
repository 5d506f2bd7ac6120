//! Every case that is measured in time per call, under criterion.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode};
use ratesluice_benches::{Layout, SECTIONS, Subject, Table};

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(20)
        .nresamples(10_000)
        .configure_from_args();
    for section in SECTIONS {
        for table in (section.tables)() {
            if table.layout != Layout::Percentiles {
                bench(&mut criterion, section.name, &table);
            }
        }
    }
    criterion.final_summary();
}

fn bench(criterion: &mut Criterion, section: &str, table: &Table) {
    let mut group = criterion.benchmark_group(format!("{section}: {}", table.title));
    // Samples of equal length, because threads barely overlap in a short one.
    group.sampling_mode(SamplingMode::Flat);
    for case in &table.cases {
        for side in &case.sides {
            // Built on first use, so that what the filter leaves out costs nothing.
            let mut built = None;
            for &threads in case.threads {
                let id = BenchmarkId::new(case.row_name(threads), &side.name);
                group.bench_function(id, |bencher| {
                    let subject = built.get_or_insert_with(|| side.build());
                    bencher.iter_custom(|calls| {
                        let nanos = subject.nanos_per_call(threads, calls as usize);
                        Duration::from_secs_f64(nanos * calls as f64 / 1e9)
                    });
                });
            }
            if let Some(Err(fault)) = built.as_mut().map(Subject::verify) {
                panic!("off its path: {}, {}: {fault}", case.name, side.name);
            }
        }
    }
}
