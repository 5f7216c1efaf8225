//! A copy of a model in RAM.

mod hot;
mod source;

use core::hint::black_box;
use core::ops::{Deref, DerefMut};

use cbm_runtime::Model;
use cbm_runtime::format::limits::MIN_ALIGNMENT;
use cbm_runtime::format::wire::Header;
use cbm_runtime::reader::Container;
pub use hot::HotWeights;
pub use source::{ExternalFlash, Source};

use crate::hooks::CACHE_LINE;
use crate::{Error, Hooks};

/// No file is shorter than this.
const HEAD_LEN: usize = size_of::<Header>().next_multiple_of(MIN_ALIGNMENT as usize);

/// `LEN` bytes of RAM that share no cache line with other data. It dereferences to a slice.
#[repr(C, align(32))]
pub struct Region<const LEN: usize>([u8; LEN]);

const _: () = assert!(align_of::<Region<0>>() == CACHE_LINE);

impl<const LEN: usize> Region<LEN> {
    /// A region of zeros.
    pub const fn new() -> Self {
        Self([0; LEN])
    }
}

impl<const LEN: usize> Default for Region<LEN> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const LEN: usize> Deref for Region<LEN> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const LEN: usize> DerefMut for Region<LEN> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Copies the model at the start of `source` into `region`, and checks every byte of the copy.
///
/// A session on the result may therefore skip the weights' checksums.
pub fn stage<'r>(mut source: impl Source, region: &'r mut [u8], hooks: &mut impl Hooks) -> Result<Model<'r>, Error> {
    source.copy_start(HEAD_LEN, region, hooks)?;
    let header = Container::new(region)?;
    // This proves the header's lengths sane, so that a damaged one is not taken for a huge model.
    header.data_offset()?;
    let len = usize::try_from(header.header().file_len.get()).unwrap_or(usize::MAX);
    source.copy_start(len, region, hooks)?;
    let model = Model::open_prefix(region)?;
    if has_whole_data(&model, hooks) { Ok(model) } else { Err(Error::BadCopy) }
}

/// Whether a model still matches all its checksums, as after STOP mode. Sessions on it may stay open meanwhile.
pub fn is_whole(model: &Model<'_>, hooks: &mut impl Hooks) -> bool {
    // The optimiser may assume that borrowed bytes have not changed, which is what is in doubt.
    let model = black_box(model);
    let has_whole_metadata = Container::new(model.bytes()).is_ok_and(|container| {
        let checked =
            container.data_offset().ok().and_then(|end| model.bytes().get(Header::CHECKED_FROM..end as usize));
        checked.is_some_and(|checked| hooks.checksum(checked) == container.header().checksum.get())
    });
    has_whole_metadata && has_whole_data(model, hooks)
}

/// The outcome of [`restage`].
#[derive(Clone, Debug)]
pub struct Restaged<'r> {
    /// The checked copy.
    pub model: Model<'r>,
    /// Whether the region already held it.
    pub was_whole: bool,
}

/// Like [`stage`], but reads no more than the source's header if `region` already holds that model, whole.
///
/// It relies on nothing else in RAM, so it also serves after STANDBY or a reset.
pub fn restage<'r>(
    mut source: impl Source,
    region: &'r mut [u8],
    hooks: &mut impl Hooks,
) -> Result<Restaged<'r>, Error> {
    // The header's checksum covers the metadata, which holds the data's. Under this header, no other model is whole.
    source.copy_start(HEAD_LEN, region, hooks)?;
    let was_whole = Model::open_prefix(region).is_ok_and(|model| has_whole_data(&model, hooks));
    let model = if was_whole { Model::open_prefix(region)? } else { stage(source, region, hooks)? };
    Ok(Restaged { model, was_whole })
}

fn has_whole_data(model: &Model<'_>, hooks: &mut impl Hooks) -> bool {
    model.blobs().all(|blob| hooks.checksum(blob.padded_bytes_skipping_checksum()) == blob.checksum())
}

fn check_alignment(region: &[u8], alignment: usize) -> Result<(), Error> {
    if region.as_ptr().addr().is_multiple_of(alignment) { Ok(()) } else { Err(Error::RegionMisaligned(alignment)) }
}
