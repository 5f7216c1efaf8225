//! What [`include_model!`](crate::include_model) expands to.

use core::mem::offset_of;

use cbm_format::MAGIC;
use cbm_format::wire::Header;

/// Embeds a `.cbm` file as a `&'static [u8]`, at the alignment that the file's own header asks for.
///
/// `include_bytes!` promises no alignment, so a model embedded with it may be refused after an unrelated change.
/// A file that is not a model fails to compile.
///
/// ```
/// static FILE: &[u8] = cbm_reader::include_model!("../doc/page_aligned.cbm");
/// assert_eq!(FILE.as_ptr().addr() % 4096, 0);
/// ```
///
/// ```compile_fail
/// static FILE: &[u8] = cbm_reader::include_model!("../Cargo.toml");
/// ```
#[macro_export]
macro_rules! include_model {
    ($path:expr $(,)?) => {{
        use $crate::include::{Aligned, Alignment, Marker, alignment_of};
        type Align = <Alignment<{ alignment_of(include_bytes!($path)) }> as Marker>::Type;
        static ALIGNED: &Aligned<Align, [u8]> = &Aligned { marker: [], bytes: *include_bytes!($path) };
        &ALIGNED.bytes
    }};
}

/// Bytes at the alignment of `Marker`.
#[repr(C)]
pub struct Aligned<Marker, Bytes: ?Sized> {
    pub marker: [Marker; 0],
    pub bytes: Bytes,
}

/// An alignment as a type, since `repr(align)` takes only literals.
pub struct Alignment<const BYTES: u32>;

/// Gives a type that has an [`Alignment`].
#[diagnostic::on_unimplemented(message = "the included file is not a CBM model", note = "make one with `cbm convert`")]
pub trait Marker {
    type Type;
}

macro_rules! markers {
    ($($name:ident $bytes:literal)*) => {$(
        #[repr(align($bytes))]
        pub struct $name;

        impl Marker for Alignment<$bytes> {
            type Type = $name;
        }
    )*};
}

markers!(A16 16 A32 32 A64 64 A128 128 A256 256 A512 512 A1024 1024 A2048 2048 A4096 4096);

/// The alignment in a file's header, or zero if it has no header.
pub const fn alignment_of(file: &[u8]) -> u32 {
    let (Some(&magic), Some((_, rest))) = (file.first_chunk(), file.split_at_checked(offset_of!(Header, alignment)))
    else {
        return 0;
    };
    match rest.first_chunk() {
        Some(&alignment) if u64::from_le_bytes(magic) == u64::from_le_bytes(MAGIC) => u32::from_le_bytes(alignment),
        _ => 0,
    }
}
