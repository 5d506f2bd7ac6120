//! Random mixes of all the verbs, with every answer compared to the rational model's.

use std::time::Duration;

use fastrand::Rng;
use ratesluice::{Algorithm, Denied, Keyed, ManualClock, Policy, Reservation};

use crate::gate::Gate;
use crate::model::{Answer, ChargeId, Lean, Model};
use crate::random;
use crate::support::{YEAR, cases, ns};

const SEEDS: u64 = 25;
const STEPS: usize = 60;

/// The model knows nothing of saturation, so a run books nothing further ahead than this.
const REACH: Duration = YEAR.saturating_mul(9);

/// A charge that is yet to be settled or cancelled.
struct Open<'a> {
    id: ChargeId,
    cost: u64,
    turn: Duration,
    receipt: Receipt<'a>,
}

enum Receipt<'a> {
    Grant(ratesluice::Grant<'a>),
    Reservation(Reservation<'a>),
}

/// One limiter or key, and the model states that agree with all that it has said.
struct Cell<'a> {
    gate: &'a Gate,
    clock: &'a ManualClock,
    policy: Policy,
    states: Vec<Model>,
    open: Vec<Open<'a>>,
    charges: ChargeId,
    history: Vec<String>,
}

impl<'a> Cell<'a> {
    fn new(gate: &'a Gate, clock: &'a ManualClock, seed: u64) -> Cell<'a> {
        let policy = gate.policy();
        let states = vec![Model::new(policy, clock.now())];
        let history = vec![format!("seed {seed}: {policy} at {:?}", clock.now())];
        Cell { gate, clock, policy, states, open: Vec::new(), charges: 0, history }
    }

    fn apply(&mut self, step: String, change: impl FnMut(&mut Model)) {
        self.history.push(step);
        self.states.iter_mut().for_each(change);
    }

    /// Keeps the states that `agree`; the test fails if none does.
    fn observe(
        &mut self,
        said: String,
        agree: impl Fn(&Model) -> bool,
        expected: impl Fn(&Model) -> String,
    ) {
        let (agreeing, others): (Vec<_>, Vec<_>) = self.states.drain(..).partition(agree);
        if agreeing.is_empty() {
            let expected: Vec<_> = others.iter().map(expected).collect();
            panic!(
                "{}\n{said}\nbut the model says {}",
                self.history.join("\n"),
                expected.join(" or ")
            );
        }
        self.states = agreeing;
    }

    fn observe_answer(
        &mut self,
        call: &str,
        cost: u64,
        max_wait: Duration,
        result: Result<Duration, Denied>,
    ) {
        let (answer, lifetime_left) = (Answer::of(result), self.lifetime_left());
        let is_never = matches!(answer, Answer::Refused { retry_after: None, .. });
        let outlives = |model: &Model| {
            model.wait(cost, Lean::Lenient).is_some_and(|wait| wait > lifetime_left)
        };
        self.observe(
            format!("{call} = {answer:?}"),
            |model| model.allows(cost, max_wait, &answer) || (is_never && outlives(model)),
            |model| format!("{:?}", model.answer(cost, max_wait, Lean::Exact)),
        );
    }

    fn book(&mut self, call: String, cost: u64, delay: Duration, receipt: Receipt<'a>) {
        self.charges += 1;
        let id = self.charges;
        self.apply(format!("#{id} = {call}: cost {cost}, delay {delay:?}"), |model| {
            model.charge(id, cost, delay)
        });
        self.open.push(Open { id, cost, turn: self.clock.now() + delay, receipt });
    }

    fn try_acquire(&mut self, cost: u64) {
        let (call, result) = (format!("try_acquire({cost})"), self.gate.try_acquire(cost));
        self.observe_answer(
            &call,
            cost,
            Duration::ZERO,
            result.as_ref().map(|_| Duration::ZERO).map_err(|d| *d),
        );
        if let Ok(grant) = result {
            assert_eq!(grant.cost(), cost);
            self.book(call, cost, Duration::ZERO, Receipt::Grant(grant));
        }
    }

    fn try_acquire_some(&mut self, least: u64, most: u64) {
        let (call, available) =
            (format!("try_acquire_some({least}..={most})"), self.gate.available());
        match self.gate.try_acquire_some(least..=most) {
            Ok(grant) => {
                let cost = grant.cost();
                assert!(
                    cost >= least && cost == most.min(available),
                    "{:#?}\n{call} = {cost}",
                    self.history
                );
                self.book(call, cost, Duration::ZERO, Receipt::Grant(grant));
            }
            Err(denied) => self.observe_answer(&call, least, Duration::ZERO, Err(denied)),
        }
    }

    fn reserve(&mut self, cost: u64, max_wait: Duration) {
        let (call, result) =
            (format!("reserve({cost}, {max_wait:?})"), self.gate.reserve(cost, max_wait));
        self.observe_answer(
            &call,
            cost,
            max_wait,
            result.as_ref().map(Reservation::delay).map_err(|d| *d),
        );
        if let Ok(reservation) = result {
            self.book(call, cost, reservation.delay(), Receipt::Reservation(reservation));
        }
    }

    /// Settles or cancels an open charge: more often than not, the latest.
    fn close(&mut self, rng: &mut Rng) {
        let Some(last) = self.open.len().checked_sub(1) else { return };
        let Open { id, cost, turn, receipt } =
            self.open.remove(if rng.bool() { last } else { rng.usize(..=last) });
        let grant = match receipt {
            Receipt::Grant(grant) => grant,
            Receipt::Reservation(reservation) if rng.u8(..4) == 0 => reservation.into_grant(),
            Receipt::Reservation(reservation) => {
                if rng.bool() {
                    reservation.cancel()
                } else {
                    reservation.into_owned().cancel()
                }
                self.history.push(format!("#{id}.cancel()"));
                self.states =
                    self.states.drain(..).flat_map(|model| model.cancel(id, cost, turn)).collect();
                return self.states.dedup();
            }
        };
        let extra = random::cost(rng, self.policy) * rng.u64(1..3);
        let actual = if rng.bool() && self.can_owe(extra) {
            cost + extra
        } else {
            cost - random::up_to(rng, cost)
        };
        if rng.bool() {
            grant.settle(actual)
        } else {
            grant.into_owned().settle(actual)
        }
        self.apply(format!("#{id}.settle({actual})"), |model| model.settle(id, cost, actual));
    }

    fn lifetime_left(&self) -> Duration {
        random::lifetime(self.policy).saturating_sub(self.clock.now())
    }

    fn can_owe(&self, cost: u64) -> bool {
        self.states.iter().all(|model| model.can_owe(cost, REACH))
    }

    fn can_change_to(&self, policy: Policy) -> bool {
        // Rounding can leave the limiter a turn to come where the model has none.
        let has_turn_to_come = self.open.iter().any(|open| open.turn > self.clock.now());
        !(has_turn_to_come && random::is_bucket(policy.algorithm()))
            && self.states.iter().cloned().all(|mut model| {
                let can_follow = !model.has_turn_to_come();
                model.set_policy(policy);
                can_follow && model.can_owe(0, REACH)
            })
    }

    fn changed_to(&mut self, call: &str, policy: Policy) {
        self.policy = policy;
        self.apply(format!("{call}({policy})"), |model| model.set_policy(policy));
    }

    /// The verbs that change nothing, which run after every step.
    fn inspect(&mut self, rng: &mut Rng) {
        let (available, status) = (self.gate.available(), self.gate.status());
        assert_eq!(
            (status.limit(), status.remaining()),
            (self.policy.limit(), available),
            "{:#?}",
            self.history
        );
        if available > 0 {
            assert_eq!(status.used(), status.limit() - available, "{:#?}", self.history);
        }
        for cost in [available, available + 1, random::cost(rng, self.policy)] {
            let result = self.gate.peek(cost).map(|()| Duration::ZERO);
            assert_eq!(
                result.is_ok(),
                cost <= available,
                "{:#?}\npeek({cost}); {available} available",
                self.history
            );
            self.observe_answer(&format!("peek({cost})"), cost, Duration::ZERO, result);
        }
        let reset_after = status.reset_after();
        let lifetime_left = self.lifetime_left();
        self.observe(
            format!("reset_after() = {reset_after:?}"),
            |model| {
                let [soonest, latest] =
                    [Lean::Lenient, Lean::Strict].map(|lean| model.reset_after(lean));
                let never_in_its_lifetime = reset_after == Duration::MAX && soonest > lifetime_left;
                (soonest..=latest).contains(&reset_after) || never_in_its_lifetime
            },
            |model| format!("{:?}", model.reset_after(Lean::Exact)),
        );
    }

    fn call_a_verb(&mut self, rng: &mut Rng) {
        let cost = random::cost(rng, self.policy);
        match rng.u8(..40) {
            0..=9 => self.try_acquire(cost),
            10..=13 => self.try_acquire_some(random::up_to(rng, cost), cost),
            14..=25 => {
                let wait = self.states[0].wait(cost, Lean::Exact).unwrap_or(REACH);
                let choices = [
                    REACH,
                    REACH,
                    wait,
                    wait.saturating_sub(ns(1)),
                    random::interval(rng, self.policy),
                ];
                self.reserve(cost, rng.choice(choices).unwrap().min(REACH));
            }
            26..=36 => self.close(rng),
            37 | 38 => {
                let duration =
                    random::interval(rng, self.policy).min(REACH).min(self.lifetime_left());
                self.gate.pause(duration);
                self.apply(format!("pause({duration:?})"), |model| model.pause(duration));
            }
            _ => {
                self.gate.reset();
                let new = Model::new(self.policy, self.clock.now());
                self.apply("reset()".into(), |model| *model = new.clone());
            }
        }
    }

    /// A time to let pass, which often ends on a turn or a nanosecond short of it.
    fn idle_time(&self, rng: &mut Rng) -> Duration {
        match self.states[0].wait(random::cost(rng, self.policy), Lean::Exact) {
            Some(wait) if rng.bool() => wait.saturating_sub(ns(rng.u64(..2))),
            _ => random::interval(rng, self.policy),
        }
    }
}

/// Cells of one store, on one clock.
struct Run<'a> {
    rng: Rng,
    clock: &'a ManualClock,
    cells: Vec<Cell<'a>>,
    /// Which of the cells are keys with a policy of their own.
    has_own_policy: Vec<bool>,
    lifetime: Duration,
}

impl Run<'_> {
    fn step(&mut self) {
        let chosen = self.rng.usize(..self.cells.len());
        match self.rng.u8(..40) {
            0..=10 => self.advance(chosen),
            11 => self.change_the_stores_policy(),
            12 | 13 => self.change_a_keys_policy(chosen),
            _ => self.cells[chosen].call_a_verb(&mut self.rng),
        }
        self.cells.iter_mut().for_each(|cell| cell.inspect(&mut self.rng));
    }

    fn advance(&mut self, chosen: usize) {
        let time =
            self.cells[chosen].idle_time(&mut self.rng).min(self.lifetime - self.clock.now());
        self.clock.advance(time);
        for cell in &mut self.cells {
            cell.apply(format!("advance({time:?})"), |model| model.advance(time));
        }
    }

    /// A new policy for the cells, if all of them would stay within range under it.
    fn next_policy(&mut self) -> Option<Policy> {
        let policy = random::successor(&mut self.rng, self.cells[0].policy);
        let lifetime = self.lifetime.min(random::lifetime(policy));
        (self.clock.now() <= lifetime && self.cells.iter().all(|cell| cell.can_change_to(policy)))
            .then(|| {
                self.lifetime = lifetime;
                policy
            })
    }

    fn change_the_stores_policy(&mut self) {
        let Some(policy) = self.next_policy() else { return };
        self.cells[0].gate.set_policy(policy).unwrap();
        for (cell, has_own) in self.cells.iter_mut().zip(&self.has_own_policy) {
            cell.changed_to("set_policy", if *has_own { cell.policy } else { policy });
        }
    }

    fn change_a_keys_policy(&mut self, chosen: usize) {
        let Gate::Key(keyed, name) = self.cells[chosen].gate else { return };
        if self.has_own_policy[chosen] && self.cells[chosen].can_change_to(keyed.policy()) {
            keyed.key(*name).clear_policy();
            self.cells[chosen].changed_to("clear_policy", keyed.policy());
            self.has_own_policy[chosen] = false;
        } else if let Some(policy) = self.next_policy() {
            keyed.key(*name).set_policy(policy).unwrap();
            self.cells[chosen].changed_to("key.set_policy", policy);
            self.has_own_policy[chosen] = true;
        }
    }
}

fn compare(algorithm: Algorithm, build: fn(Policy, &ManualClock) -> Vec<Gate>) {
    for seed in 0..cases(SEEDS) {
        let (mut rng, clock) = (Rng::with_seed(seed), ManualClock::new());
        let policy = random::policy(&mut rng, algorithm);
        let lifetime = random::lifetime(policy);
        // The store is built early in the clock's life or late, and may be idle for the rest.
        clock.advance(random::duration(&mut rng, lifetime / 2));
        let gates = build(policy, &clock);
        clock.advance(random::duration(&mut rng, lifetime / 2 - YEAR));

        let cells = gates.iter().map(|gate| Cell::new(gate, &clock, seed)).collect();
        let mut run =
            Run { rng, clock: &clock, cells, has_own_policy: vec![false; gates.len()], lifetime };
        (0..STEPS).for_each(|_| run.step());
    }
}

fn a_limiter(policy: Policy, clock: &ManualClock) -> Vec<Gate> {
    vec![Gate::plain(policy, clock)]
}

fn two_keys(policy: Policy, clock: &ManualClock) -> Vec<Gate> {
    let keyed = Keyed::builder(policy).clock(clock).build().unwrap();
    vec![Gate::Key(keyed.clone(), "alice"), Gate::Key(keyed, "bob")]
}

macro_rules! in_both_stores {
    ($($name:ident: $algorithm:ident,)*) => {$(
        mod $name {
            #[test]
            fn limiter() {
                super::compare(super::Algorithm::$algorithm, super::a_limiter);
            }

            #[test]
            fn keyed() {
                super::compare(super::Algorithm::$algorithm, super::two_keys);
            }
        }
    )*};
}

in_both_stores! {
    token_bucket: TokenBucket,
    leaky_bucket: LeakyBucket,
    sliding_window: SlidingWindow,
    sliding_log: SlidingLog,
    weighted_window: WeightedWindow,
    fixed_window: FixedWindow,
}
