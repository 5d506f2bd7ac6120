//! Several limits for each customer, by plan, and keeping what they have used across restarts.

mod error;
mod file;
mod key_hash;

mod frames;
mod grant;

mod account;
mod snapshot;

mod store;

pub use account::Account;
pub use error::RestoreError;
pub use grant::{AccountGrant, OwnedAccountGrant};
pub use store::{Quotas, QuotasBuilder};
#[cfg(feature = "tower")]
pub(crate) use {
    file::replace_file,
    frames::{FrameReader, FrameWriter},
};
