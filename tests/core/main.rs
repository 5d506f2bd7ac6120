//! The core's promises, checked through its public API alone.

mod random;
mod support;
mod text;
