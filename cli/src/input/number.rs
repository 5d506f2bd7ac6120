//! Numbers as people write them, read exactly: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5`, `1.2345E+03`.

use anyhow::{Context, Result, bail};
use rust_decimal::Decimal;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The mark on which all the samples that have only one reading agree.
    pub fn shown_by<'a>(samples: impl Iterator<Item = &'a String>) -> Option<DecimalMark> {
        let mut marks = samples.filter_map(|sample| match readings(split_unit(sample).0) {
            [Some(_), None] => Some(DecimalMark::Point),
            [None, Some(_)] => Some(DecimalMark::Comma),
            _ => None,
        });
        let first = marks.next()?;
        marks.all(|mark| mark == first).then_some(first)
    }

    fn read(self, text: &str) -> Option<Decimal> {
        if !text.ends_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let (mark, grouping) = match self {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        if self == DecimalMark::Point
            && let Some(plain) = read_plain(text)
        {
            return Some(plain);
        }
        let (whole, fraction) = text.split_once(mark).unwrap_or((text, "0"));
        let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
        if let [first, rest @ ..] = &groups[..]
            && !rest.is_empty()
        {
            let first = first.trim_start_matches('-');
            let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
            if !leads || rest.iter().any(|group| group.len() != 3) {
                return None;
            }
        }
        read_plain(&format!("{}.{fraction}", groups.concat()))
    }
}

/// Reads a number. With no mark given, it must have only one reading.
pub fn parse(text: &str, mark: Option<DecimalMark>) -> Result<Decimal> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(whole.into());
    }
    let number = match mark {
        Some(mark) => mark.read(text),
        None => match readings(text) {
            [Some(point), Some(comma)] if point != comma => bail!(
                "{text:?} could be {} or {}: pass --decimal point or --decimal comma",
                point.normalize(),
                comma.normalize()
            ),
            [point, comma] => point.or(comma),
        },
    };
    number.with_context(|| match text {
        "" => "the cell is empty".to_owned(),
        _ if is_number(text) => format!("{text:?} has another decimal mark than expected"),
        _ => format!("{text:?} is not a number"),
    })
}

/// Whether the text is a number under either mark.
pub fn is_number(text: &str) -> bool {
    readings(text) != [None, None]
}

/// Splits `1.5 ms` into `1.5` and `ms`.
pub fn split_unit(text: &str) -> (&str, &str) {
    let number = text.trim_end_matches(|c: char| !c.is_ascii_digit());
    match number {
        "" => (text, ""),
        _ => (number, text[number.len()..].trim()),
    }
}

fn readings(text: &str) -> [Option<Decimal>; 2] {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| mark.read(text))
}

fn read_plain(text: &str) -> Option<Decimal> {
    text.parse().or_else(|_| Decimal::from_scientific(text)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_with_one_reading_needs_no_mark() {
        let spellings = ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u{a0}234,5", "1.2345E+03"];
        for text in spellings {
            assert_eq!(parse(text, None).unwrap(), Decimal::new(12345, 1), "{text}");
        }
        assert_eq!(parse("0.125", None).unwrap(), Decimal::new(125, 3));
    }

    #[test]
    fn what_is_not_a_number_is_refused() {
        for text in ["", "-", ".", "NaN", "inf", "1.2.3", "12,34,5", "1 2", "about 5", "1e999"] {
            assert!(parse(text, None).is_err(), "{text}");
        }
    }
}
