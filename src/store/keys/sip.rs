//! SipHash-1-3, the function behind the standard library's `HashMap`.
//!
//! It is written out here because the ready-made ones are too large to be inlined for a string.
//! Their state then lives in memory, which costs a tenth of a keyed decision. The rarer parts are
//! kept out of line for the same reason.

use std::hash::Hasher;

/// The state of a hash that has been given its key and nothing else.
#[derive(Clone, Copy)]
pub(super) struct SipKey([u64; 4]);

impl SipKey {
    pub(super) fn new(k0: u64, k1: u64) -> SipKey {
        let [a, b, c, d] = [b"somepseu", b"dorandom", b"lygenera", b"tedbytes"]
            .map(|text| u64::from_be_bytes(*text));
        SipKey([k0 ^ a, k1 ^ b, k0 ^ c, k1 ^ d])
    }

    #[inline(always)]
    pub(super) fn hasher(self) -> Sip {
        Sip { state: self.0, tail: 0, length: 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sip {
    state: [u64; 4],
    /// The last `length % 8` bytes, which do not yet fill a word.
    tail: u64,
    length: u64,
}

impl Sip {
    #[inline(always)]
    fn round(&mut self) {
        let [mut a, mut b, mut c, mut d] = self.state;
        (a, c) = (a.wrapping_add(b), c.wrapping_add(d));
        (b, d) = (b.rotate_left(13) ^ a, d.rotate_left(16) ^ c);
        (a, c) = (a.rotate_left(32).wrapping_add(d), c.wrapping_add(b));
        (b, d) = (b.rotate_left(17) ^ c, d.rotate_left(21) ^ a);
        self.state = [a, b, c.rotate_left(32), d];
    }

    #[inline(always)]
    fn absorb(&mut self, word: u64) {
        self.state[3] ^= word;
        self.round();
        self.state[0] ^= word;
    }

    /// Adds the `count` low bytes of `bytes`, up to 8. The others are zero.
    #[inline(always)]
    fn push(&mut self, bytes: u64, count: u64) {
        let held = self.length % 8;
        self.tail |= bytes << (8 * held);
        self.length += count;
        if held + count >= 8 {
            self.absorb(self.tail);
            // In two steps, since a shift by all 64 bits is not defined.
            self.tail = bytes >> 1 >> (63 - 8 * held);
        }
    }

    /// By value, so that the caller's state need not live in memory for its sake.
    #[inline(never)]
    fn with_unaligned(mut self, bytes: &[u8]) -> Sip {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.push(u64::from_le_bytes(word), 8));
        self.push(short_word(rest), rest.len() as u64);
        self
    }
}

/// Under 8 bytes as a little-endian number, from loads that may overlap rather than from a loop.
#[inline(never)]
fn short_word(bytes: &[u8]) -> u64 {
    let at = |index: usize| u64::from(bytes[index]) << (8 * index);
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first))
                | u64::from(u32::from_le_bytes(last)) << (8 * (bytes.len() - 4))
        }
        _ if bytes.is_empty() => 0,
        _ => at(0) | at(bytes.len() / 2) | at(bytes.len() - 1),
    }
}

impl Hasher for Sip {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        if !self.length.is_multiple_of(8) {
            *self = self.with_unaligned(bytes);
            return;
        }
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.absorb(u64::from_le_bytes(word)));
        self.length += bytes.len() as u64;
        self.tail = if rest.is_empty() { 0 } else { short_word(rest) };
    }

    #[inline(always)]
    fn write_u8(&mut self, number: u8) {
        self.push(number.into(), 1);
    }

    #[inline(always)]
    fn write_u32(&mut self, number: u32) {
        self.push(number.to_le().into(), 4);
    }

    #[inline(always)]
    fn write_u64(&mut self, number: u64) {
        self.push(number.to_le(), 8);
    }

    #[inline(always)]
    fn write_usize(&mut self, number: usize) {
        self.push(number.to_le() as u64, size_of::<usize>() as u64);
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        let mut last = *self;
        last.absorb(self.length << 56 | self.tail);
        last.state[2] ^= 0xff;
        (0..3).for_each(|_| last.round());
        last.state.into_iter().fold(0, |hash, word| hash ^ word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_reference_however_the_bytes_are_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (k0, k1) = (random.u64(..), random.u64(..));
            let mut ours = SipKey::new(k0, k1).hasher();
            let mut reference = siphasher::sip::SipHasher13::new_with_keys(k0, k1);
            for _ in 0..random.usize(..6) {
                let bytes: Vec<u8> = (0..random.usize(..70)).map(|_| random.u8(..)).collect();
                let (number, form) = (random.u64(..), random.u8(..8));
                for hasher in [&mut ours as &mut dyn Hasher, &mut reference] {
                    match form {
                        0 => hasher.write_u8(number as u8),
                        1 => hasher.write_u16(number as u16),
                        2 => hasher.write_u32(number as u32),
                        3 => hasher.write_u64(number),
                        4 => hasher.write_usize(number as usize),
                        _ => hasher.write(&bytes),
                    }
                }
            }
            assert_eq!(ours.finish(), reference.finish());
        }
    }
}
