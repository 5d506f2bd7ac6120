//! A client's address as logs write it: bare, with a port, or in a list of proxies.

use std::net::IpAddr;

/// Whether this is an IP address and no more.
pub fn is_bare(word: &[u8]) -> bool {
    // A log line has several words to try, and the parser is slow to refuse one.
    (word.len() > 2 || word == b"::")
        && word.iter().all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b'.' | b':'))
        && str::from_utf8(word).is_ok_and(|word| word.parse::<IpAddr>().is_ok())
}

/// Whether this is an IP address, with or without brackets and a port.
pub fn is_address(word: &[u8]) -> bool {
    is_bare(host(word))
}

/// The host of a word that may have a port. `2001:db8::1:80` is taken to have none.
pub fn host(word: &[u8]) -> &[u8] {
    if is_bare(word) { word } else { without_port(word) }
}

/// The host of a word that should have a port. AWS and HAProxy put no brackets around IPv6.
pub fn without_port(word: &[u8]) -> &[u8] {
    if let Some(bracketed) = word.strip_prefix(b"[") {
        return bracketed.split(|&byte| byte == b']').next().unwrap_or(word);
    }
    let Some(colon) = word.iter().rposition(|&byte| byte == b':') else {
        return word;
    };
    let (host, port) = (&word[..colon], &word[colon + 1..]);
    let is_port = !port.is_empty() && port.iter().all(u8::is_ascii_digit);
    if is_port && (!host.contains(&b':') || is_bare(host)) { host } else { word }
}

/// The first address in an `X-Forwarded-For` list. Each proxy adds its peer to the end.
pub fn first_forwarded(list: &[u8]) -> Option<&[u8]> {
    // A W3C log writes a space as `+` or `%20`.
    let entries = list.split(|byte| b", +".contains(byte));
    let entries = entries.map(|entry| entry.trim_prefix(b"%20"));
    entries.map(host).find(|entry| is_bare(entry))
}
