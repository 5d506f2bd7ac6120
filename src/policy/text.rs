//! The text form of policies and rates.
//!
//! ```text
//! policy = [algorithm] rate [("burst" | "capacity" | "slots") count] ["offset" ["-"] number unit]
//! rate   = count ("/" | "per") [number] unit
//! count  = number ["k" | "M" | "G"]
//! ```
//!
//! Letter case and spacing carry no meaning. Text that could mean two limits is an error that
//! offers both.

use std::str::FromStr;
use std::time::Duration;

use super::error::refuse;
use super::limits::slots_out_of_range;
use super::rate::{DAY, Rate, SECOND, UNITS, Unit};
use super::scanner::{Fraction, Quoted, Scanner};
use super::{Algorithm, Policy, PolicyError};

impl FromStr for Algorithm {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Algorithm, PolicyError> {
        let mut scanner = Scanner::new(text);
        match algorithm(&mut scanner) {
            Ok(Some(algorithm)) if scanner.at_end() => Ok(algorithm),
            _ => refuse!("unknown algorithm {}: write one of {}", Quoted(text), algorithm_names()),
        }
    }
}

impl FromStr for Rate {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Rate, PolicyError> {
        let mut scanner = Scanner::new(text);
        let rate = rate(&mut scanner, None)?;
        if !scanner.at_end() {
            return Err(scanner.expected("the end of the rate"));
        }
        Ok(rate)
    }
}

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Policy, PolicyError> {
        policy(Scanner::new(text), "the end of the policy")
    }
}

/// A valid policy, which must be all of the text. If more follows, the error asks for `end`.
pub(super) fn policy(mut text: Scanner<'_>, end: &str) -> Result<Policy, PolicyError> {
    let scanner = &mut text;
    let named = algorithm(scanner)?;
    let monthly = monthly(scanner, named)?;
    let rate = monthly.map_or_else(|| rate(scanner, named), |monthly| Ok(monthly.rate()))?;
    let (parameter, offset) = (parameter(scanner)?, offset(scanner)?);
    if !scanner.at_end() {
        return Err(scanner.expected(&match named.and_then(Algorithm::parameter) {
            Some(name) if parameter.is_none() => format!("`{name}`"),
            _ => end.to_owned(),
        }));
    }
    let policy = match (monthly, parameter, offset) {
        (Some(monthly), None, _) => monthly,
        (Some(monthly), Some((name, _)), _) => {
            refuse!("a month takes no `{name}`: write `{monthly}`")
        }
        (None, None, Some(offset)) if named.is_none() => {
            refuse!(
                "`offset` needs a fixed window: write `{}`",
                Policy::fixed_window(rate).with_offset(offset)
            )
        }
        (None, ..) => assemble(named, rate, parameter)?,
    };
    let policy = policy.with_offset(offset.unwrap_or(0));
    policy.validate().map(|()| policy)
}

/// A length of time, such as `500ms`.
#[cfg(feature = "tower")]
pub(crate) fn parse_duration(text: &str) -> Result<Duration, PolicyError> {
    let mut scanner = Scanner::new(text);
    let mut ahead = scanner;
    let length = if ahead.number("a time such as `500ms`")?.numerator > 0 {
        period(&mut scanner)?
    } else {
        scanner = ahead;
        if !scanner.at_end() {
            unit(&mut scanner)?;
        }
        Duration::ZERO
    };
    if scanner.at_end() { Ok(length) } else { Err(scanner.expected("the end of the time")) }
}

/// A whole count for one month, if that is next and the algorithm takes it.
fn monthly(
    scanner: &mut Scanner<'_>,
    named: Option<Algorithm>,
) -> Result<Option<Policy>, PolicyError> {
    let mut ahead = *scanner;
    let (count, periods) = count_per(&mut ahead)?;
    let is_one = !ahead.at_number() || ahead.number("a period")? == Fraction::ONE;
    if periods > 1 || !is_one || !ahead.keyword(&["mo", "month", "months"]) {
        return Ok(None);
    }
    let policy = Policy::monthly(count);
    if let Some(algorithm) = named.filter(|&named| named != Algorithm::FixedWindow) {
        refuse!(
            "a `month` has no fixed length, which a {algorithm} needs: write `30day`, or `{policy}`"
        );
    }
    *scanner = ahead;
    Ok(Some(policy))
}

/// `offset -8h`, in seconds, if that is next.
fn offset(scanner: &mut Scanner<'_>) -> Result<Option<i64>, PolicyError> {
    scanner.symbol(&[',']);
    if !scanner.keyword(&["offset"]) {
        return Ok(None);
    }
    scanner.symbol(&['=', ':']);
    let start = *scanner;
    // Word processors turn a hyphen into a minus sign or a dash.
    let is_negative = !scanner.symbol(&['+']) && scanner.symbol(&['-', '\u{2212}', '\u{2013}']);
    let length = scanner.number("a time after `offset`, such as `8h` or `-330min`")?;
    // Zero needs no unit.
    let unit = if length.numerator == 0 && unit(&mut scanner.clone()).is_err() {
        0
    } else {
        unit(scanner)?
    };
    let nanos =
        length.times(unit).filter(|nanos| nanos.denominator == 1).map(|nanos| nanos.numerator);
    match nanos
        .filter(|nanos| nanos.is_multiple_of(SECOND))
        .and_then(|nanos| i64::try_from(nanos / SECOND).ok())
    {
        Some(seconds) => Ok(Some(if is_negative { -seconds } else { seconds })),
        None => refuse!(
            "the offset {} must be whole seconds, and shorter than the period",
            scanner.since(start)
        ),
    }
}

fn assemble(
    named: Option<Algorithm>,
    rate: Rate,
    parameter: Option<(&str, u64)>,
) -> Result<Policy, PolicyError> {
    let algorithm = named.unwrap_or(Algorithm::SlidingWindow);
    match (algorithm.parameter(), parameter) {
        (_, Some((name @ ("burst" | "capacity"), size))) if named.is_none() => {
            let (token, leaky) =
                (Policy::token_bucket(rate, size), Policy::leaky_bucket(rate, size));
            refuse!(
                "`{name}` needs an algorithm: write `{token}` to allow bursts, or `{leaky}` to queue them"
            )
        }
        (None, Some((name, _))) => {
            refuse!("a {algorithm} takes no `{name}`: write `{algorithm} {rate}`")
        }
        (Some(own), Some((name, _))) if own != name => {
            refuse!("a {algorithm} takes `{own}`, not `{name}`")
        }
        (Some(own), None) if algorithm.is_bucket() => {
            refuse!("a {algorithm} has no default {own}: write `{algorithm} {rate} {own} N`")
        }
        (_, Some((_, size))) if algorithm.is_bucket() => Ok(Policy::new(algorithm, rate, size)),
        (_, Some((_, slots))) => match u32::try_from(slots) {
            Ok(slots) => Ok(Policy::sliding_window_with_slots(rate, slots)),
            Err(_) => Err(slots_out_of_range(slots)),
        },
        (Some(_), None) => Ok(Policy::sliding_window(rate)),
        (None, None) => Ok(Policy::new(algorithm, rate, rate.count())),
    }
}

fn algorithm_names() -> String {
    Algorithm::ALL.map(Algorithm::name).join(", ")
}

/// An algorithm's name as one word or two, if the text starts with a word.
fn algorithm(scanner: &mut Scanner<'_>) -> Result<Option<Algorithm>, PolicyError> {
    let named = |letters: &str| {
        Algorithm::ALL.into_iter().find(|known| known.name().replace('-', "") == letters)
    };
    let start = *scanner;
    let Some(first) = scanner.word() else {
        return Ok(None);
    };
    let found = named(&first).or_else(|| {
        scanner.symbol(&['-', '_']);
        named(&(first + &scanner.word()?))
    });
    if found.is_none() {
        let choices = algorithm_names();
        refuse!(
            "unknown algorithm {}: start with a rate such as `30/min`, or one of {choices}",
            scanner.since(start)
        );
    }
    scanner.symbol(&[':', ',']);
    Ok(found)
}

/// A rate, up to its period.
fn count_per(scanner: &mut Scanner<'_>) -> Result<(u64, u128), PolicyError> {
    let start = *scanner;
    let count = count(scanner, "a rate such as `30/min`")?;
    scanner.keyword(&["r", "req", "reqs", "request", "requests", "token", "tokens"]);
    if !scanner.symbol(&['/']) && !scanner.keyword(&["per"]) {
        return Err(
            scanner.expected(&format!("`/` or `per` and a period after {}", scanner.since(start)))
        );
    }
    Ok(count)
}

fn rate(scanner: &mut Scanner<'_>, algorithm: Option<Algorithm>) -> Result<Rate, PolicyError> {
    let start = *scanner;
    let (count, periods) = count_per(scanner)?;
    let period = period(scanner)?;
    let Some(period) = period.as_nanos().checked_mul(periods).and_then(duration) else {
        refuse!("{} has too many decimals", scanner.since(start));
    };
    let rate = Rate::new(count, period);
    // To a bucket 2.5/s and 5/2s are one thing. A window of 5/2s would let five pass in a second.
    if periods > 1 && !algorithm.is_some_and(Algorithm::is_bucket) {
        refuse!(
            "the count of {} is not a whole number: the same pace is `{rate}`",
            scanner.since(start)
        );
    }
    Ok(rate)
}

/// A count that may be a fraction, as its numerator and denominator.
fn count(scanner: &mut Scanner<'_>, what: &str) -> Result<(u64, u128), PolicyError> {
    let start = *scanner;
    let number = scanner.number(what)?;
    let multiplier = scanner.known_word(|word| match word {
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        _ => None,
    });
    match number
        .times(multiplier.unwrap_or(1))
        .map(|count| (u64::try_from(count.numerator), count.denominator))
    {
        Some((Ok(numerator), denominator)) => Ok((numerator, denominator)),
        _ => refuse!(
            "{} has too many digits: the largest count is {}",
            scanner.since(start),
            u64::MAX
        ),
    }
}

fn period(scanner: &mut Scanner<'_>) -> Result<Duration, PolicyError> {
    let start = *scanner;
    let length = if scanner.at_number() { scanner.number("a period")? } else { Fraction::ONE };
    let nanos = length.times(unit(scanner)?);
    let text = scanner.since(start);
    match nanos.map(|nanos| (duration(nanos.numerator), nanos.denominator)) {
        Some((Some(Duration::ZERO), _)) => refuse!("the period {text} must not be zero"),
        Some((Some(period), 1)) => Ok(period),
        Some((_, 2..)) => refuse!("the period {text} is not a whole number of nanoseconds"),
        _ => refuse!("the period {text} is too long"),
    }
}

fn duration(nanos: u128) -> Option<Duration> {
    Some(Duration::new((nanos / SECOND).try_into().ok()?, (nanos % SECOND) as u32))
}

/// A unit of time, in nanoseconds.
fn unit(scanner: &mut Scanner<'_>) -> Result<u128, PolicyError> {
    const CHOICES: &str = "ns, us, ms, s, min, h or day";
    let start = *scanner;
    let Some(word) = scanner.word() else {
        return Err(scanner.expected(&format!("a unit ({CHOICES})")));
    };
    // Short symbols have no plural: `hs` and `mss` are slips of the hand.
    let singular =
        word.strip_suffix('s').filter(|stem| stem.len() > 2 || *stem == "hr").unwrap_or(&word);
    let spells = |unit: &&Unit| unit.symbol == singular || unit.aliases.contains(&singular);
    if let Some(unit) = UNITS.iter().find(spells) {
        return Ok(unit.nanos);
    }
    let text = scanner.since(start);
    match singular {
        "m" => refuse!("the unit {text} is ambiguous: write `min` or `ms`"),
        "w" | "wk" | "week" => Ok(7 * DAY.as_nanos()),
        "mo" | "month" => refuse!("the unit {text} has no fixed length: write `30day` or `31day`"),
        "y" | "yr" | "year" => {
            refuse!("the unit {text} has no fixed length: write `365day` or `366day`")
        }
        _ => refuse!("unknown unit {text}: write {CHOICES}"),
    }
}

/// `burst 20`, `capacity 20` or `slots 10`, if one is next.
fn parameter(scanner: &mut Scanner<'_>) -> Result<Option<(&'static str, u64)>, PolicyError> {
    scanner.symbol(&[',']);
    let mut names = Algorithm::ALL.into_iter().filter_map(Algorithm::parameter);
    let Some(name) = scanner.known_word(|word| names.find(|name| *name == word)) else {
        return Ok(None);
    };
    scanner.symbol(&['=', ':']);
    let start = *scanner;
    match count(scanner, &format!("a number after `{name}`"))? {
        (value, 1) => Ok(Some((name, value))),
        _ => refuse!("`{name}` takes a whole number, not {}", scanner.since(start)),
    }
}
