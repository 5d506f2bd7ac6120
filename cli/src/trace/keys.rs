//! Keys as small numbers, so that a row does not hold its key's text.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

/// The text of each key, end to end.
#[derive(Clone, Debug, Default)]
pub struct KeyNames {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl KeyNames {
    pub fn get(&self, key: usize) -> &[u8] {
        let start = key.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[key]]
    }

    fn push(&mut self, name: &[u8]) -> u32 {
        self.bytes.extend_from_slice(name);
        self.ends.push(self.bytes.len());
        self.ends.len() as u32 - 1
    }
}

/// Numbers keys from zero, in order of first appearance.
#[derive(Default)]
pub struct KeyNumbers {
    names: KeyNames,
    numbers: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl KeyNumbers {
    pub fn number_of(&mut self, name: &[u8]) -> u32 {
        let KeyNumbers { names, numbers, hasher } = self;
        let entry = numbers.entry(
            hasher.hash_one(name),
            |&key| names.get(key as usize) == name,
            |&key| hasher.hash_one(names.get(key as usize)),
        );
        *entry.or_insert_with(|| names.push(name)).get()
    }

    /// The length of all the keys' text.
    pub fn bytes(&self) -> usize {
        self.names.bytes.len()
    }

    pub fn into_names(self) -> KeyNames {
        self.names
    }
}
