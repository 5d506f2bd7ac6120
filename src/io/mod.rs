//! Throttles for bytes and items.
