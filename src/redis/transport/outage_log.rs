//! The `tracing` events that say when an outage begins and when it ends.

use std::time::Instant;

use crate::redis::error::StoreError;
use crate::sync::{Mutex, lock};
use crate::{Clock, Limiter, Policy, Rate};

const TARGET: &str = "ratesluice::redis";

/// Some faults fail one call and spare the next, as a full server does. They must not flood the log.
const MOST_OUTAGES: Policy = Policy::token_bucket(Rate::per_minute(6), 10);

pub(super) struct OutageLog {
    /// Addresses, without users or passwords.
    server: String,
    /// When the outage began that was last reported, if it has not ended.
    began: Mutex<Option<Instant>>,
    allowance: Limiter,
}

impl OutageLog {
    pub fn new(server: String) -> OutageLog {
        let allowance = Limiter::builder(MOST_OUTAGES).clock(Clock::os()).build();
        OutageLog { server, began: Mutex::default(), allowance: allowance.expect("it is valid") }
    }

    pub fn record<T>(&self, result: &Result<T, StoreError>) {
        match result {
            Ok(_) => self.end(),
            Err(failure) => self.begin(failure),
        }
    }

    fn begin(&self, cause: &StoreError) {
        let mut began = lock(&self.began);
        if began.is_none() && self.allowance.try_acquire(1).is_ok() {
            *began = Some(Instant::now());
            drop(began);
            tracing::warn!(target: TARGET, server = self.server, %cause, "Redis outage began");
        }
    }

    pub fn end(&self) {
        let Some(began) = lock(&self.began).take() else { return };
        let lasted = began.elapsed();
        tracing::info!(target: TARGET, server = self.server, ?lasted, "Redis outage ended");
    }
}
