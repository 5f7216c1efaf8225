//! Record kinds, and the flags that tell an older program what to do with a kind that it does not know.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::wire::U16;

codes! {
    /// What a record holds.
    pub struct RecordKind {
        /// Where each data blob lies, and its checksum.
        BLOBS = 0x0001 "blobs",
        /// Each tensor's type, shape and quantisation.
        TENSORS = 0x0002 "tensors",
        /// Each graph's name, inputs, outputs and arena size.
        GRAPHS = 0x0003 "graphs",
        /// Each node's operator, inputs and parameters.
        NODES = 0x0004 "nodes",
        /// Each activation's place and lifetime in the arena.
        PLAN = 0x0005 "plan",
        /// Tensor names, with a sorted index.
        NAMES = 0x0010 "names",
        /// Where the file came from, as keys and values.
        PROVENANCE = 0x0011 "provenance",
        /// The user's keys and values.
        METADATA = 0x0012 "metadata",
        /// Class names for outputs.
        LABELS = 0x0013 "labels",
        /// How to turn an image into each input.
        CONTRACTS = 0x0014 "contracts",
        /// A seed, and the results that it must give.
        SELF_TEST = 0x0015 "self_test",
        /// A signature over the rest of the file.
        SIGNATURE = 0x0016 "signature",
    }
}

impl RecordKind {
    /// Whether the code lies in the range that the spec leaves to vendors for ever.
    pub const fn is_vendor(self) -> bool {
        self.code() >= 0x8000
    }

    /// The flags that a record of this kind must carry, if this version knows the kind.
    pub const fn flags(self) -> Option<RecordFlags> {
        match self {
            Self::BLOBS | Self::TENSORS | Self::GRAPHS | Self::NODES | Self::PLAN => Some(RecordFlags::MUST_UNDERSTAND),
            Self::PROVENANCE | Self::METADATA => Some(RecordFlags::SAFE_TO_COPY),
            _ if self.is_known() => Some(RecordFlags::NONE),
            _ => None,
        }
    }
}

/// What a program that does not know a record's kind must do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(transparent)]
pub struct RecordFlags(U16);

impl RecordFlags {
    /// Skip the record, and drop it when rewriting the file.
    pub const NONE: Self = Self::new(0);
    /// Refuse the file.
    pub const MUST_UNDERSTAND: Self = Self::new(1);
    /// Keep the record when rewriting the file: it depends on nothing else there.
    pub const SAFE_TO_COPY: Self = Self::new(2);
    /// Every bit that is not reserved.
    pub const DEFINED: Self = Self::new(3);

    /// Wraps raw bits.
    pub const fn new(bits: u16) -> Self {
        Self(U16::new(bits))
    }

    /// The raw bits.
    pub const fn bits(self) -> u16 {
        self.0.get()
    }

    /// Whether every bit of `other` is set.
    pub const fn contains(self, other: Self) -> bool {
        self.bits() & other.bits() == other.bits()
    }
}
