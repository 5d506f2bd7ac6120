//! The broken variants.

use std::cell::Cell;
use std::panic::Location;
use std::path::Path;

/// A mistake that the library might have made. A path is the end of the source file that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A compare-and-swap is a load, and then a store.
    SplitCas(&'static str),
    /// A swap is a load, and then a store.
    SplitSwap(&'static str),
    /// A store is left out.
    LostStore(&'static str),
    /// A swap or an addition only reads.
    LostUpdate(&'static str),
    /// A thread does not look again: a load gives what it last saw there.
    NoSecondLook(&'static str),
    /// Every ordering is `Relaxed`.
    Relaxed(&'static str),
    /// A fence is left out.
    NoFence(&'static str),
    /// A mutex that was made there is never locked.
    NoLock(&'static str),
    /// An unpark is left out, unless it is the first thread's: one waiter does not wake the next.
    LostHandOver,
    /// Every unpark is left out.
    LostUnpark,
    /// All threads have the same thread-locals.
    SharedLocals,
}

std::thread_local! {
    static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
}

pub(crate) fn switch_to(fault: Option<Fault>) {
    FAULT.set(fault);
}

pub(crate) fn current() -> Option<Fault> {
    FAULT.get()
}

/// Whether the library's call was made from `file`.
#[track_caller]
pub(crate) fn caller_is_in(file: &str) -> bool {
    Path::new(Location::caller().file()).ends_with(file)
}

/// Whether a fault of this kind is aimed at the library's call.
macro_rules! strikes {
    ($kind:ident) => {
        matches!(
            $crate::fault::current(),
            Some($crate::Fault::$kind(file)) if $crate::fault::caller_is_in(file)
        )
    };
}
pub(crate) use strikes;
