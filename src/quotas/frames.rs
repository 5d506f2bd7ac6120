//! Bytes and numbers in checked frames, so that a reader meets no damaged byte, and knows the end.
//!
//! ```text
//! frame = length: u32 | that many bytes, at most 65,536 | check: u64
//! ```
//!
//! Each check covers the one before it, so frames cannot be lost or swapped. The last frame is empty.

use std::io::{self, Read, Write};

use polymur_hash::PolymurHash;

use super::error::RestoreError;

const MOST_BYTES: usize = 1 << 16;

fn check(previous: u64, bytes: &[u8]) -> u64 {
    PolymurHash::from_u64_seed(previous).hash(bytes)
}

pub(crate) struct FrameWriter<W> {
    to: W,
    pending: Vec<u8>,
    check: u64,
}

impl<W: Write> FrameWriter<W> {
    pub(crate) fn new(to: W) -> FrameWriter<W> {
        FrameWriter { to, pending: Vec::new(), check: 0 }
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// Seven bits to a byte, from the low end. The top bit says that another follows.
    pub(crate) fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.pending.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.pending.push(number as u8);
    }

    /// Writes the frames that are full.
    pub(crate) fn send(&mut self) -> io::Result<()> {
        self.send_first(self.pending.len() / MOST_BYTES * MOST_BYTES)
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.send_first(self.pending.len())?;
        write_frame(&mut self.to, &mut self.check, &[])?;
        self.to.flush()
    }

    fn send_first(&mut self, count: usize) -> io::Result<()> {
        for bytes in self.pending[..count].chunks(MOST_BYTES) {
            write_frame(&mut self.to, &mut self.check, bytes)?;
        }
        self.pending.drain(..count);
        Ok(())
    }
}

fn write_frame(to: &mut impl Write, last_check: &mut u64, bytes: &[u8]) -> io::Result<()> {
    *last_check = check(*last_check, bytes);
    to.write_all(&(bytes.len() as u32).to_le_bytes())?;
    to.write_all(bytes)?;
    to.write_all(&last_check.to_le_bytes())
}

pub(crate) struct FrameReader<R> {
    from: R,
    frame: Vec<u8>,
    taken: usize,
    check: u64,
    has_ended: bool,
}

impl<R: Read> FrameReader<R> {
    pub(crate) fn new(from: R) -> FrameReader<R> {
        FrameReader { from, frame: Vec::new(), taken: 0, check: 0, has_ended: false }
    }

    #[inline]
    pub(crate) fn at_end(&mut self) -> Result<bool, RestoreError> {
        if self.taken == self.frame.len() && !self.has_ended {
            self.read_frame()?;
        }
        Ok(self.has_ended)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, RestoreError> {
        if self.at_end()? {
            return Err(RestoreError::Damaged("it ends in the middle of a key"));
        }
        self.taken += 1;
        Ok(self.frame[self.taken - 1])
    }

    pub(crate) fn word(&mut self) -> Result<u64, RestoreError> {
        (0..8).try_fold(0, |word, byte| Ok(word | u64::from(self.byte()?) << (8 * byte)))
    }

    pub(crate) fn number(&mut self) -> Result<u64, RestoreError> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(RestoreError::Damaged("a number is too long"))
    }

    #[cold]
    fn read_frame(&mut self) -> Result<(), RestoreError> {
        const CHANGED: RestoreError = RestoreError::Damaged("its bytes have been changed");
        let length = u32::from_le_bytes(read_array(&mut self.from)?) as usize;
        if length > MOST_BYTES {
            return Err(CHANGED);
        }
        self.frame.clear();
        self.from.by_ref().take(length as u64).read_to_end(&mut self.frame)?;
        (self.taken, self.check) = (0, check(self.check, &self.frame));
        if u64::from_le_bytes(read_array(&mut self.from)?) != self.check {
            return Err(CHANGED);
        }
        self.has_ended = length == 0;
        if self.has_ended && self.from.by_ref().take(1).read_to_end(&mut Vec::new())? > 0 {
            return Err(RestoreError::Damaged("something follows its end"));
        }
        Ok(())
    }
}

pub(super) fn read_array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}
