//! Replacing a file so that a crash leaves the old one or the new one, whole.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::Path;
use std::time::Duration;

/// A draft that no one has written to for this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// Lets `write` fill a draft beside `path`, which only its owner may read, and renames that to `path`.
pub(crate) fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    // A link is followed, so that the file that it names is the one replaced.
    let path = &fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let in_context = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot save to {}: {error}", path.display()))
    };
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(in_context(io::ErrorKind::IsADirectory.into()));
    };
    let prefix = OsString::from_iter([name, ".draft-".as_ref()]);
    remove_abandoned(folder, &prefix);

    // Two processes overlap during a deploy, so each save has a draft of its own.
    let suffix = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
    let draft = folder.join(OsString::from_iter([&*prefix, suffix.as_ref()]));
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(&draft).map_err(in_context)?;
    write(&mut file)
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .map_err(in_context)?;
    if cfg!(unix) {
        // The new name is safe only once the folder is.
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(in_context)?;
    }
    Ok(())
}

fn remove_abandoned(folder: &Path, prefix: &OsString) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let is_draft = (name.as_encoded_bytes().strip_prefix(prefix.as_encoded_bytes()))
            .is_some_and(|suffix| suffix.len() == 16 && suffix.iter().all(u8::is_ascii_hexdigit));
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if is_draft && age() > Some(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
