//! The words and numbers of a policy's text.

use std::fmt;

use super::PolicyError;
use super::error::refuse;

/// A position in the text. Every step skips the blanks before what it takes.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Scanner<'a> {
        Scanner { rest: text }
    }

    fn ahead(&self) -> &'a str {
        self.rest.trim_start_matches(is_blank)
    }

    /// What was taken since `earlier`.
    pub(super) fn since(&self, earlier: Scanner<'a>) -> Quoted<'a> {
        let text = earlier.ahead();
        Quoted(&text[..text.len().saturating_sub(self.rest.len())])
    }

    /// All that is left.
    pub(super) fn quoted(&self) -> Quoted<'a> {
        Quoted(self.ahead().trim_end_matches(is_blank))
    }

    /// Takes all that comes before the next `word`, to be scanned on its own.
    pub(super) fn part_before(&mut self, word: &str) -> Scanner<'a> {
        let start = self.rest;
        while !self.at_end() && !self.clone().keyword(&[word]) {
            if self.word().is_none() {
                self.rest = self.ahead().trim_start_matches(|c: char| !c.is_alphabetic());
            }
        }
        Scanner::new(&start[..start.len() - self.rest.len()])
    }

    pub(super) fn at_end(&self) -> bool {
        self.ahead().is_empty()
    }

    pub(super) fn at_number(&self) -> bool {
        let ahead = self.ahead();
        ahead.trim_prefix('.').starts_with(|c: char| c.is_ascii_digit())
    }

    /// Takes one of `symbols`, if it is next.
    pub(super) fn symbol(&mut self, symbols: &[char]) -> bool {
        self.ahead().strip_prefix(symbols).map(|rest| self.rest = rest).is_some()
    }

    /// Takes a run of letters, in lower case.
    pub(super) fn word(&mut self) -> Option<String> {
        let ahead = self.ahead();
        let (word, rest) =
            ahead.split_at(ahead.find(|c: char| !c.is_alphabetic()).unwrap_or(ahead.len()));
        (!word.is_empty()).then(|| {
            self.rest = rest;
            word.to_lowercase()
        })
    }

    /// Takes the next word if `meaning` knows it.
    pub(super) fn known_word<T>(&mut self, meaning: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = meaning(&ahead.word()?)?;
        *self = ahead;
        Some(value)
    }

    /// Takes the next word if it is one of `words`.
    pub(super) fn keyword(&mut self, words: &[&str]) -> bool {
        self.known_word(|word| words.contains(&word).then_some(())).is_some()
    }

    /// Takes a decimal such as `1_000`, `1,000` or `0.5`. An error calls it `what`.
    pub(super) fn number(&mut self, what: &str) -> Result<Fraction, PolicyError> {
        if !self.at_number() {
            return Err(self.expected(what));
        }
        let ahead = self.ahead();
        let end = ahead.find(|c| !matches!(c, '0'..='9' | '_' | ',' | '.')).unwrap_or(ahead.len());
        // A comma at the end is the sentence's, not the number's.
        let text = ahead[..end].trim_end_matches(',');
        self.rest = &ahead[text.len()..];

        let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
        if decimals.contains(['.', ',']) || !commas_mark_thousands(whole) {
            refuse!(
                "{} is not a number: write thousands as `1_500` and decimals as `1.5`",
                Quoted(text)
            );
        }
        match Fraction::from_digits(whole, decimals.trim_end_matches('0')) {
            Some(number) => Ok(number),
            None => refuse!("{} has too many digits", Quoted(text)),
        }
    }

    /// The error for finding something else where `what` belongs.
    pub(super) fn expected(&self, what: &str) -> PolicyError {
        PolicyError::new(match self.ahead().split(is_blank).next() {
            Some("") | None => format!("expected {what}, but the text ends"),
            Some(found) => format!("expected {what}, found {}", Quoted(found)),
        })
    }
}

/// White space, and the invisible marks that files and web pages add: a byte order mark, a
/// zero-width space.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

/// False for `1,5` and `0,500`, whose comma is someone's decimal point.
fn commas_mark_thousands(whole: &str) -> bool {
    whole.split_once(',').is_none_or(|(first, rest)| {
        first.len() <= 3 && !first.starts_with('0') && rest.split(',').all(|group| group.len() == 3)
    })
}

/// An exact number, in lowest terms.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fraction {
    pub(super) numerator: u128,
    pub(super) denominator: u128,
}

impl Fraction {
    pub(super) const ONE: Fraction = Fraction { numerator: 1, denominator: 1 };

    fn from_digits(whole: &str, decimals: &str) -> Option<Fraction> {
        let append = |number: u128, digit: u32| number.checked_mul(10)?.checked_add(digit.into());
        let numerator = digits(whole).chain(digits(decimals)).try_fold(0, append)?;
        let denominator = digits(decimals).try_fold(1, |power, _| append(power, 0))?;
        Fraction { numerator: 1, denominator }.times(numerator)
    }

    /// `None` on overflow.
    pub(super) fn times(self, factor: u128) -> Option<Fraction> {
        let common = gcd(factor, self.denominator);
        let numerator = self.numerator.checked_mul(factor / common)?;
        Some(Fraction { numerator, denominator: self.denominator / common })
    }
}

fn digits(text: &str) -> impl Iterator<Item = u32> {
    text.chars().filter_map(|c| c.to_digit(10))
}

pub(crate) fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The user's own text in a message: cut short and escaped, so that it stays one readable line of a
/// log.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 48;
        match self.0.char_indices().nth(MAX_CHARS) {
            Some((cut, _)) => write!(f, "`{}...`", self.0[..cut].escape_debug()),
            None => write!(f, "`{}`", self.0.escape_debug()),
        }
    }
}
