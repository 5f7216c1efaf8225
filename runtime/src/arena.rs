//! Working memory whose size is known when the program is built.

use core::ops::{Deref, DerefMut};

/// `LEN` bytes at the alignment that a [`Session`](crate::Session) needs. It dereferences to a slice.
#[repr(C, align(16))]
pub struct Arena<const LEN: usize>([u8; LEN]);

const _: () = assert!(align_of::<Arena<0>>() == crate::format::limits::ARENA_ALIGNMENT as usize);

impl<const LEN: usize> Arena<LEN> {
    /// An arena of zeros, so that a `static` one takes no flash.
    pub const fn new() -> Self {
        Self([0; LEN])
    }
}

impl<const LEN: usize> Default for Arena<LEN> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const LEN: usize> Deref for Arena<LEN> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const LEN: usize> DerefMut for Arena<LEN> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
