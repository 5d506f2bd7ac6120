//! Statics that are new in each run of a model.
//!
//! loom's own thread-locals take no `const` block, all vanish before any is dropped, and are dropped
//! only after their thread has been joined.

use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;

use crate::{Fault, fault, thread};

/// Stands in for a plain `static`.
#[macro_export]
macro_rules! global {
    (static $name:ident: $type:ty = $init:expr;) => {
        $crate::lazy_static! { static ref $name: $type = $init; }
    };
}

/// Stands in for [`std::thread_local`].
#[macro_export]
macro_rules! per_thread {
    ($($(#[$attribute:meta])* static $name:ident: $type:ty = $init:expr;)+) => {
        $($(#[$attribute])* static $name: $crate::LocalKey<$type> = $crate::LocalKey(|| $init);)+
    };
}

/// One thread's values, by the address of their key, oldest first.
pub(crate) type Locals = Vec<(usize, Rc<dyn Any>)>;

/// Stands in for [`std::thread::LocalKey`].
#[derive(Debug)]
pub struct LocalKey<T>(#[doc(hidden)] pub fn() -> T);

#[expect(missing_docs, reason = "as in std")]
impl<T: 'static> LocalKey<T> {
    pub fn try_with<R>(
        &'static self,
        with: impl FnOnce(&T) -> R,
    ) -> Result<R, thread::AccessError> {
        Ok(with(&self.value()))
    }

    fn value(&'static self) -> Rc<T> {
        let owner = if fault::current() == Some(Fault::SharedLocals) { 0 } else { thread::index() };
        let address = std::ptr::from_ref(self).addr();
        let found = thread::with_locals(owner, |locals| {
            locals.iter().find(|(key, _)| *key == address).map(|(_, value)| value.clone())
        });
        let value = found.unwrap_or_else(|| {
            let value = Rc::new(self.0());
            thread::with_locals(owner, |locals| locals.push((address, value.clone())));
            value
        });
        value.downcast().expect("a key has one type")
    }
}

#[expect(missing_docs, reason = "as in std")]
impl<T: Copy + 'static> LocalKey<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.value().get()
    }

    pub fn set(&'static self, value: T) {
        self.value().set(value);
    }
}
