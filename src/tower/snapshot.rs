//! The usage of all of a set's rules in one file, whose format docs/rules.md gives.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use crate::quotas::{FrameReader, FrameWriter};
use crate::{Quotas, QuotasBuilder, RestoreError};

const MAGIC: [u8; 16] = *b"ratesluice rules";
const VERSION: u32 = 1;

pub(super) fn write(by_name: &BTreeMap<String, Quotas>, mut to: impl Write) -> io::Result<()> {
    to.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
    let mut frames = FrameWriter::new(to);
    for (name, quotas) in by_name {
        let mut snapshot = Vec::new();
        quotas.save(&mut snapshot)?;
        for field in [name.as_bytes(), &snapshot] {
            frames.number(field.len() as u64);
            frames.bytes(field);
        }
        frames.send()?;
    }
    frames.finish()
}

pub(super) fn read(
    mut from: impl Read,
    quotas: &QuotasBuilder,
) -> Result<BTreeMap<String, Quotas>, RestoreError> {
    let (mut magic, mut version) = ([0; 16], [0; 4]);
    from.read_exact(&mut magic)?;
    if magic != MAGIC {
        return Err(RestoreError::Damaged("it is not the snapshot of a rule set"));
    }
    from.read_exact(&mut version)?;
    if version != VERSION.to_le_bytes() {
        return Err(RestoreError::Version(u32::from_le_bytes(version)));
    }
    let (mut frames, mut by_name) = (FrameReader::new(from), BTreeMap::new());
    while !frames.at_end()? {
        let name = String::from_utf8(field(&mut frames)?);
        let name = name.map_err(|_| RestoreError::Damaged("a rule's name is not UTF-8"))?;
        by_name.insert(name, quotas.clone().restore(&field(&mut frames)?[..])?);
    }
    Ok(by_name)
}

/// It grows as its bytes come, so a false length allocates no more than the file holds.
fn field(frames: &mut FrameReader<impl Read>) -> Result<Vec<u8>, RestoreError> {
    (0..frames.number()?).map(|_| frames.byte()).collect()
}
