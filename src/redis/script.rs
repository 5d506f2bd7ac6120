//! The Lua script that makes each decision, and the encoding of its arguments and its reply.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Cmd, ErrorKind, RedisError, Script, Value};

use super::error::StoreError;
use super::key::KeyName;
use super::script_policy::ScriptPolicy;
use crate::policy::HORIZON;
use crate::{Denied, Plan, Policy, PolicyError, Reason, Status};

const SOURCE: &str = concat!(
    include_str!("lua/numbers.lua"),
    include_str!("lua/calendar.lua"),
    include_str!("lua/log.lua"),
    include_str!("lua/bucket.lua"),
    include_str!("lua/window.lua"),
    include_str!("lua/weighted.lua"),
    include_str!("lua/load.lua"),
    include_str!("lua/verbs.lua"),
    include_str!("lua/save.lua"),
);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// The policies that one run of the script applies, and where their states are.
pub(super) struct ScriptPlan {
    policies: Vec<ScriptPolicy>,
    /// What follows the [`KeyName`] in each of the script's keys, in the order of load.lua.
    suffixes: Vec<String>,
}

/// How a call is sent. The default does unless the server has turned it down.
#[derive(Clone, Copy, Default)]
pub(super) struct CallForm {
    /// The server does not know the script by its hash.
    pub with_source: bool,
    /// The slot is moving, and the node that has the states may not have their logs.
    pub without_logs: bool,
    /// It goes to the node that is importing the slot, as the other has none of these keys. That
    /// node refuses a call that declares several keys unless all exist, so only one is declared.
    pub asking: bool,
}

/// What one run of the script does.
#[derive(Clone, Debug)]
pub(super) enum Verb {
    Take(TakeArgs),
    /// Charges this much more, into debt if need be.
    Charge(u64),
    Credit(u64, ChargeId),
    Cancel(u64, ChargeId),
    /// Takes back a grant that was never used, as far as no later call has relied on it.
    Undo(u64, ChargeId),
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
    /// Whether to take the call back if its caller is gone when the reply comes.
    pub undo_if_dropped: bool,
}

/// What the script needs to find an earlier charge, to credit or cancel it. The default is enough
/// to credit a bucket, which keeps one level and no separate charges.
#[derive(Clone, Debug, Default)]
pub(super) struct ChargeId {
    turn: f64,
    /// For each policy, when its state was born, and the two parts of the booking's mark.
    marks: Vec<[f64; 3]>,
}

#[derive(Clone, Debug)]
pub(super) struct Reply {
    /// How long the caller must wait before it goes ahead, or why it may not.
    pub turn: Result<Duration, Denied>,
    pub cost: u64,
    /// One for each policy.
    pub statuses: Vec<Status>,
    pub charge_id: ChargeId,
}

impl ScriptPlan {
    /// A limiter has one state, whatever its policy.
    pub fn of_limiter(policy: Policy) -> Result<ScriptPlan, PolicyError> {
        let policies = vec![ScriptPolicy::new(policy)?];
        Ok(ScriptPlan { policies, suffixes: vec![String::new(), ":log".into()] })
    }

    /// An account has a state for each kind of policy.
    pub fn of_account(plan: &Plan) -> Result<ScriptPlan, PolicyError> {
        let policies = plan.policies().iter().copied();
        let states = Vec::from_iter(policies.clone().map(kind_suffix));
        let logs = Vec::from_iter(states.iter().map(|state| format!("{state}:log")));
        Ok(ScriptPlan {
            policies: policies.map(ScriptPolicy::new).collect::<Result<_, _>>()?,
            suffixes: [states, vec![":account".into()], logs].concat(),
        })
    }

    pub fn command(&self, name: &KeyName, verb: &Verb, form: CallForm) -> Cmd {
        let count = self.policies.len();
        let accounts = self.suffixes.len() - 2 * count;
        let (code, arguments, marks) = verb.encode();
        let mut packed = Vec::with_capacity(64 * (count + 1));
        packed.extend([code, count as u8, accounts as u8, (!form.without_logs).into()]);
        packed.extend(arguments.map(f64::to_le_bytes).as_flattened());
        for (index, policy) in self.policies.iter().enumerate() {
            let marks = marks.get(index).copied().unwrap_or_default();
            packed.extend([policy.leaky.into(), policy.rule]);
            packed.extend(
                [policy.numbers, marks]
                    .map(|it| it.map(f64::to_le_bytes))
                    .as_flattened()
                    .as_flattened(),
            );
        }

        let keys = count + accounts + if form.without_logs { 0 } else { count };
        let declared = if form.asking { 1 } else { keys };
        let script =
            if form.with_source { ["EVAL", SOURCE] } else { ["EVALSHA", SCRIPT.get_hash()] };
        let mut command = Cmd::with_capacity(4 + keys, 256 * (count + 1));
        command.arg(&script).arg(declared);
        let mut key = name.as_bytes().to_vec();
        for (sent, suffix) in (1..).zip(&self.suffixes[..keys]) {
            key.truncate(name.as_bytes().len());
            key.extend_from_slice(suffix.as_bytes());
            command.arg(&key);
            if sent == declared {
                command.arg(&packed);
            }
        }
        command
    }

    pub fn parse_reply(&self, reply: Value) -> Result<Reply, StoreError> {
        let packed = if let Value::BulkString(packed) = reply { packed } else { Vec::new() };
        let numbers = Vec::from_iter(packed.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        let parts = numbers.split_first_chunk();
        let Some((&[outcome, index, wait, cost, turn], limits)) =
            parts.filter(|(_, limits)| limits.len() == 6 * self.policies.len())
        else {
            let error = (ErrorKind::UnexpectedReturnType, "the reply is not the script's");
            return Err(StoreError::redis(RedisError::from(error)));
        };
        let duration =
            |micros: f64| micros.is_finite().then(|| Duration::from_micros(micros as u64));
        let denied = |reason| Err(Denied::new(reason, duration(wait)).at_index(index as usize));
        let limit = |(&[used, remaining, reset_after, marks @ ..], policy): (&[f64; 6], _)| {
            let reset_after = duration(reset_after).unwrap_or(Duration::MAX);
            let limit = ScriptPolicy::limit(policy);
            (Status::new(limit, used as u64, remaining as u64, reset_after), marks)
        };
        let (statuses, marks) = limits.as_chunks().0.iter().zip(&self.policies).map(limit).unzip();
        Ok(Reply {
            turn: match outcome as u8 {
                0 => Ok(Duration::from_micros(wait as u64)),
                1 => denied(Reason::RateExceeded),
                2 => denied(Reason::Paused),
                _ => denied(Reason::QueueFull),
            },
            cost: cost as u64,
            statuses,
            charge_id: ChargeId { turn, marks },
        })
    }
}

/// Names the algorithm, the period, and the slots or the offset.
fn kind_suffix(policy: Policy) -> String {
    let nanos = policy.rate().period().as_nanos();
    let period = if policy.is_monthly() { "month".into() } else { nanos.to_string() };
    let detail = policy.slots().map_or(policy.offset(), i64::from);
    format!(":{}:{period}:{detail}", policy.algorithm())
}

impl Verb {
    fn encode(&self) -> (u8, [f64; 5], &[[f64; 3]]) {
        let down = |time: Duration| time.min(HORIZON).as_micros() as f64;
        let up = |time: Duration| time.min(HORIZON).as_nanos().div_ceil(1000) as f64;
        let two = |first, second| [first, second, 0.0, 0.0, 0.0];
        match *self {
            Verb::Take(TakeArgs { least, most, max_wait, waiting_change, lease_life, .. }) => (
                1,
                [least as f64, most as f64, down(max_wait), waiting_change as f64, up(lease_life)],
                &[],
            ),
            Verb::Charge(extra) => (2, two(extra as f64, up(HORIZON)), &[]),
            Verb::Credit(amount, ref id) => (3, two(amount as f64, id.turn), &id.marks),
            Verb::Cancel(cost, ref id) => (4, two(cost as f64, id.turn), &id.marks),
            Verb::Pause(duration) => (5, two(up(duration), 0.0), &[]),
            Verb::Reset => (6, [0.0; 5], &[]),
            Verb::Undo(cost, ref id) => (7, two(cost as f64, id.turn), &id.marks),
        }
    }
}

impl TakeArgs {
    pub fn exactly(cost: u64, max_wait: Duration) -> TakeArgs {
        TakeArgs { least: cost, most: cost, max_wait, ..TakeArgs::default() }
    }

    /// The verb that takes back what this call did, if it passed and did anything.
    pub fn undo(self, reply: &Reply) -> Option<Verb> {
        let (cost, id) = (reply.cost, reply.charge_id.clone());
        match reply.turn.ok()? {
            Duration::ZERO if cost > 0 => Some(Verb::Undo(cost, id)),
            _ if cost > 0 => Some(Verb::Cancel(cost, id)),
            _ => (self.waiting_change > 0).then(|| {
                Verb::Take(TakeArgs { waiting_change: -self.waiting_change, ..TakeArgs::default() })
            }),
        }
    }
}
