//! Rust values in structs that C allocates and does not look into.
//!
//! A tag made from the struct's own address shows that it has been opened, and has not been moved or copied since.

use crate::arguments::check;
use crate::status::{Outcome, Status};

/// A struct of `cbm.h` that has room for a value.
pub(crate) trait Handle: Sized {
    /// What the functions work on.
    type Value;
    /// What that value borrows. It is written once, and never borrowed mutably.
    type Backing: 'static;
    /// Differs from every other handle's, and is odd, so that no tag is zero.
    const KIND: usize;
}

#[repr(C)]
struct Contents<H: Handle> {
    tag: usize,
    value: H::Value,
    backing: H::Backing,
}

fn contents<H: Handle>(handle: *const H) -> Outcome<*mut Contents<H>> {
    const { assert!(size_of::<Contents<H>>() <= size_of::<H>() && align_of::<Contents<H>>() <= align_of::<H>()) };
    check(handle).map(|()| handle.cast_mut().cast())
}

unsafe fn open_value<H: Handle>(handle: *const H) -> Outcome<*mut H::Value> {
    let contents = contents(handle)?;
    // SAFETY: by the crate's contract it points to an `H`, which is large enough.
    unsafe {
        if (*contents).tag == handle.addr() ^ H::KIND { Ok(&raw mut (*contents).value) } else { Err(Status::NOT_OPEN) }
    }
}

pub(crate) unsafe fn get<'a, H: Handle>(handle: *const H) -> Outcome<&'a H::Value> {
    // SAFETY: the tag shows that `Vacant::fill` wrote the value.
    unsafe { Ok(&*open_value(handle)?) }
}

#[cfg(feature = "runtime")]
pub(crate) unsafe fn get_mut<'a, H: Handle>(handle: *mut H) -> Outcome<&'a mut H::Value> {
    // SAFETY: as in `get`; by the contract, one thread at a time uses a handle that is not `const`.
    unsafe { Ok(&mut *open_value(handle)?) }
}

/// A handle that is being opened. Unless it is filled, it stays closed.
pub(crate) struct Vacant<H: Handle>(*mut Contents<H>);

impl<H: Handle> Vacant<H> {
    /// Nothing that the handle held is dropped, so no value may own anything.
    pub(crate) unsafe fn new(handle: *mut H) -> Outcome<Self> {
        const { assert!(!core::mem::needs_drop::<Contents<H>>()) };
        let contents = contents(handle)?;
        // SAFETY: by the crate's contract it points to an `H`, which is large enough.
        unsafe { (&raw mut (*contents).tag).write(0) };
        Ok(Self(contents))
    }

    /// Call it once. The result lasts until the handle is opened again, and so must go only into its value.
    #[cfg(feature = "runtime")]
    pub(crate) unsafe fn keep(&self, backing: H::Backing) -> &'static H::Backing {
        // SAFETY: `new` was given room for the contents, and closed the value that borrowed the old backing.
        unsafe {
            (&raw mut (*self.0).backing).write(backing);
            &(*self.0).backing
        }
    }

    pub(crate) fn fill(self, value: H::Value) {
        // SAFETY: `new` was given room for the contents.
        unsafe {
            (&raw mut (*self.0).value).write(value);
            (&raw mut (*self.0).tag).write(self.0.addr() ^ H::KIND);
        }
    }
}
