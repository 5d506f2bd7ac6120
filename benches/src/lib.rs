//! ratesluice timed beside its peers.
