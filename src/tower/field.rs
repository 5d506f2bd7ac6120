//! The syntax that HTTP header fields have in common.

use http::{HeaderMap, HeaderName};

/// A repeated header has no value. The application might read one copy and the layer another,
/// and a client could then escape its limit by varying the copy that is counted.
pub(super) fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a [u8]> {
    let mut lines = headers.get_all(name).iter();
    let value = lines.next()?.as_bytes().trim_ascii();
    (!value.is_empty() && lines.next().is_none()).then_some(value)
}

/// Splits at each `separator` that is outside quotes, and trims the parts.
#[inline]
pub(super) fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut at, mut is_quoted) = (text.len(), false);
    let parts = text.rsplit(move |&byte| {
        at -= 1;
        if byte == b'"' {
            let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            is_quoted ^= backslashes % 2 == 0;
        }
        byte == separator && !is_quoted
    });
    parts.map(<[u8]>::trim_ascii)
}
