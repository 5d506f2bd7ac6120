//! Throttles for bytes and for streams.
//!
//! [`ThrottledReader`] and [`ThrottledWriter`] charge their [`Limits`](crate::Limits) one unit for
//! each byte that they move. They wrap `std::io`'s readers and writers and, with the `tokio`
//! feature, tokio's; that feature also brings `ThrottledStream`. Any number of them may share a
//! limiter, and then take turns.
//!
//! ```
//! use ratesluice::{Limiter, io::ThrottledWriter};
//!
//! let uplink = Limiter::new("token-bucket 1_000_000/s burst 65_536".parse()?);
//! let mut sink = ThrottledWriter::new(Vec::new(), uplink);
//! std::io::copy(&mut &[7; 100_000][..], &mut sink)?; // takes about 35 ms
//! assert_eq!(sink.into_inner().len(), 100_000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod pacer;

mod reader;
#[cfg(feature = "tokio")]
mod stream;
mod writer;

pub use reader::ThrottledReader;
#[cfg(feature = "tokio")]
pub use stream::ThrottledStream;
pub use writer::ThrottledWriter;
