//! Stacks that wait as tasks.

use fastrand::Rng;
use ratesluice::{acquire_all, acquire_all_within};

use super::*;
use crate::bound::{self, Turn};
use crate::support::{DAY, cases};
use crate::tasks::Tasks;

#[test]
fn a_stack_is_not_starved_by_callers_that_keep_each_limit_busy() {
    on("token-bucket 10/s burst 5", |gate, clock| {
        let (other, mut tasks) = (limiter("token-bucket 7/s burst 5", clock), Tasks::new(clock));
        for busy in [gate, &other] {
            tasks.spawn::<()>(async move {
                loop {
                    busy.acquire(1).await?;
                }
            });
        }
        let stack = tasks.spawn(acquire_all([gate.claim(5), other.claim(5)]));
        tasks.run_until(secs(2));
        assert!(tasks.granted_at(stack).is_some());
    });
}

#[test]
fn stacks_in_any_order_all_get_through_within_each_bound() {
    for seed in 0..cases(20) {
        let (mut rng, clock) = (Rng::with_seed(seed), ManualClock::new());
        let keyed =
            Keyed::builder(policy("token-bucket 100/s burst 6")).clock(&clock).build().unwrap();
        let gates = [
            limiter("12/100ms slots 4", &clock),
            limiter("leaky-bucket 200/s capacity 999", &clock),
            limiter("weighted-window 9/50ms", &clock),
            Gate::Key(keyed.clone(), "alice"),
            Gate::Key(keyed, "bob"),
        ];
        let (mut tasks, mut stacks) = (Tasks::new(&clock), Vec::new());
        for _ in 0..60 {
            let claims =
                Vec::from_iter((0..rng.u8(1..4)).map(|_| (rng.usize(..gates.len()), rng.u64(..3))));
            let task = tasks
                .spawn(acquire_all(Vec::from_iter(claims.iter().map(|&(i, n)| gates[i].claim(n)))));
            tasks.run_until(clock.now() + ms(rng.u64(..4)));
            if rng.u8(..8) == 0 { tasks.abort(task) } else { stacks.push((task, claims)) }
        }
        tasks.run_until(secs(5));
        for (index, gate) in gates.iter().enumerate() {
            let turns = stacks.iter().map(|(task, claims)| {
                let at = tasks
                    .granted_at(*task)
                    .unwrap_or_else(|| panic!("seed {seed}: {claims:?} is stuck"));
                let cost = claims.iter().filter(|(i, _)| *i == index).map(|(_, cost)| cost).sum();
                Turn { earliest: at.saturating_sub(ms(2)), latest: at, cost }
            });
            bound::check(gate.policy(), &Vec::from_iter(turns), &[]).unwrap();
            assert_eq!(gate.available(), gate.policy().limit());
        }
    }
}

#[test]
fn a_stack_that_waits_for_a_key_does_not_hold_up_a_shared_limiter() {
    let clock = ManualClock::new();
    let (shared, user) =
        (limiter("token-bucket 1/s burst 5", &clock), Gate::keyed(policy("1/2s"), &clock));
    user.try_acquire(1).unwrap();
    let mut tasks = Tasks::new(&clock);
    let [first, second] =
        [(); 2].map(|()| tasks.spawn(acquire_all([shared.claim(1), user.claim(1)])));
    let other = tasks.spawn(shared.acquire(1));
    assert_eq!((tasks.granted_at(other), shared.passes(1)), (Some(Duration::ZERO), 1));
    tasks.run_until(secs(3));
    assert_eq!(shared.passes(1), 1);
    tasks.run_until(secs(4));
    assert_eq!([first, second].map(|task| tasks.granted_at(task)), [Some(secs(2)), Some(secs(4))]);
}

#[test]
fn a_stack_lets_go_of_a_shared_limiter_when_its_key_is_paused() {
    let clock = ManualClock::new();
    let (shared, user) =
        (limiter("token-bucket 1/s burst 1", &clock), Gate::keyed(policy("1/s"), &clock));
    shared.try_acquire(1).unwrap();
    let mut tasks = Tasks::new(&clock);
    let stack = tasks.spawn(acquire_all([shared.claim(1), user.claim(1)]));
    let other = tasks.spawn(shared.acquire(1));
    user.pause(secs(5));
    tasks.run_until(secs(5));
    assert_eq!([other, stack].map(|task| tasks.granted_at(task)), [Some(secs(1)), Some(secs(5))]);
}

#[test]
fn a_stack_that_is_dropped_or_times_out_charges_nothing() {
    on_every_policy(|gate, clock| {
        let (slow, mut tasks) = (limiter("1/s", clock), Tasks::new(clock));
        slow.try_acquire(1).unwrap();
        let dropped = tasks.spawn(acquire_all([gate.claim(4), slow.claim(1)]));
        let late = tasks.spawn(acquire_all_within([gate.claim(4), slow.claim(1)], secs(2)));
        let never = tasks.spawn(acquire_all([slow.claim(1), gate.claim(11)]));
        assert_eq!(
            (tasks.refused(never).1.reason(), tasks.refused(never).1.index()),
            (Reason::TooCostly, 1)
        );
        slow.pause(secs(9));
        tasks.abort(dropped);
        tasks.run_until(secs(2));
        assert_eq!((tasks.refused(late).1.index(), gate.available()), (1, 10));
    });
}

#[test]
fn a_stack_that_waits_for_a_key_outlasts_a_shared_queue_that_fills_and_drains() {
    let clock = ManualClock::new();
    let user = Gate::keyed(policy("token-bucket 1/s burst 1"), &clock);
    let outlet = limiter("leaky-bucket 10/s capacity 2", &clock);
    user.try_acquire(1).unwrap();
    let mut tasks = Tasks::new(&clock);
    let stack = tasks.spawn(acquire_all([user.claim(1), outlet.claim(1)]));
    outlet.try_acquire(2).unwrap();
    // This wakes the stack while the queue is full.
    user.pause(ms(1));
    tasks.run_until(secs(1));
    assert_eq!(tasks.granted_at(stack), Some(secs(1)));
}

#[test]
fn a_stack_that_waits_a_day_for_one_limit_leaves_the_others_free() {
    on_every_policy(|weight, clock| {
        let [second, day] = ["10/s", "1/day"].map(|text| limiter(text, clock));
        day.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let stack = tasks.spawn(acquire_all([second.claim(1), weight.claim(10), day.claim(1)]));
        assert_eq!((weight.available(), second.available()), (10, 10));
        let other = tasks.spawn(weight.acquire(1));
        assert_eq!(tasks.granted_at(other), Some(Duration::ZERO));
        weight.reserve(1, Duration::MAX).unwrap().into_grant();
        tasks.jump(DAY);
        assert_eq!(tasks.granted_at(stack), Some(DAY));
    });
}

#[test]
fn stacks_that_wait_for_a_paused_host_do_not_hold_up_the_tenants_other_hosts() {
    on_every_policy(|tenant, clock| {
        let hosts: Keyed<str> = Keyed::builder(policy("100/s")).clock(clock).build().unwrap();
        let fetch = |host| acquire_all([hosts.key(host).claim(1), tenant.claim(1)]);
        hosts.key("slow").pause(secs(3_600));
        let mut tasks = Tasks::new(clock);
        let held_up = [(); 30].map(|()| tasks.spawn(fetch("slow")));
        let others = [(); 3].map(|()| tasks.spawn(fetch("fast")));
        tasks.run_until(ms(200));
        assert!(others.iter().all(|&task| tasks.granted_at(task).is_some()));
        tasks.jump(secs(3_600) - ms(200));
        tasks.run_until(secs(3_604));
        assert!(tasks.granted_at(held_up[0]) == Some(secs(3_600)));
        assert!(held_up.iter().all(|&task| !tasks.is_waiting(task)));
    });
}

#[test]
fn later_calls_take_all_but_what_a_stack_will_need_at_its_turn() {
    on_every_policy(|gate, clock| {
        let slow = limiter("1/5s", clock);
        slow.try_acquire(1).unwrap();
        let mut tasks = Tasks::new(clock);
        let stack = tasks.spawn(acquire_all([gate.claim(6), slow.claim(1)]));
        let mut taken = 0;
        while clock.now() < secs(5) {
            let available = gate.available();
            assert!(gate.peek(available + 1).is_err());
            taken += gate.try_acquire(available).unwrap().cost();
            tasks.jump(ms(10));
        }
        assert_eq!(tasks.granted_at(stack), Some(secs(5)));
        assert!(taken >= 40, "the others got {taken}");
    });
}

#[test]
fn a_pause_makes_a_waiting_stack_let_go_of_its_other_limits_at_once() {
    on("token-bucket 1/s burst 5", |gate, clock| {
        let other = limiter("1/s", clock);
        gate.try_acquire(2).unwrap();
        let mut tasks = Tasks::new(clock);
        tasks.spawn(acquire_all([gate.claim(5), other.claim(1)]));
        assert_eq!(gate.available(), 0);
        other.pause(secs(60));
        tasks.run();
        assert_eq!(gate.available(), 3);
    });
}

#[test]
fn a_key_that_owes_nothing_keeps_a_stacks_place_through_a_flood() {
    let (clock, bucket) = (ManualClock::new(), policy("token-bucket 1/s burst 10"));
    let keyed: Keyed<u64> = Keyed::builder(bucket).clock(&clock).max_keys(4).build().unwrap();
    let (slow, mut tasks) = (limiter("token-bucket 1/9s burst 1", &clock), Tasks::new(&clock));
    slow.try_acquire(1).unwrap();
    let stack = tasks.spawn(acquire_all([keyed.key(&0).claim(8), slow.claim(1)]));
    for key in 1..=600 {
        tasks.jump(ms(10));
        let _ = keyed.key(&key).try_acquire(1);
    }
    // Three more will have come by the stack's turn.
    assert_eq!(keyed.key(&0).available(), 5);
    tasks.jump(secs(3));
    assert_eq!(tasks.granted_at(stack), Some(secs(9)));
}
