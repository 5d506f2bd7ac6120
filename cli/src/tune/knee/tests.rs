use std::assert_matches;

use super::*;

/// Runs at these loads against a service that queues what exceeds 1,000 a second.
fn service(loads: impl Iterator<Item = f64>, throughput: impl Fn(f64) -> f64) -> Vec<Run> {
    let run = |load: f64| Run {
        load,
        throughput: throughput(load),
        latency: 5.0 + 5.0 * (load / 1e3).min(1.0).powi(4) + (load - 1e3).max(0.0) / 5.0,
    };
    loads.map(run).collect()
}

fn by_steps_of(step: u32, last: u32) -> impl Iterator<Item = f64> {
    (1..=last / step).map(move |index| f64::from(index * step))
}

fn knee_of(runs: &[Run]) -> Result<f64, NoKnee> {
    find(&steps(runs)).map(|knee| knee.throughput)
}

/// The outcome under each of 300 draws of noise: 5% in throughput and 20% in latency.
fn under_noise(runs: &[Run]) -> impl Iterator<Item = Result<f64, NoKnee>> {
    (0..300).map(move |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut runs = runs.to_vec();
        for run in &mut runs {
            run.throughput *= 0.95 + 0.1 * random.f64();
            run.latency *= 0.8 + 0.4 * random.f64();
        }
        random.shuffle(&mut runs);
        knee_of(&runs)
    })
}

#[test]
fn noise_and_order_do_not_move_the_knee() {
    let capped = |load: f64| load.min(1e3);
    let collapsing = |load: f64| {
        if load <= 1e3 { load } else { (2e3 - load).max(0.0) }
    };
    let doubling = || (0..9).map(|power| 31.25 * f64::from(1 << power));
    let tests = [
        service(by_steps_of(200, 2_000), capped),
        service(by_steps_of(50, 1_500), capped),
        service(by_steps_of(300, 9_000), capped),
        service(by_steps_of(200, 1_600).chain(by_steps_of(200, 1_600)), capped),
        service(by_steps_of(200, 2_400), collapsing),
        service(doubling(), capped),
        service(doubling(), |load| 1e3 * (load / 1e3).tanh()),
    ];
    for (index, runs) in tests.iter().enumerate() {
        for knee in under_noise(runs) {
            assert!(matches!(knee, Ok(850.0..1_060.0)), "test {index}: {knee:?}");
        }
    }
}

#[test]
fn one_wild_run_does_not_raise_or_hide_the_knee() {
    for wild in 0..12 {
        for factor in [0.0, 0.5, 1.4, 10.0] {
            let mut runs = service(by_steps_of(200, 2_400), |load| load.min(1e3));
            runs[wild].throughput *= factor;
            runs[wild].latency *= 20.0;
            assert_eq!(knee_of(&runs), Ok(1e3), "run {wild} times {factor}");
        }
    }
}

#[test]
fn a_clean_test_need_go_only_a_little_past_the_knee() {
    let runs = service(by_steps_of(50, 1_100), |load| load.min(1e3));
    assert_eq!(knee_of(&runs), Ok(1e3));
}

#[test]
fn connections_serve_as_load() {
    // The Universal Scalability Law: this throughput peaks at 9,038 with 31 connections.
    let run = |load: f64| {
        let latency = 1.0 + 0.05 * (load - 1.0) + 0.001 * load * (load - 1.0);
        Run { load, throughput: 1e3 * load / latency, latency }
    };
    let runs: Vec<Run> = by_steps_of(1, 64).map(run).collect();
    assert_matches!(knee_of(&runs), Ok(8_000.0..9_038.0));
}

#[test]
fn noise_does_not_make_a_knee() {
    let tests = [
        service(by_steps_of(200, 2_000), |load| load),
        service(by_steps_of(50, 2_000), |load| load),
        service(by_steps_of(400, 4_000), |load| load.powf(0.8)),
    ];
    for runs in tests {
        under_noise(&runs).for_each(|knee| assert_eq!(knee, Err(NoKnee::StillGrowing)));
    }
}

#[test]
fn the_reason_for_no_knee_is_given() {
    let saturated = service(by_steps_of(1_000, 5_000), |_| 1e3);
    assert_eq!(knee_of(&saturated), Err(NoKnee::NeverGrows));
    assert_eq!(knee_of(&saturated[..2]), Err(NoKnee::TooFewLoads));
    let throttled = service(by_steps_of(50, 500), |load| load.min(200.0));
    assert_eq!(knee_of(&throttled), Err(NoKnee::LatencyIsFlat));
}

#[test]
fn a_collapse_is_found_and_hides_no_knee() {
    let capped = service(by_steps_of(200, 1_600), |load| load.min(1e3));
    for (throughput, latency) in [(0.0, 0.0), (0.0, 3e4), (12.0, 1.0)] {
        let fallen = by_steps_of(2_000, 12_000).map(|load| Run { load, throughput, latency });
        let runs: Vec<Run> = capped.iter().copied().chain(fallen).collect();
        assert_eq!(collapse(&runs), Some(capped.len()));
        assert_eq!(knee_of(&runs), Ok(1e3));
    }
    for wild in 0..capped.len() {
        let mut runs = capped.clone();
        runs[wild].throughput *= 100.0;
        assert_eq!(collapse(&runs), None, "run {wild}");
    }
}

#[test]
fn a_fall_with_fast_failures_is_not_taken_for_a_saturated_start() {
    let mut runs = service((7..=10).map(|step| f64::from(step) * 100.0), |load| load);
    runs.push(Run { load: 1_100.0, throughput: 500.0, latency: 1.0 });
    assert_eq!(knee_of(&runs), Err(NoKnee::LatencyIsFlat));
    runs[4].throughput = 0.0;
    assert_eq!(knee_of(&runs), Err(NoKnee::CollapsesFirst));
}
