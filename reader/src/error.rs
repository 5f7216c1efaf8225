//! Errors: a cause and a place, without a heap.

use core::fmt;

use cbm_format::{ErrorKind, VERSION, Version};

/// Why a file was refused, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    offset: u64,
    detail: u64,
}

impl Error {
    pub(crate) const fn new(kind: ErrorKind, offset: u64, detail: u64) -> Self {
        Self { kind, offset, detail }
    }

    pub(crate) const fn version(offset: u64, found: Version) -> Self {
        Self::new(ErrorKind::UnsupportedVersion, offset, (found.major as u64) << 16 | found.minor as u64)
    }

    /// The cause.
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The offset in the file of the field or row at fault.
    pub const fn offset(&self) -> u64 {
        self.offset
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ErrorKind::*;
        let Self { kind, offset, detail } = *self;
        write!(f, "{kind}")?;
        match kind {
            UnsupportedVersion => {
                let found = Version { major: (detail >> 16) as u16, minor: detail as u16 };
                write!(f, " {found} (this reader implements {VERSION})")?;
            }
            _ if names_a_code(kind) => write!(f, " {detail:#06x}")?,
            Truncated => write!(f, " (it needs {detail} bytes)")?,
            Misaligned => write!(f, " to {detail} bytes")?,
            _ => {}
        }
        write!(f, ", at offset {offset} ({offset:#x})")
    }
}

impl core::error::Error for Error {}

/// An error whose place is still an address, so that checks need not carry offsets around. It fits two registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub(crate) kind: ErrorKind,
    address: usize,
}

pub(crate) type Checked<T = ()> = Result<T, Fault>;

impl Fault {
    /// A fault in `field`, which must lie in the file.
    #[inline]
    pub(crate) fn new<T: ?Sized>(kind: ErrorKind, field: &T) -> Self {
        Self { kind, address: address_of(field) }
    }

    #[inline(never)]
    pub(crate) fn locate(self, file: &[u8]) -> Error {
        let offset = self.address.saturating_sub(address_of(file));
        // The field at fault starts with the code that is unknown.
        let code = file.get(offset..).and_then(<[u8]>::first_chunk).filter(|_| names_a_code(self.kind));
        Error::new(self.kind, offset as u64, code.map_or(0, |&code| u16::from_le_bytes(code).into()))
    }
}

fn names_a_code(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, UnknownRecord | UnknownElementType | UnknownPacking | UnknownOperator)
}

#[inline]
pub(crate) fn ensure<T: ?Sized>(holds: bool, otherwise: ErrorKind, field: &T) -> Checked {
    if holds { Ok(()) } else { Err(Fault::new(otherwise, field)) }
}

/// How far into `file` its part `field` lies.
pub(crate) fn offset_in<T: ?Sized>(file: &[u8], field: &T) -> usize {
    address_of(field).saturating_sub(address_of(file))
}

#[inline]
fn address_of<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).addr()
}
