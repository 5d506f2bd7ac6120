//! One JSON object a line. A nested field is the column `outer.inner`.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::column::Column;
use super::source::Source;
use super::{Format, LeftOut, Row, Visit, text};

/// How many levels of objects have their fields offered as columns.
const MAX_DEPTH: usize = 8;

pub fn is_record(line: &[u8]) -> bool {
    line.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

pub struct JsonLines {
    source: Source,
    columns: Vec<Column>,
    /// For each column, the names that lead to it.
    paths: Vec<Vec<String>>,
}

impl JsonLines {
    /// Takes the columns from the first record.
    pub fn new(source: Source) -> Result<JsonLines> {
        let mut fields = Vec::new();
        let first = source.first_lines().find(|line| is_record(line));
        match Object::parse(first.unwrap_or_default()) {
            Ok(object) => object.flatten(&[], &mut fields)?,
            Err(error) => {
                source.for_each_line(|line| Object::parse(line).map(drop))?;
                return Err(error);
            }
        }
        let (paths, columns) = fields.into_iter().unzip();
        Ok(JsonLines { source, columns, paths })
    }
}

impl Format for JsonLines {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn for_each(self: Box<Self>, visit: &mut Visit<'_>) -> Result<LeftOut> {
        let paths = &self.paths;
        self.source.for_each_line(|line| {
            let object = Object::parse(line)?;
            visit(&Record { object, paths })
        })?;
        Ok(LeftOut::default())
    }
}

struct Record<'a> {
    object: Object<'a>,
    paths: &'a [Vec<String>],
}

impl Row for Record<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        self.object.get(&self.paths[column]).map(cell_of).transpose()
    }
}

/// An object whose values are left as written, so that no digit of a number is lost.
struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    fn parse(json: &'a [u8]) -> Result<Object<'a>> {
        serde_json::from_slice(json).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column ", " at character ");
            anyhow!("not valid JSON: {cause}")
        })
    }

    fn get(&self, path: &[String]) -> Option<&'a RawValue> {
        let (name, deeper) = path.split_first()?;
        let fields = || self.0.iter();
        let (_, value) = fields()
            .find(|(key, _)| key.0 == *name)
            .or_else(|| fields().find(|(key, _)| key.0.eq_ignore_ascii_case(name)))?;
        match deeper {
            [] => Some(value),
            _ => Object::parse(value.get().as_bytes()).ok()?.get(deeper),
        }
    }

    fn flatten(&self, outer: &[String], fields: &mut Vec<(Vec<String>, Column)>) -> Result<()> {
        for (key, value) in &self.0 {
            let path = [outer, &[key.0.to_string()]].concat();
            match Object::parse(value.get().as_bytes()) {
                Ok(inner) if path.len() < MAX_DEPTH => inner.flatten(&path, fields)?,
                _ => {
                    let mut column = Column::new(&path.join("."));
                    column.samples.push(text(&cell_of(value)?).into());
                    fields.push((path, column));
                }
            }
        }
        Ok(())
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
