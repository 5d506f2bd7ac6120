//! One key's calls to Redis.

use std::sync::Arc;

use super::background::{finish_anyway, in_background};
use super::error::StoreError;
use super::key::{Identity, KeyName};
use super::script::{Reply, Verb};
use super::settings::LimitSettings;
use super::transport::Deadline;
use crate::Key;

#[derive(Clone)]
pub(super) struct RemoteKey {
    pub settings: Arc<LimitSettings>,
    name: KeyName,
}

impl RemoteKey {
    pub fn new(settings: Arc<LimitSettings>, key: Option<&Identity<'_>>) -> RemoteKey {
        let options = &settings.options;
        let name = KeyName::new(&options.name, key, options.transport.endpoint.is_cluster());
        RemoteKey { settings, name }
    }

    pub fn deadline(&self) -> Deadline {
        self.settings.options.transport.deadline()
    }

    pub async fn run(&self, verb: Verb) -> Result<Reply, StoreError> {
        self.run_until(self.deadline(), verb).await
    }

    /// Runs the script once. The call outlives a caller with a shorter timeout of its own, since only
    /// its end can show that the connection has gone silent.
    pub async fn run_until(&self, deadline: Deadline, verb: Verb) -> Result<Reply, StoreError> {
        let undoable = match verb {
            Verb::Take(args) if args.undo_if_dropped => Some((self.clone(), args)),
            _ => None,
        };
        let unclaimed = move |reply: Result<Reply, StoreError>| {
            if let (Some((key, args)), Ok(reply)) = (undoable, reply)
                && let Some(undo) = args.undo(&reply)
            {
                key.run_in_background(undo);
            }
        };
        finish_anyway(self.clone().call(deadline, verb), unclaimed).await
    }

    pub fn run_in_background(&self, verb: Verb) {
        in_background(self.clone().call(self.deadline(), verb));
    }

    /// Reports a failure to the user's hook.
    async fn call(self, deadline: Deadline, verb: Verb) -> Result<Reply, StoreError> {
        let LimitSettings { options, script_plan, .. } = &*self.settings;
        let command = |form| script_plan.command(&self.name, &verb, form);
        let reply = options.transport.eval(deadline, self.name.slot(), command).await;
        reply.and_then(|reply| script_plan.parse_reply(reply)).inspect_err(&*options.on_failure.0)
    }

    /// The same key in the in-process limiter that decides during an outage, if there is one.
    pub fn fallback(&self) -> Option<Key<'_>> {
        Some(self.settings.options.fallback.as_ref()?.key(self.name.as_bytes()))
    }
}
