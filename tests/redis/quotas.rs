//! Plans: several limits in one script.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Instant;

use futures_util::future::join_all;
use ratesluice::redis::{Outage, RedisQuotas};
use ratesluice::{Plan, Reason, Status};

use crate::rig::{Rig, ZERO, answer, denial, failure, ms, open, role, secs, this_test_again};
use crate::stored::doubles;

pub fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

fn quotas(rig: &Rig) -> RedisQuotas {
    rig.store.quotas("api").build().unwrap()
}

pub async fn used(quotas: &RedisQuotas, key: &str, plan: &Plan) -> Vec<u64> {
    quotas.key(key, plan).statuses().await.unwrap().iter().map(Status::used).collect()
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn three_processes_share_a_plan_and_a_refusal_charges_nothing() {
    let plan = plan("fixed-window 20/day and token-bucket 1/min burst 5");
    if let Some((url, calls)) = role().as_deref().and_then(|role| role.split_once(' ')) {
        let account = open(url).quotas("api").build().unwrap().key("acme", &plan);
        account.peek(0).await.unwrap();
        println!("\nready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        for result in join_all((0..calls.parse().unwrap()).map(|_| account.try_acquire(1))).await {
            println!("answer {:?}", answer(result).err().map(|it| (it.index(), it.retry_after())));
        }
        return;
    }

    let rig = Rig::frozen();
    let mut processes = [34, 33, 33].map(|calls| {
        let mut command = this_test_again(&format!("{} {calls}", rig.proxy.url()));
        let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line == "ready").unwrap();
        (process, lines)
    });
    for (process, _) in &mut processes {
        writeln!(process.stdin.as_ref().unwrap()).unwrap();
    }
    let mut answers = Vec::new();
    for (mut process, lines) in processes {
        answers.extend(lines);
        assert!(process.wait().unwrap().success());
    }
    let count = |answer| answers.iter().filter(|line| *line == answer).count();
    assert_eq!([count("answer None"), count("answer Some((1, Some(60s)))")], [5, 95]);
    assert_eq!(quotas(&rig).key("acme", &plan).statuses().await.unwrap()[0].remaining(), 15);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_plan_of_eight_is_one_round_trip() {
    let rig = Rig::frozen();
    let plan = plan(
        "token-bucket 9/s burst 9 and leaky-bucket 9/s capacity 9 and 9/s and 9/min \
         and sliding-log 9/s and weighted-window 9/s and fixed-window 9/day and 9/month",
    );
    let account = quotas(&rig).key("acme", &plan);
    assert_eq!(account.try_acquire_some(1..=99).await.unwrap().cost(), 9);
    assert_eq!(denial(account.try_acquire(1).await).index(), 7);
    assert_eq!(rig.calls(), 2);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn each_limit_has_a_limiters_stored_form_and_all_expire_together() {
    let rig = Rig::frozen();
    let plan = plan("token-bucket 1/min burst 6 and 6/min and 6/month offset -1day");
    let limiters =
        Vec::from_iter(plan.policies().iter().map(|policy| {
            rig.store.limiter(policy.algorithm().to_string(), *policy).build().unwrap()
        }));
    for at in [50, 65] {
        rig.at(secs(at));
        quotas(&rig).key("acme", &plan).try_acquire(2).await.unwrap();
        for limiter in &limiters {
            limiter.try_acquire(2).await.unwrap();
        }
    }
    let get = |key: &str| rig.server.query::<Vec<u8>>(("GET", key));
    let (born, end) = (ZERO + secs(50), ZERO + secs(30 * 86_400));
    for kind in
        ["token-bucket:60000000000:0", "sliding-window:60000000000:60", "fixed-window:month:-86400"]
    {
        let (key, (algorithm, _)) =
            (format!("ratesluice:{{api:acme}}:{kind}"), kind.split_once(':').unwrap());
        assert_eq!(get(&key), get(&format!("ratesluice:{{{algorithm}}}")), "{kind}");
        assert_eq!(rig.server.query::<u128>(("PEXPIRETIME", key)), end.as_millis());
    }
    let account = [0.0, born.as_micros() as f64, 0.0, end.as_micros() as f64];
    assert_eq!(get("ratesluice:{api:acme}:account"), [vec![1], doubles(&account)].concat());
    let log = "ratesluice:{api:acme}:sliding-window:60000000000:60:log";
    assert_eq!(rig.server.query::<u64>(("ZCARD", log)), 1);
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn usage_follows_the_kind_and_a_pause_or_reset_reaches_every_plan() {
    let rig = Rig::frozen();
    let quotas = quotas(&rig);
    let [free, pro, other] = ["10/s and 10/month", "50/month and 50/h", "10/day"].map(plan);
    quotas.key("acme", &free).try_acquire(8).await.unwrap();
    quotas.key("acme", &pro).try_acquire(20).await.unwrap();
    assert_eq!(used(&quotas, "acme", &free).await, [8, 28]);
    assert_eq!(used(&quotas, "zenith", &free).await, [0, 0]);

    quotas.key("acme", &other).pause(secs(9)).await.unwrap();
    assert_eq!(denial(quotas.key("acme", &pro).try_acquire(1).await).reason(), Reason::Paused);
    quotas.key("acme", &other).reset().await.unwrap();
    assert_eq!(used(&quotas, "acme", &pro).await, [0, 0]);
    quotas.key("acme", &free).try_acquire(10).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_refusal_is_remembered_with_its_index_and_only_for_its_plan() {
    let rig = Rig::frozen();
    let quotas = rig.store.quotas("api").local_tier(secs(300)).build().unwrap();
    let [free, pro] = ["9/h and 2/month", "9/h and 5/month"].map(plan);
    quotas.key("acme", &free).try_acquire(2).await.unwrap();
    for _ in 0..100 {
        assert_eq!(denial(quotas.key("acme", &free).try_acquire(1).await).index(), 1);
    }
    assert_eq!(rig.calls(), 2);
    quotas.key("acme", &pro).try_acquire(1).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn the_outage_rules_apply_but_not_to_a_plan_that_redis_cannot_hold() {
    let mut rig = Rig::live();
    rig.server.stop();
    let (plans, too_fine) = (["9/s and 5/month", "9/day"].map(plan), plan("9/s and 9/1000001ns"));
    let fallback = Outage::Fallback("2/day".parse().unwrap());
    for (outage, expected) in [(Outage::Refuse, 0), (Outage::Allow, 8), (fallback, 2)] {
        let quotas = rig.store.quotas("api").outage(outage).build().unwrap();
        let mut passed = 0;
        for plan in plans.iter().cycle().take(8) {
            passed += usize::from(quotas.key("acme", plan).try_acquire(1).await.is_ok());
        }
        assert_eq!(passed, expected, "{outage:?}");
        let too_costly = denial(quotas.key("acme", &plans[0]).try_acquire(6).await);
        assert_eq!((too_costly.reason(), too_costly.index()), (Reason::TooCostly, 1));

        let why = quotas.check_plan(&too_fine).unwrap_err().to_string();
        let failure = failure(quotas.key("acme", &too_fine).try_acquire(1).await);
        assert!(why.contains("microseconds") && failure.to_string().contains(&why), "{failure}");
    }
}

#[tokio::test]
#[ignore = "needs a Redis server"]
async fn waiters_in_two_processes_keep_to_every_policy() {
    let rig = Rig::live();
    for (key, text) in [
        ("a", "token-bucket 200/s burst 1 and sliding-log 8/100ms and 41/day"),
        ("b", "8/100ms and leaky-bucket 200/s capacity 50 and 41/day"),
    ] {
        let plan = plan(text);
        let accounts = [(); 2].map(|()| quotas(&rig).key(key, &plan));
        let began = Instant::now();
        let grants = join_all(accounts.iter().cycle().take(41).map(|it| it.acquire(1))).await;
        assert_eq!(grants.iter().flatten().count(), 41, "{text}");
        assert!(began.elapsed() >= ms(500), "{text}");
        assert_eq!(denial(accounts[0].acquire_within(1, secs(60)).await).index(), 2);
    }
    let account = quotas(&rig).key("c", &plan("9/h and 7/day"));
    assert_eq!(account.acquire_some(2..=99).await.unwrap().cost(), 7);
}

/// The bucket has room at once. Were it charged then, it would have refilled by the waiter's turn.
#[tokio::test]
#[ignore = "needs a Redis server"]
async fn a_turn_that_one_policy_delays_is_charged_to_the_others_at_that_turn() {
    let rig = Rig::frozen();
    let quotas = quotas(&rig);
    let others = "token-bucket 1/ms burst 2 and sliding-log 2/ms and fixed-window 2/2ms";
    quotas.key("acme", &plan("sliding-log 2/8ms")).try_acquire(2).await.unwrap();
    quotas.key("acme", &plan(&format!("{others} and sliding-log 2/8ms"))).acquire(2).await.unwrap();
    rig.at(ms(8));
    assert_eq!(used(&quotas, "acme", &plan(others)).await, [2, 2, 2]);
}
