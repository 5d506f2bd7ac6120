//! Runs a script on the node that holds its keys, and follows a cluster's redirections.

use std::time::Duration;

use redis::{Cmd, ErrorKind, ServerErrorKind, Value};
use tokio::time::sleep;

use super::deadline::Deadline;
use super::routes::Routes;
use crate::redis::error::{Cause, StoreError};
use crate::redis::script::CallForm;

/// So many refusals are resent at once, which is enough to find a key in a slot that is moving.
const QUICK_RESENDS: usize = 6;
const RESEND_PAUSE: Duration = Duration::from_millis(2);

/// Resends only after an error which says that the script did not run.
pub(super) async fn eval(
    routes: &Routes,
    deadline: Deadline,
    slot: u16,
    command: impl Fn(CallForm) -> Cmd,
) -> Result<Value, StoreError> {
    use ServerErrorKind::{Ask, Moved, NoScript, TryAgain};

    let mut node = routes.primary_of(slot, deadline).await?;
    let (mut form, mut resends) = (CallForm::default(), 0);
    let reply = loop {
        let reply = node.send(deadline, &command(form), form.asking).await;
        let Err(StoreError(Cause::Redis(error))) = &reply else { break reply };
        match error.kind() {
            ErrorKind::Server(NoScript) if !form.with_source => form.with_source = true,
            ErrorKind::Server(kind @ (Moved | Ask)) if routes.endpoint.is_cluster() => {
                let Some(address) = error.detail().and_then(redirected_to) else { break reply };
                node = routes.node(&routes.endpoint.server_at(address, &node.server));
                // Only an answer to a call that declared all its keys shows that none is left there.
                form.asking = kind == Ask && !form.asking;
                if kind == Moved {
                    routes.refresh_soon();
                }
            }
            // Only some of the keys are on that node. They may all be by the time after next.
            ErrorKind::Server(TryAgain) if routes.endpoint.is_cluster() => {
                form.without_logs = !form.without_logs;
            }
            _ => break reply,
        }
        resends += 1;
        if resends > QUICK_RESENDS
            && let Err(late) = deadline.run(sleep(RESEND_PAUSE)).await
        {
            break Err(late);
        }
    };
    node.outages.record(&reply);
    reply.inspect_err(|_| routes.refresh_soon())
}

/// Reads `SLOT HOST:PORT`. The host may be an IPv6 address, or empty.
fn redirected_to(detail: &str) -> Option<(String, u16)> {
    let (host, port) = detail.split_once(' ')?.1.rsplit_once(':')?;
    Some((host.into(), port.parse().ok()?))
}
