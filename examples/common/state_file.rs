//! A file that keeps the rules' usage across restarts.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::time::Duration;

use ratesluice::Quotas;
use ratesluice::tower::{RuleConfig, RuleSet};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

/// A crash loses at most what was used in this time.
const BETWEEN_SAVES: Duration = Duration::from_secs(5);

pub fn restore(config: RuleConfig, path: &Path) -> io::Result<RuleSet> {
    match File::open(path) {
        Ok(file) => RuleSet::restore(config, Quotas::builder(), BufReader::new(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => RuleSet::new(config),
        Err(error) => return Err(error),
    }
    .map_err(io::Error::other)
}

/// Saves now and then until `stopped`, and once more after it. One save ends before the next
/// begins, or an older one could replace the last.
pub async fn save_until(stopped: impl Future, set: &RuleSet, path: &Path) -> io::Result<()> {
    let save = async || {
        let (set, path) = (set.clone(), path.to_owned());
        spawn_blocking(move || set.save_to(path)).await?
    };
    let mut stopped = std::pin::pin!(stopped);
    loop {
        tokio::select! {
            _ = &mut stopped => return save().await,
            () = sleep(BETWEEN_SAVES) => save().await.unwrap_or_else(|error| eprintln!("{error}")),
        }
    }
}
