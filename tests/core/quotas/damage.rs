//! Snapshots that are cut, changed, or made up.

use fastrand::Rng;
use polymur_hash::PolymurHash;
use ratesluice::{Quotas, RestoreError};

use super::{dated, plan, saved};
use crate::support::{DAY, cases};

const FILE: &[u8] = include_bytes!("version-1.snapshot");
const HEAD: usize = 20;

fn restore(snapshot: &[u8]) -> Result<Quotas, RestoreError> {
    Quotas::builder().clock(dated(DAY / 2)).restore(snapshot)
}

/// A file with these contents and the right checks, as the manual describes it.
fn framed(contents: &[u8]) -> Vec<u8> {
    let (mut file, mut check) = (FILE[..HEAD].to_vec(), 0);
    for frame in contents.chunks(300).chain([&[][..]]) {
        check = PolymurHash::from_u64_seed(check).hash(frame);
        file.extend(
            [&(frame.len() as u32).to_le_bytes()[..], frame, &check.to_le_bytes()].concat(),
        );
    }
    file
}

fn contents() -> &'static [u8] {
    &FILE[HEAD + 4..FILE.len() - 20]
}

#[test]
fn any_cut_and_any_changed_bit_is_an_error() {
    for length in 0..FILE.len() {
        let error = restore(&FILE[..length]).unwrap_err().to_string();
        assert!(error.contains("cut short"), "{length}: {error}");
    }
    for bit in 0..8 * FILE.len() {
        let mut changed = FILE.to_vec();
        changed[bit / 8] ^= 1 << (bit % 8);
        assert!(restore(&changed).is_err(), "bit {bit}");
    }
}

#[test]
fn an_error_says_what_the_file_is() {
    let later = [&FILE[..16], &[2, 0, 0, 0], &FILE[HEAD..]].concat();
    let after_header =
        contents().iter().enumerate().skip(64).filter(|(_, byte)| **byte < 0x80).nth(4).unwrap().0
            + 1;
    let (header, keys) = contents().split_at(after_header);
    let paused_key = [&[1; 8][..], &[0xff; 8], &[1, 0]].concat();
    for (file, words) in [
        (b"[[rule]]\nname = \"tenant\"\n".to_vec(), "not a snapshot"),
        (later, "version 2"),
        ([FILE, b"\n"].concat(), "follows its end"),
        (framed(&[header, &paused_key, &paused_key].concat()), "twice"),
        (framed(&[header, &keys[..keys.len() - 1]].concat()), "middle of a key"),
    ] {
        let error = restore(&file).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

/// Past its checks, the reader still trusts nothing: what it accepts can be called and saved again.
#[test]
fn made_up_contents_never_panic_or_take_much_memory() {
    assert_eq!(restore(&framed(contents())).unwrap().len(), 8);
    let plan = plan(
        "token-bucket 7/h burst 50 and 50/day and sliding-log 50/day and weighted-window 50/day and fixed-window 50/week and 50/month offset 14day",
    );
    let mut accepted = 0;
    for seed in 0..cases(3_000) {
        let (rng, mut contents) = (&mut Rng::with_seed(seed), contents().to_vec());
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(64..contents.len());
            let end = (at + rng.usize(..3)).min(contents.len());
            match rng.u8(..4) {
                0 => contents[at] ^= 1 << rng.u8(..8),
                1 => drop(contents.splice(at..at, vec![0xff; rng.usize(1..10)])),
                2 => drop(contents.splice(at..end, [rng.u8(..)])),
                _ => contents[at] = rng.choice([0, 1, b'0', b'9', 0x7f]).unwrap(),
            }
        }
        let Ok(quotas) = restore(&framed(&contents)) else { continue };
        accepted += 1;
        assert!(quotas.memory_bytes() < 32 << 10, "seed {seed}");
        for account in
            [quotas.key("acme", &plan), quotas.key(&7_u64, &plan), quotas.key("paused", &plan)]
        {
            let _ = (account.statuses(), account.try_acquire(1).map(|grant| grant.settle(0)));
        }
        restore(&saved(&quotas)).unwrap();
    }
    assert!(accepted > cases(300), "only {accepted} got past the reader");
}

#[test]
fn a_file_that_is_made_from_the_manual_alone_opens() {
    let text = "token-bucket 1/day burst 50";
    let hash = PolymurHash::from_u64x2_seed(0, 0).hash("acme").to_le_bytes();
    let header = [&[0; 64][..], &[0, 0, 1, 0, 0]].concat();
    let limit = [&[0, text.len() as u8][..], text.as_bytes(), &[2, 0, 3, 0, 0, 4, 0]].concat();
    let file = framed(&[&header[..], &hash, &[0, 1], &limit].concat());
    let clock = ratesluice::ManualClock::at(std::time::UNIX_EPOCH);
    let quotas = Quotas::builder().clock(clock).restore(&file[..]).unwrap();
    assert_eq!(quotas.key("acme", &plan(text)).available(), 43);
}
