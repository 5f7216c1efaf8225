//! Files and memory from an operating system.

use core::ops::{Deref, DerefMut, Range};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::vec::Vec;

use memmap2::{Mmap, MmapMut};

use crate::format::limits::MAX_ARENA_BYTES;

/// A file's bytes at a page boundary, which suits every model. It dereferences to a slice.
///
/// Update a file that is in use by renaming a new one over it, as `cbm` does. As with a shared library, writing into
/// it changes what a running program sees, and cutting it short raises `SIGBUS`. On Linux a model's metadata is a
/// copy, so such a write can change weights, but nothing that the validator has proved.
pub struct MappedFile(Mmap);

impl MappedFile {
    /// Maps the file. A pipe cannot be mapped, so up to 2 GiB of one is read instead.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::open(path)?;
        if file.metadata()?.is_file() {
            // SAFETY: nothing in this process writes to the file; the type's documentation asks the same of others.
            #[allow(unsafe_code)]
            let mapping = unsafe { Mmap::map(&file) }?;
            #[cfg(target_os = "linux")]
            let mapping = with_private_metadata(mapping, &file)?;
            return Ok(Self(mapping));
        }
        let mut bytes = Vec::new();
        if file.take(MAX_ARENA_BYTES.into()).read_to_end(&mut bytes)? == MAX_ARENA_BYTES as usize {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "a stream must be under 2 GiB; save it to a file"));
        }
        let mut copy = MmapMut::map_anon(bytes.len())?;
        copy.copy_from_slice(&bytes);
        copy.make_read_only().map(Self)
    }
}

/// Puts a copy in place of the pages that hold a model's metadata. Any other file is left as it is.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn with_private_metadata(mapping: Mmap, file: &File) -> io::Result<Mmap> {
    use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
    use std::os::unix::fs::FileExt;

    let data_offset = cbm_reader::Container::new(&mapping).ok().and_then(|container| container.data_offset().ok());
    let Some(data_offset) = data_offset.filter(|&offset| (1..=mapping.len()).contains(&(offset as usize))) else {
        return Ok(mapping);
    };
    let len = (data_offset as usize).next_multiple_of(rustix::param::page_size()).min(mapping.len());
    let (access, flags) =
        (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::POPULATE);
    // SAFETY: the pages are within `mapping`, which nothing borrows, and which unmaps them with the rest.
    unsafe {
        let copy = mmap_anonymous(mapping.as_ptr().cast_mut().cast(), len, access, flags)?;
        file.read_exact_at(core::slice::from_raw_parts_mut(copy.cast(), len), 0)?;
        mprotect(copy, len, MprotectFlags::READ)?;
    }
    Ok(mapping)
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// An aligned arena whose size is chosen at run time. It dereferences to a slice.
pub struct HeapArena {
    pages: MmapMut,
    bytes: Range<usize>,
}

impl HeapArena {
    /// An arena of `len` zeros. Its pages cost nothing until they are written.
    pub fn new(len: usize) -> io::Result<Self> {
        // Huge pages spare a first run thousands of faults. Linux gives them only to whole, aligned stretches.
        const HUGE_PAGE: usize = 2 << 20;
        let is_large = cfg!(target_os = "linux") && len >= HUGE_PAGE / 2;
        let pages = MmapMut::map_anon(if is_large { len.saturating_add(2 * HUGE_PAGE) } else { len })?;
        let start = if is_large { pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE } else { 0 };
        #[cfg(target_os = "linux")]
        if is_large {
            let nearest_whole = (len + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
            // A refusal costs only speed.
            let _ = pages.advise_range(memmap2::Advice::HugePage, start, nearest_whole);
        }
        Ok(Self { pages, bytes: start..start + len })
    }
}

impl Deref for HeapArena {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.pages.get(self.bytes.clone()).unwrap_or_default()
    }
}

impl DerefMut for HeapArena {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.pages.get_mut(self.bytes.clone()).unwrap_or_default()
    }
}
