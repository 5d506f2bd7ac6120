//! A JSON object whose fields are found by name. A nested field is `outer.inner`.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::input::text;

/// How many levels of objects have their fields offered as columns.
const MAX_DEPTH: usize = 8;

/// An object's key is repeated in the name of each of its fields.
const MAX_OUTER_KEY_BYTES: usize = 100;

/// Its values are left as written, so that no digit of a number is lost.
pub struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Object<'a>> {
        serde_json::from_slice(json).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column ", " at character ");
            anyhow!("not valid JSON: {cause}")
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A list of one string counts as that string, since that is how a header is logged.
    pub fn cell(&self, name: &str) -> Result<Option<Cow<'a, [u8]>>> {
        let only_string = |list: &'a RawValue| {
            let items = list.get().starts_with("[\"").then(|| serde_json::from_str(list.get()));
            items?.ok().map(|[only]: [&RawValue; 1]| only)
        };
        self.get(name).map(|value| cell_of(only_string(value).unwrap_or(value))).transpose()
    }

    /// The name and value of each field, and of each field of an object in it.
    pub fn fields(&self) -> Vec<(String, String)> {
        let mut fields = Vec::new();
        self.flatten("", 1, &mut fields);
        fields
    }

    fn flatten(&self, outer: &str, depth: usize, fields: &mut Vec<(String, String)>) {
        for (Text(key), value) in &self.0 {
            match Object::within(value) {
                Some(inner) if depth < MAX_DEPTH && key.len() <= MAX_OUTER_KEY_BYTES => {
                    inner.flatten(&format!("{outer}{key}."), depth + 1, fields);
                }
                _ => {
                    let cell = cell_of(value).unwrap_or_default();
                    fields.push((format!("{outer}{key}"), text(&cell).into()));
                }
            }
        }
    }

    fn within(value: &'a RawValue) -> Option<Object<'a>> {
        value.get().starts_with('{').then(|| Object::parse(value.get().as_bytes()).ok())?
    }

    /// A key may hold dots of its own, so any key that starts the name is tried.
    fn get(&self, name: &str) -> Option<&'a RawValue> {
        let find = |is_exact: bool| {
            self.0.iter().find_map(|&(Text(ref key), value)| {
                let (start, rest) = name.split_at_checked(key.len())?;
                if !start.eq_ignore_ascii_case(key) || (start == key) != is_exact {
                    return None;
                }
                match rest.strip_prefix('.') {
                    Some(inner) => Object::within(value)?.get(inner),
                    None => rest.is_empty().then_some(value),
                }
            })
        };
        find(true).or_else(|| find(false))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Object<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Object<'de>, A::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

fn cell_of(value: &RawValue) -> Result<Cow<'_, [u8]>> {
    Ok(match value.get() {
        "null" => Cow::Borrowed(&[]),
        quoted if quoted.starts_with('"') => match serde_json::from_str(quoted)? {
            Text(Cow::Borrowed(plain)) => Cow::Borrowed(plain.trim().as_bytes()),
            Text(Cow::Owned(unescaped)) => Cow::Owned(unescaped.trim().into()),
        },
        bare => Cow::Borrowed(bare.as_bytes()),
    })
}
