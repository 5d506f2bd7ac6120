//! Plans, and the quotas that are kept under them.

use std::time::{Duration, SystemTime};

use ratesluice::{Account, ManualClock, Plan, Quotas};

mod against_limiters;
mod changes;
mod damage;
mod room;
mod snapshots;
mod text;
#[cfg(feature = "tokio")]
mod waiting;

#[track_caller]
fn plan(text: &str) -> Plan {
    text.parse().unwrap()
}

fn quotas() -> (Quotas, ManualClock) {
    let clock = ManualClock::new();
    (Quotas::builder().clock(&clock).build().unwrap(), clock)
}

/// A clock that starts this long after midnight on 15 January 2027.
fn dated(after: Duration) -> ManualClock {
    ManualClock::at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_799_971_200) + after)
}

fn saved(quotas: &Quotas) -> Vec<u8> {
    let mut snapshot = Vec::new();
    quotas.save(&mut snapshot).unwrap();
    snapshot
}

fn used(account: Account<'_>) -> Vec<u64> {
    account.statuses().iter().map(|status| status.used()).collect()
}
