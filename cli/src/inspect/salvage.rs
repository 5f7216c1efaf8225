//! Shows more of a damaged file than its records.

use std::mem::offset_of;

use cbm_runtime::HeapArena;
use cbm_runtime::format::Checksum;
use cbm_runtime::format::wire::Header;
use cbm_runtime::reader::Container;

/// A file of the right length with the same metadata, a checksum that matches it, and zeros for data.
///
/// If that validates, its tables can be shown. It is only for showing, and its zeros take no memory.
pub(super) fn repaired_metadata(file: &[u8]) -> Option<HeapArena> {
    let container = Container::new(file).ok()?;
    let metadata = file.get(..container.data_offset().ok()? as usize)?;
    let mut copy = HeapArena::new(container.header().file_len.get().try_into().ok()?).ok()?;
    copy.get_mut(..metadata.len())?.copy_from_slice(metadata);
    let checksum = Checksum::of(metadata.get(Header::CHECKED_FROM..)?);
    copy[offset_of!(Header, checksum)..Header::CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    Some(copy)
}
