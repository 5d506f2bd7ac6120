//! A rules file that is read at start, and again on each `SIGHUP`.

use std::path::Path;
use std::{fmt, fs, io};

use ratesluice::tower::{RuleConfig, RuleSet};

pub fn read(path: &Path) -> io::Result<RuleConfig> {
    let text = fs::read_to_string(path).map_err(|error| in_file(path, error))?;
    toml::from_str(&text).map_err(|error| in_file(path, error))
}

pub fn in_file(path: &Path, error: impl fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

/// Gives `set` what `read` makes of the file at `path`, on each `SIGHUP` from now on.
#[cfg(unix)]
pub fn reload_on_hangup(
    set: RuleSet,
    path: &Path,
    read: impl Fn(&Path) -> io::Result<RuleConfig> + Send + 'static,
) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut hangups, path) = (signal(SignalKind::hangup())?, path.to_owned());
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            let reload = |config| set.reload(config).map_err(|error| in_file(&path, error));
            match read(&path).and_then(reload) {
                Ok(()) => eprintln!("reloaded {}", path.display()),
                Err(error) => eprintln!("keeping the old rules: {error}"),
            }
        }
    });
    Ok(())
}
