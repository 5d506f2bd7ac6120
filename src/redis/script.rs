//! The Lua script that makes each decision, and the encoding of its arguments and its reply.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Cmd, ErrorKind, RedisError, Script};

use super::error::StoreError;
use crate::policy::HORIZON;
use crate::{Algorithm, Denied, Policy, PolicyError, Reason, Status};

const SOURCE: &str = concat!(
    include_str!("lua/numbers.lua"),
    include_str!("lua/calendar.lua"),
    include_str!("lua/bucket.lua"),
    include_str!("lua/window.lua"),
    include_str!("lua/weighted.lua"),
    include_str!("lua/load.lua"),
    include_str!("lua/verbs.lua"),
    include_str!("lua/save.lua"),
);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// The largest parameter that the script takes. The sum of two is still exact in a Lua double.
const LARGEST: i128 = 1 << 52;

const DAY_MICROS: i128 = 86_400_000_000;

/// A policy as the script takes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ScriptPolicy {
    leaky: bool,
    /// The number that stands for the algorithm in the stored state.
    rule: u8,
    /// The rule's two parameters, then the limit.
    numbers: [f64; 3],
}

/// What one run of the script does.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verb {
    Take(TakeArgs),
    /// Charges this much more, into debt if need be.
    Charge(u64),
    Credit(u64, ChargeId),
    Cancel(u64, ChargeId),
    Pause(Duration),
    Reset,
}

/// Passes if `least` is available within `max_wait`, and charges as much as fits, up to `most`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TakeArgs {
    pub least: u64,
    /// If this is zero, the script answers but charges nothing.
    pub most: u64,
    pub max_wait: Duration,
    /// A leaky bucket counts the cost of all its waiters. If the call passes, this is added to that
    /// count: it is positive when a waiter arrives, and negative when one is served or leaves.
    pub waiting_change: i64,
    /// If the charge is a lease, how long it may be spent for. Otherwise zero.
    pub lease_life: Duration,
}

/// What the script needs to find an earlier charge, to credit or cancel it. The default is enough
/// to credit a bucket, which keeps one level and no separate charges.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ChargeId([f64; 4]);

#[derive(Clone, Copy, Debug)]
pub(super) struct Reply {
    /// How long the caller must wait before it goes ahead, or why it may not.
    pub turn: Result<Duration, Denied>,
    pub cost: u64,
    pub status: Status,
    pub charge_id: ChargeId,
}

impl ScriptPolicy {
    pub fn new(policy: Policy) -> Result<ScriptPolicy, PolicyError> {
        policy.validate()?;
        let refuse = |why| Err(PolicyError::new(format!("Redis cannot hold \"{policy}\": {why}")));
        let nanos = policy.rate().period().as_nanos().cast_signed();
        let slots = policy.slots().unwrap_or(0).into();
        let (rule, a, b) = match policy.algorithm() {
            Algorithm::TokenBucket | Algorithm::LeakyBucket => {
                let units = i128::from(policy.rate().count()) * 1000;
                let common = gcd(units, nanos);
                (1, units / common, nanos / common)
            }
            _ if nanos % 1000 != 0 => {
                return refuse("a window's period must be a whole number of microseconds");
            }
            Algorithm::SlidingLog => (2, nanos / 1000, 0),
            Algorithm::SlidingWindow => (3, nanos / 1000, slots),
            Algorithm::FixedWindow => (4, nanos / 1000, phase(policy, nanos / 1000)),
            Algorithm::WeightedWindow => (5, nanos / 1000, 0),
        };
        if a.max(b) > LARGEST {
            return refuse("as a fraction per microsecond, its rate has a term above 2^52");
        }
        if i128::from(policy.limit()) > LARGEST {
            return refuse("its burst or capacity is above 2^52");
        }
        Ok(ScriptPolicy {
            leaky: policy.algorithm() == Algorithm::LeakyBucket,
            rule,
            numbers: [a as f64, b as f64, policy.limit() as f64],
        })
    }

    pub fn command(&self, keys: &[Vec<u8>; 2], verb: Verb, with_source: bool) -> Cmd {
        let (code, arguments) = verb.encode();
        let mut packed = [0; 3 + 8 * 8];
        packed[..3].copy_from_slice(&[code, self.leaky.into(), self.rule]);
        let fields = packed[3..].as_chunks_mut().0.iter_mut();
        for (field, number) in fields.zip(self.numbers.iter().chain(&arguments)) {
            *field = number.to_le_bytes();
        }
        let script = if with_source { ["EVAL", SOURCE] } else { ["EVALSHA", SCRIPT.get_hash()] };
        let mut command = Cmd::with_capacity(6, 128 + 2 * keys[1].len());
        command.arg(&script).arg("2").arg(keys).arg(&packed[..]);
        command
    }

    pub fn parse_reply(&self, packed: &[u8]) -> Result<Reply, StoreError> {
        let Ok(fields) = <[[u8; 8]; 10]>::try_from(packed.as_chunks().0) else {
            let error = (ErrorKind::UnexpectedReturnType, "the reply is not the script's");
            return Err(StoreError::redis(RedisError::from(error)));
        };
        let [outcome, wait, cost, used, remaining, reset_after, charge_id @ ..] =
            fields.map(f64::from_le_bytes);
        let duration =
            |micros: f64| micros.is_finite().then(|| Duration::from_micros(micros as u64));
        let denied = |reason| Err(Denied::new(reason, duration(wait)));
        let reset_after = duration(reset_after).unwrap_or(Duration::MAX);
        Ok(Reply {
            turn: match outcome as u8 {
                0 => Ok(Duration::from_micros(wait as u64)),
                1 => denied(Reason::RateExceeded),
                2 => denied(Reason::Paused),
                _ => denied(Reason::QueueFull),
            },
            cost: cost as u64,
            status: Status::new(self.numbers[2] as u64, used as u64, remaining as u64, reset_after),
            charge_id: ChargeId(charge_id),
        })
    }
}

impl Verb {
    fn encode(self) -> (u8, [f64; 5]) {
        let down = |time: Duration| time.min(HORIZON).as_micros() as f64;
        let up = |time: Duration| time.min(HORIZON).as_nanos().div_ceil(1000) as f64;
        let find =
            |units: u64, ChargeId([born, mark, rest, turn])| [units as f64, born, mark, rest, turn];
        match self {
            Verb::Take(TakeArgs { least, most, max_wait, waiting_change, lease_life }) => (
                1,
                [least as f64, most as f64, down(max_wait), waiting_change as f64, up(lease_life)],
            ),
            Verb::Charge(extra) => (2, [extra as f64, up(HORIZON), 0.0, 0.0, 0.0]),
            Verb::Credit(amount, charge_id) => (3, find(amount, charge_id)),
            Verb::Cancel(cost, charge_id) => (4, find(cost, charge_id)),
            Verb::Pause(duration) => (5, [up(duration), 0.0, 0.0, 0.0, 0.0]),
            Verb::Reset => (6, [0.0; 5]),
        }
    }
}

impl TakeArgs {
    pub fn exactly(cost: u64, max_wait: Duration) -> TakeArgs {
        TakeArgs { least: cost, most: cost, max_wait, ..TakeArgs::default() }
    }
}

/// Where a fixed window of this many microseconds starts, as calendar.lua takes it.
fn phase(policy: Policy, period: i128) -> i128 {
    let offset = i128::from(policy.offset()) * 1_000_000;
    if policy.is_monthly() {
        return offset - 28 * DAY_MICROS;
    }
    let first_monday = if period % (7 * DAY_MICROS) == 0 { 4 * DAY_MICROS } else { 0 };
    (first_monday + offset).rem_euclid(period)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
