//! The snapshot's format, which docs/plans.md gives in full.
//!
//! A restored store goes on with the saved one's time, moved on by the downtime. So slots and weighted
//! windows keep their boundaries, and no booking is rounded again at each restart.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

use super::error::RestoreError::{self, Damaged};
use super::frames::{FrameReader, FrameWriter, read_array};
use super::key_hash::KeyHash;
use crate::algorithm::Owed;
use crate::clock::Clock;
use crate::policy::{HORIZON, Policy};
use crate::store::{Accounts, Bound, CellStore, Import, StoredPolicy, Unfit, Usage};
use crate::units::Nanos;

const MAGIC: &[u8; 16] = b"ratesluice quota";
const VERSION: u32 = 1;

/// No window remembers a booking for this long. After such a downtime the saved time is of no use, and
/// going on with it could take a bucket past its range.
const FORGOTTEN_AFTER: Nanos = Nanos(2 * 367 * 86_400 * 1_000_000_000);
const LONGEST_POLICY_TEXT: u64 = 255;

pub(super) fn save(accounts: &Accounts, hash: &KeyHash, mut to: impl Write) -> io::Result<()> {
    let (now, date) = accounts.keys.clock().read_with_date().map_err(io::Error::other)?;
    to.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    let mut out = FrameWriter::new(to);
    hash.seeds.iter().for_each(|seed| out.bytes(&seed.to_le_bytes()));
    let (max_keys, max_bytes) = match accounts.bound() {
        Bound::Keys(keys) => (keys, 0),
        Bound::Bytes(bytes) => (0, bytes),
    };
    let sizes = [accounts.keys.len(), max_keys, max_bytes].map(|size| size as u64);
    [now.0, date.0].into_iter().chain(sizes).for_each(|number| out.number(number));

    // Each policy is kept, so that no other can come to have its address.
    let mut numbers: HashMap<*const StoredPolicy, (usize, Arc<StoredPolicy>)> = HashMap::new();
    accounts.export(|key, usage| {
        out.bytes(&hash.hash_behind(key).to_le_bytes());
        out.number(usage.paused_until.0);
        out.number(usage.policies.len() as u64);
        for (stored, owed) in usage.rows() {
            let next = numbers.len();
            let (number, _) =
                *numbers.entry(Arc::as_ptr(stored)).or_insert_with(|| (next, stored.clone()));
            out.number(number as u64);
            if number == next {
                let text = stored.policy.to_string();
                out.number(text.len() as u64);
                out.bytes(text.as_bytes());
            }
            out.number(owed.len() as u64);
            for &Owed { at, amount, fraction } in owed {
                [at.0, amount, fraction].into_iter().for_each(|number| out.number(number));
            }
        }
        out.send()
    })?;
    out.finish()
}

pub(super) fn restore(
    mut from: impl Read,
    clock: Clock,
    bound: Bound,
) -> Result<(Arc<CellStore>, KeyHash), RestoreError> {
    if read_array(&mut from)? != *MAGIC {
        return Err(Damaged("it is not a snapshot of `Quotas`"));
    }
    match u32::from_le_bytes(read_array(&mut from)?) {
        VERSION => {}
        other => return Err(RestoreError::Version(other)),
    }
    let (mut frames, mut seeds) = (FrameReader::new(from), [0; 8]);
    for seed in &mut seeds {
        *seed = frames.word()?;
    }
    let hash = KeyHash::new(Some(seeds));
    let (saved_at, saved_on) = (Nanos(frames.number()?), Nanos(frames.number()?));
    let mut size = || frames.number().map(|size| size.try_into().unwrap_or(usize::MAX));
    let (keys, saved_under) = match (size()?, size()?, size()?) {
        (keys, 0, max_bytes) => (keys, Bound::Bytes(max_bytes)),
        (keys, max_keys, _) => (keys, Bound::Keys(max_keys)),
    };

    let (reading, date) = clock.read_with_date()?;
    let downtime = date - saved_on;
    let then = saved_at + downtime;
    let (clock, now) = match downtime < FORGOTTEN_AFTER {
        true => clock.shifted(reading, then, saved_on - date),
        false => (clock, reading),
    };
    let store = CellStore::of_accounts(clock, bound)?;
    let import = store.accounts().import(now, then, keys, saved_under);
    let (mut reader, mut usage) =
        (Reader { frames, import, policies: Vec::new() }, Usage::default());
    while !reader.frames.at_end()? {
        let key = hash.fingerprint(reader.frames.word()?);
        reader.usage(&mut usage)?;
        usage.paused_until = usage.paused_until.min(then + HORIZON.into());
        reader.import.add(key, &usage).map_err(|unfit| match unfit {
            Unfit::Repeated => Damaged("a key or one of its limits is in it twice"),
            Unfit::NoRoom => RestoreError::TooLarge,
        })?;
    }
    drop(reader);
    Ok((store, hash))
}

/// No count in the file reserves room: each list grows only as its items are read.
struct Reader<'a, R> {
    frames: FrameReader<R>,
    import: Import<'a>,
    policies: Vec<Arc<StoredPolicy>>,
}

impl<R: Read> Reader<'_, R> {
    fn usage(&mut self, usage: &mut Usage) -> Result<(), RestoreError> {
        usage.clear();
        usage.paused_until = Nanos(self.frames.number()?);
        for _ in 0..self.frames.number()? {
            let (policy, count) = (self.policy()?, self.frames.number()?);
            for _ in 0..count {
                let mut number = || self.frames.number();
                usage.owed.push(Owed {
                    at: Nanos(number()?),
                    amount: number()?,
                    fraction: number()?,
                });
                self.check_room(usage)?;
            }
            usage.policies.push((policy, count as usize));
            self.check_room(usage)?;
        }
        Ok(())
    }

    fn check_room(&self, usage: &Usage) -> Result<(), RestoreError> {
        // The last keys of a full store must fit too, so only a long list is held to the bound.
        let items = usage.owed.len() + usage.policies.len();
        let fits = items < 4_096 || self.import.has_room(8 * items);
        if fits { Ok(()) } else { Err(RestoreError::TooLarge) }
    }

    fn policy(&mut self) -> Result<Arc<StoredPolicy>, RestoreError> {
        const INVALID: RestoreError = Damaged("one of its policies is invalid");
        let number = usize::try_from(self.frames.number()?).map_err(|_| INVALID)?;
        if number == self.policies.len() {
            let length = self.frames.number()?.min(LONGEST_POLICY_TEXT);
            let text: Vec<u8> =
                (0..length).map(|_| self.frames.byte()).collect::<Result<_, _>>()?;
            let policy: Policy = String::from_utf8_lossy(&text).parse().map_err(|_| INVALID)?;
            self.policies.push(self.import.accounts.stored_policy(&policy));
            if !self.import.has_room(0) {
                return Err(RestoreError::TooLarge);
            }
        }
        self.policies.get(number).cloned().ok_or(INVALID)
    }
}
