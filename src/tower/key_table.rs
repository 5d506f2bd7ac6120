//! A `Keyed` of any key type, with each request's key turned into that type.
//!
//! A table knows a key only by its hash, and `7_u32` does not hash as `7_u64` or `"7"` does. Without
//! the conversion, the table's owner could not name the state that the layer uses.

use std::borrow::{Borrow, Cow};
use std::fmt::NumBuffer;
use std::hash::Hash;
use std::io::Write;
use std::net::IpAddr;
use std::sync::Arc;

use smallvec::SmallVec;

use super::RequestKey;
use super::ip::PackedIp;
use crate::{Key, Keyed, Reason};

/// A key type of a [`Keyed`] that the layer can use. It is sealed.
///
/// | the table's keys | a request's key becomes |
/// |---|---|
/// | `IpAddr` | that address |
/// | `str`, `String` and the like | that text, or a number's decimal digits |
/// | an integer type | that number, or the number that a text spells |
/// | [`RequestKey`] | itself, so that `7` and `"7"` stay two keys |
///
/// A key that the type cannot hold still gets an allowance of its own. So does the address that
/// stands in for a missing key, which no text can spend.
///
/// ```
/// use ratesluice::{Keyed, tower::RateLimitLayer};
///
/// let accounts: Keyed<u32> = Keyed::new("100/min".parse()?);
/// let layer = RateLimitLayer::new(accounts.clone()).key_header("x-account".parse()?);
///
/// // Refuses the requests that have `x-account: 7`.
/// accounts.key(&7).pause(std::time::Duration::from_secs(60));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "the layer cannot turn a request's key into `{Self}`",
    note = "use a `Keyed` of `IpAddr`, `str`, an integer type or `RequestKey`"
)]
pub trait LayerKey: Hash + sealed::FromRequestKey {}

impl<K: Hash + sealed::FromRequestKey + ?Sized> LayerKey for K {}

mod sealed {
    use super::{Key, KeyTable, RequestKey};

    pub trait FromRequestKey {
        const IS_ADDRESS: bool = false;

        fn find<'a>(table: &'a KeyTable, key: &RequestKey<'_>) -> Key<'a>;
    }
}

/// It is `pub` only because the sealed trait names it.
#[derive(Clone, Debug)]
pub struct KeyTable {
    pub(super) keyed: Keyed<AnyKey>,
    find: for<'a> fn(&'a KeyTable, &RequestKey<'_>) -> Key<'a>,
    /// Whether its rule gives it only addresses, so that an address and its text are one key.
    pub(super) gets_only_addresses: bool,
    /// Whether its key type is `IpAddr`.
    pub(super) is_keyed_by_ip: bool,
}

/// Stands in for the key type of any `Keyed`, which keeps only the hashes of its keys.
#[derive(Hash)]
pub(super) enum AnyKey {}

#[derive(Hash)]
struct Hashed<'a, Q: ?Sized>(&'a Q);

impl<'a, Q: ?Sized> Borrow<Hashed<'a, Q>> for AnyKey {
    fn borrow(&self) -> &Hashed<'a, Q> {
        match *self {}
    }
}

impl KeyTable {
    pub(super) fn new<K: LayerKey + ?Sized>(keyed: Keyed<K>) -> KeyTable {
        KeyTable {
            keyed: keyed.cast(),
            find: K::find,
            gets_only_addresses: false,
            is_keyed_by_ip: K::IS_ADDRESS,
        }
    }

    #[inline]
    pub(super) fn key(&self, key: &RequestKey<'_>) -> Key<'_> {
        (self.find)(self, key)
    }

    /// [`key`](Self::key), for a table of addresses. It is hashed while it is still in a register.
    #[inline]
    pub(super) fn address(&self, address: PackedIp) -> Key<'_> {
        self.hashed(&address)
    }

    /// Whether the table's owner has paused this key, or given it a policy of its own.
    pub(super) fn singles_out(&self, key: &RequestKey<'_>) -> bool {
        let handle = self.key(key).handle();
        let keys = handle.store.keys();
        // A paused leaky bucket that has filled up gives that as its reason.
        let is_paused = |reason| matches!(reason, Reason::Paused | Reason::QueueFull);
        keys.has_own_policy(handle.cell.key)
            || keys.is_stored(handle.cell.key)
                && handle.peek(1).is_err_and(|why| is_paused(why.reason()))
    }

    fn address_as_text(&self, address: &IpAddr) -> Key<'_> {
        let mut text = SmallVec::<u8, 48>::new();
        write!(text, "{address}").expect("it grows as needed");
        self.hashed(str::from_utf8(&text).expect("an address is written in ASCII"))
    }

    #[inline]
    fn hashed<Q: Hash + ?Sized>(&self, key: &Q) -> Key<'_> {
        self.keyed.key(&Hashed(key))
    }

    /// Out of line, so that each key type has only the code for its own keys.
    #[inline(never)]
    fn unconverted(&self, key: &RequestKey<'_>) -> Key<'_> {
        self.hashed(key)
    }
}

impl sealed::FromRequestKey for RequestKey<'_> {
    fn find<'a>(table: &'a KeyTable, key: &RequestKey<'_>) -> Key<'a> {
        table.unconverted(key)
    }
}

impl sealed::FromRequestKey for IpAddr {
    const IS_ADDRESS: bool = true;

    fn find<'a>(table: &'a KeyTable, key: &RequestKey<'_>) -> Key<'a> {
        match key {
            &RequestKey::Address(address) => table.address(address.into()),
            RequestKey::Text(text) if table.gets_only_addresses => table
                .unconverted(&text.parse().map_or_else(|_| key.borrowed(), RequestKey::Address)),
            _ => table.unconverted(key),
        }
    }
}

macro_rules! text_keys {
    ($($type:ty),*) => {$(
        impl sealed::FromRequestKey for $type {
            fn find<'a>(table: &'a KeyTable, key: &RequestKey<'_>) -> Key<'a> {
                match key {
                    RequestKey::Number(number) => table.hashed(number.format_into(&mut NumBuffer::new())),
                    RequestKey::Address(address) if table.gets_only_addresses => table.address_as_text(address),
                    _ => table.unconverted(key),
                }
            }
        }
    )*};
}

text_keys!(str, &str, String, Box<str>, Arc<str>, Cow<'_, str>);

macro_rules! integer_keys {
    ($($type:ty),*) => {$(
        impl sealed::FromRequestKey for $type {
            fn find<'a>(table: &'a KeyTable, key: &RequestKey<'_>) -> Key<'a> {
                let number: Option<$type> = match key {
                    RequestKey::Number(number) => (*number).try_into().ok(),
                    RequestKey::Text(text) => text.parse().ok(),
                    _ => None,
                };
                number.map_or_else(|| table.unconverted(key), |number| table.hashed(&number))
            }
        }
    )*};
}

integer_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
