//! Why a model was not staged, or an update not taken.

use cbm_runtime::reader;
use embedded_storage::nor_flash::NorFlashErrorKind;

/// Why a model was not staged, or an update not taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file is invalid or damaged, a kernel is missing, the arena is too small, or the self-test failed.
    #[error(transparent)]
    Runtime(#[from] cbm_runtime::Error),
    /// The file is not to be trusted.
    #[error(transparent)]
    Signature(#[from] cbm_signature::Error),
    /// The flash driver reported a failure.
    #[error("the flash driver failed: {0}")]
    Flash(NorFlashErrorKind),
    /// The region of RAM is too small.
    #[error("the region has {given} bytes, but {needed} are needed; enlarge it, or stage only the hot weights")]
    RegionTooSmall {
        /// The size that would do.
        needed: usize,
        /// The size that was given.
        given: usize,
    },
    /// The region's address is not a multiple of this.
    #[error("the region is not aligned to {0} bytes; use `Region`")]
    RegionMisaligned(usize),
    /// A copy in RAM does not match its checksums.
    #[error("the copy in RAM does not match its checksums: the original is damaged, or the RAM is in other use")]
    BadCopy,
    /// The slots do not suit the flash.
    #[error("slots must be separate runs of whole erase units, in flash whose read and write sizes divide 32")]
    BadLayout,
    /// The update is longer than its slot.
    #[error("the update is larger than the {0} bytes that its slot holds; make the model smaller")]
    SlotTooSmall(u32),
    /// The flash at this offset does not hold what was just written there.
    #[error("the flash at offset {0:#x} did not keep what was written; it may be worn or write-protected")]
    ReadBack(u32),
    /// The graphs, or the types or shapes of their inputs and outputs, are not the firmware's.
    #[error("the model's graphs, inputs or outputs are not those that the firmware was built for")]
    WrongShapes,
    /// Inputs or outputs are quantised or prepared otherwise than the firmware assumes.
    #[error("the scales, zero points or preprocessing of the inputs and outputs are not those the firmware assumes")]
    WrongEncoding,
    /// There is no update under way.
    #[error("no update is under way; begin one, and begin again after any error")]
    NotReceiving,
    /// An update would overwrite the model to fall back on.
    #[error("the running model is on trial, and the other slot is its fallback; confirm it or restart first")]
    OnTrial,
    /// A model had its trial, and the application did not confirm it.
    #[error("the newest model was not confirmed during its trial")]
    NotConfirmed,
}

impl From<reader::Error> for Error {
    fn from(error: reader::Error) -> Self {
        Self::Runtime(error.into())
    }
}

impl From<NorFlashErrorKind> for Error {
    fn from(kind: NorFlashErrorKind) -> Self {
        Self::Flash(kind)
    }
}
