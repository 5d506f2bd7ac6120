//! A line format as a regular expression. Each named group is a column.

use std::borrow::Cow;
use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use super::Syntax;
use crate::input::Row;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    /// For each column, the number of its group.
    groups: Vec<usize>,
    /// Where the groups lie in the latest line. It is kept so that a line needs no allocation.
    locations: CaptureLocations,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Pattern> {
        // With Unicode on, `.` and `\S` would not match a line in another encoding.
        let regex = RegexBuilder::new(text).unicode(false).build()?;
        let named = regex.capture_names().enumerate().filter(|(_, name)| name.is_some());
        let groups: Vec<usize> = named.map(|(group, _)| group).collect();
        ensure!(!groups.is_empty(), r"name a group for each column, as in (?<time>\S+)");
        Ok(Pattern { locations: regex.capture_locations(), regex, groups })
    }
}

impl Pattern {
    pub fn find<'a>(&'a mut self, line: &'a [u8]) -> Option<Match<'a>> {
        self.regex.captures_read(&mut self.locations, line)?;
        Some(Match { pattern: self, line })
    }
}

impl Syntax for Pattern {
    fn names(&self) -> Vec<&str> {
        self.regex.capture_names().flatten().collect()
    }

    fn expected(&self) -> Option<&'static str> {
        None
    }

    fn parse<'a>(&'a mut self, line: &'a [u8]) -> Option<impl Row + 'a> {
        self.find(line)
    }
}

pub struct Match<'a> {
    pattern: &'a Pattern,
    line: &'a [u8],
}

impl<'a> Match<'a> {
    /// What a column's group matched, if it took part.
    pub fn group(&self, column: usize) -> Option<&'a [u8]> {
        let (start, end) = self.pattern.locations.get(self.pattern.groups[column])?;
        Some(self.line[start..end].trim_ascii())
    }
}

impl Row for Match<'_> {
    fn get(&self, column: usize) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(self.group(column).map(Cow::Borrowed))
    }
}
