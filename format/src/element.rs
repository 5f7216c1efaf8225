//! Element types, and the Rust types that stand for them.

use half::{bf16, f16};
use zerocopy::{FromBytes, Immutable, IntoBytes};

codes! {
    /// The type of a tensor's elements.
    pub struct ElementType {
        F32 = 1 "f32",
        F16 = 2 "f16",
        BF16 = 3 "bf16",
        F64 = 4 "f64",
        /// Two to a byte, the first in the low half.
        I4 = 5 "i4",
        I8 = 6 "i8",
        I16 = 7 "i16",
        I32 = 8 "i32",
        I64 = 9 "i64",
        U8 = 10 "u8",
        U16 = 11 "u16",
        U32 = 12 "u32",
        U64 = 13 "u64",
        /// One byte: zero is false, anything else true.
        BOOL = 14 "bool",
    }
}

impl ElementType {
    /// The bits in one element, or zero for an unknown type.
    #[inline]
    pub const fn bits(self) -> u32 {
        /// By code. The validator asks often, and a `match` on a wire struct compares it byte by byte.
        const BITS: &[u8] = &[0, 32, 16, 16, 64, 4, 8, 16, 32, 64, 8, 16, 32, 64, 8];
        match BITS.split_at_checked(self.code() as usize) {
            Some((_, [bits, ..])) => *bits as u32,
            _ => 0,
        }
    }

    /// The bytes in one element; zero for `i4`, which has no address of its own.
    #[inline]
    pub const fn size(self) -> u32 {
        self.bits() / 8
    }

    /// The bytes that `count` elements fill, unless that overflows.
    #[inline]
    pub const fn bytes_for(self, count: u64) -> Option<u64> {
        match self {
            Self::I4 => Some(count.div_ceil(2)),
            _ => count.checked_mul(self.size() as u64),
        }
    }

    /// Whether the elements are floating-point numbers.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    /// Whether the elements are integers, signed or not. Booleans are not.
    pub const fn is_integer(self) -> bool {
        self.is_known() && !self.is_float() && !matches!(self, Self::BOOL)
    }

    /// The lowest and highest zero point of a quantised tensor, if the type can be quantised.
    #[cfg_attr(target_os = "none", inline(never))]
    pub const fn zero_point_range(self) -> Option<(i32, i32)> {
        match self {
            Self::I4 => Some((-8, 7)),
            Self::I8 => Some((-128, 127)),
            Self::U8 => Some((0, 255)),
            Self::I16 => Some((-32768, 32767)),
            Self::U16 => Some((0, 65535)),
            Self::I32 => Some((i32::MIN, i32::MAX)),
            _ => None,
        }
    }

    /// Element `index` of little-endian `bytes`, for an integer or boolean type. A `u64` keeps its bits.
    pub fn integer_at(self, bytes: &[u8], index: usize) -> Option<i64> {
        Some(match self {
            Self::I4 => i64::from(i8::at(bytes, index / 2)? << (4 - index % 2 * 4) >> 4),
            Self::I8 => i8::at(bytes, index)?.into(),
            Self::I16 => i16::at(bytes, index)?.into(),
            Self::I32 => i32::at(bytes, index)?.into(),
            Self::I64 | Self::U64 => i64::at(bytes, index)?,
            Self::U8 => u8::at(bytes, index)?.into(),
            Self::U16 => u16::at(bytes, index)?.into(),
            Self::U32 => u32::at(bytes, index)?.into(),
            Self::BOOL => (u8::at(bytes, index)? != 0).into(),
            _ => return None,
        })
    }

    /// Element `index` of little-endian `bytes`, of any type, as the nearest `f64`.
    pub fn number_at(self, bytes: &[u8], index: usize) -> Option<f64> {
        Some(match self {
            Self::F32 => f32::at(bytes, index)?.into(),
            Self::F16 => f16::at(bytes, index)?.into(),
            Self::BF16 => bf16::at(bytes, index)?.into(),
            Self::F64 => f64::at(bytes, index)?,
            Self::U64 => u64::at(bytes, index)? as f64,
            _ => self.integer_at(bytes, index)? as f64,
        })
    }
}

/// A Rust type that stands for an [`ElementType`].
pub trait Element: FromBytes + IntoBytes + Immutable + Copy + 'static {
    /// The element type.
    const TYPE: ElementType;

    /// The little-endian encoding: an array of bytes.
    type Bytes: FromBytes + IntoBytes + Immutable + Copy + AsRef<[u8]>;

    /// Decodes one element.
    fn from_le(bytes: Self::Bytes) -> Self;

    /// Encodes one element.
    fn to_le(self) -> Self::Bytes;

    /// Views `bytes` as encoded elements, at any address and on any host. A partial last one is left out.
    fn encoded(bytes: &[u8]) -> &[Self::Bytes];

    /// Like [`encoded`](Self::encoded), for writing.
    fn encoded_mut(bytes: &mut [u8]) -> &mut [Self::Bytes];

    /// Element `index` of little-endian `bytes`.
    #[inline]
    fn at(bytes: &[u8], index: usize) -> Option<Self> {
        Self::encoded(bytes).get(index).copied().map(Self::from_le)
    }

    /// Every element of little-endian `bytes`.
    #[inline]
    fn decode(bytes: &[u8]) -> impl ExactSizeIterator<Item = Self> + Clone {
        Self::encoded(bytes).iter().copied().map(Self::from_le)
    }
}

macro_rules! elements {
    ($($rust:ty = $element:ident),*) => {$(
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$element;
            type Bytes = [u8; size_of::<$rust>()];

            #[inline]
            fn from_le(bytes: Self::Bytes) -> Self {
                Self::from_le_bytes(bytes)
            }

            #[inline]
            fn to_le(self) -> Self::Bytes {
                self.to_le_bytes()
            }

            #[inline]
            fn encoded(bytes: &[u8]) -> &[Self::Bytes] {
                bytes.as_chunks().0
            }

            #[inline]
            fn encoded_mut(bytes: &mut [u8]) -> &mut [Self::Bytes] {
                bytes.as_chunks_mut().0
            }
        }
    )*};
}

elements!(f32 = F32, f16 = F16, bf16 = BF16, f64 = F64);
elements!(i8 = I8, i16 = I16, i32 = I32, i64 = I64, u8 = U8, u16 = U16, u32 = U32, u64 = U64);

#[test]
fn each_type_has_the_bits_that_its_name_says() {
    for element in ElementType::KNOWN {
        let digits = element.name().unwrap_or_default().trim_start_matches(char::is_alphabetic);
        assert_eq!(element.bits(), digits.parse().unwrap_or(8), "{element}");
    }
    assert_eq!([0, 15, u16::MAX].map(|code| ElementType::new(code).bits()), [0; 3]);
}
