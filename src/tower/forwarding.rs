//! The headers in which a proxy says whom it forwards for.
//!
//! Each proxy appends its own peer, so only the right end of a list is true, and the client may have
//! written anything to the left. So lists are read from the right, and as bytes: neither an open quote
//! nor invalid UTF-8 from the client spoils what a proxy wrote.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::ControlFlow;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

use super::field::{only_value, split_from_right};
use super::ip::PackedIp;

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// Whether it is one of the names under which proxies commonly pass on a client's address.
pub(super) fn is_forwarding_header(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "x-forwarded-for"
            | "forwarded"
            | "x-real-ip"
            | "cf-connecting-ip"
            | "true-client-ip"
            | "fastly-client-ip"
            | "fly-client-ip"
            | "x-client-ip"
            | "x-envoy-external-address"
    )
}

/// The one header that is believed, and its syntax.
#[derive(Clone)]
pub(super) struct ClientHeader {
    pub name: HeaderName,
    syntax: Syntax,
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// `192.0.2.1, 10.0.0.2`
    List,
    /// `for=192.0.2.1;proto=https, for="[fd00::2]:443"` (RFC 7239)
    Forwarded,
    OneAddress,
}

impl Default for ClientHeader {
    fn default() -> ClientHeader {
        ClientHeader::new(X_FORWARDED_FOR)
    }
}

impl ClientHeader {
    pub fn new(name: HeaderName) -> ClientHeader {
        let syntax = match &name {
            name if name == X_FORWARDED_FOR => Syntax::List,
            name if name == FORWARDED => Syntax::Forwarded,
            _ => Syntax::OneAddress,
        };
        ClientHeader { name, syntax }
    }

    pub fn is_list(&self) -> bool {
        self.syntax != Syntax::OneAddress
    }

    /// Shows `visit` the entries from the right, across all the header's lines, until it breaks. One that
    /// is no address is `None`.
    #[inline]
    pub fn visit<T>(
        &self,
        headers: &HeaderMap,
        mut visit: impl FnMut(Option<PackedIp>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        if self.syntax == Syntax::OneAddress {
            // Of two values, there is no telling which one the proxy wrote.
            return visit(only_value(headers, &self.name).and_then(parse_node));
        }
        for line in headers.get_all(&self.name).iter().rev() {
            for element in split_from_right(line.as_bytes(), b',') {
                match self.syntax {
                    // Empty elements of a list do not count (RFC 9110, 5.6.1).
                    _ if element.is_empty() => {}
                    Syntax::Forwarded => visit(forwarded_for(element).and_then(parse_node))?,
                    _ => visit(parse_node(element))?,
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// The value of an element's `for` parameter, without its quotes.
fn forwarded_for(element: &[u8]) -> Option<&[u8]> {
    const FOR: &[u8] = b"for=";
    let mut values = split_from_right(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at_checked(FOR.len())?;
        name.eq_ignore_ascii_case(FOR).then_some(value)
    });
    match (values.next()?, values.next()) {
        ([b'"', value @ .., b'"'] | value, None) => Some(value),
        (_, Some(_)) => None,
    }
}

/// Reads `192.0.2.1` or `2001:db8::1`, with or without a port, brackets or a zone.
#[inline]
fn parse_node(node: &[u8]) -> Option<PackedIp> {
    let node = str::from_utf8(node).ok()?;
    Some(match node.parse::<Ipv4Addr>() {
        Ok(address) => address.into(),
        Err(_) => parse_other_node(node)?.into(),
    })
}

fn parse_other_node(node: &str) -> Option<IpAddr> {
    // RFC 7239 lets a proxy hide the port behind a name that starts with `_`.
    let is_port = |port: &str| port.parse::<u16>().is_ok() || port.starts_with('_');
    let (host, rest) = match (node.strip_prefix('['), node.split_once(':')) {
        (Some(bracketed), _) => bracketed.split_once(']')?,
        (None, Some((ipv4, port))) if is_port(port) => (ipv4, ""),
        _ => (node, ""),
    };
    let address = host.split_once('%').map_or(host, |(address, _zone)| address);
    let is_whole = rest.is_empty() || rest.strip_prefix(':').is_some_and(is_port);
    address.parse().ok().filter(|_| is_whole)
}
