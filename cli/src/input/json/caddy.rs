//! Caddy's log, in which requests stand among the records of its other loggers.

use std::borrow::Cow;

use anyhow::Result;

use super::object::Object;
use crate::input::address;

/// A site with a log of its own adds to the name, as in `http.log.access.log0`.
const ACCESS_LOGGER: &str = "http.log.access";

/// The fields of a record are those of any Go program that logs with zap. These names are not.
const OWN_LOGGERS: [&str; 3] = [ACCESS_LOGGER, "http.log.error", "tls.cache.maintenance"];

pub const NOT_REQUESTS: &str = "not requests: Caddy's notices and errors";

pub fn wrote(record: &Object<'_>) -> bool {
    OWN_LOGGERS.iter().any(|logger| is_from(record, logger))
}

/// An error's record quotes its request, which has a record of its own too.
pub fn is_request(record: &Object<'_>) -> bool {
    is_from(record, ACCESS_LOGGER)
}

/// Whether a line would be a notice, were the log Caddy's.
pub fn may_be_notice(line: &[u8]) -> bool {
    Object::parse(line).is_ok_and(|record| {
        ["level", "ts", "msg"].iter().all(|name| record.has(name)) && !is_request(&record)
    })
}

/// Newer versions give the client behind trusted proxies, and the oldest only the peer and its port.
pub fn client<'a>(record: &Object<'a>) -> Result<Option<Cow<'a, [u8]>>> {
    for name in ["request.client_ip", "request.remote_ip"] {
        if let found @ Some(_) = record.cell(name)? {
            return Ok(found);
        }
    }
    let peer = record.cell("request.remote_addr")?;
    Ok(peer.map(|peer| address::without_port(&peer).to_vec().into()))
}

fn is_from(record: &Object<'_>, logger: &str) -> bool {
    matches!(record.cell("logger"), Ok(Some(name)) if name.starts_with(logger.as_bytes()))
}
