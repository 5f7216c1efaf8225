//! The format's one checksum: CRC-32 as in zlib and Ethernet.

/// A running CRC-32.
///
/// ```
/// assert_eq!(cbm_format::Checksum::of(b"123456789"), 0xCBF4_3926);
/// ```
#[derive(Clone, Default)]
pub struct Checksum(Hasher);

#[cfg(not(target_os = "none"))]
use crc32fast::Hasher;
#[cfg(target_os = "none")]
use small::Hasher;

impl Checksum {
    /// The checksum of `bytes`.
    pub fn of(bytes: &[u8]) -> u32 {
        let mut checksum = Self::default();
        checksum.update(bytes);
        checksum.finish()
    }

    /// Appends `bytes`.
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The checksum of all that was appended.
    pub fn finish(self) -> u32 {
        self.0.finalize()
    }
}

/// The `crc` crate's 1 KB table, fed by words: on a Cortex-M4 that takes half the cycles of its own loop.
#[cfg(any(test, target_os = "none"))]
mod small {
    static TABLE: [u32; 256] = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).table()[0];

    /// The checksum so far.
    #[derive(Clone, Default)]
    pub(super) struct Hasher(u32);

    impl Hasher {
        #[inline(never)]
        pub(super) fn update(&mut self, bytes: &[u8]) {
            let shift = |state: u32| TABLE.get(usize::from(state as u8)).map_or(0, |entry| entry ^ state >> 8);
            let word = |state: u32, word| shift(shift(shift(shift(state ^ u32::from_le_bytes(word)))));
            let (blocks, rest) = bytes.as_chunks::<16>();
            let mut state = !self.0;
            for block in blocks {
                let [a, b, c, d]: &[[u8; 4]; 4] = zerocopy::transmute_ref!(block);
                state = word(word(word(word(state, *a), *b), *c), *d);
            }
            self.0 = !rest.iter().fold(state, |state, &byte| shift(state ^ u32::from(byte)));
        }

        pub(super) fn finalize(self) -> u32 {
            self.0
        }
    }

    #[test]
    fn it_equals_crc32fast_wherever_the_bytes_are_split() {
        let bytes: [u8; 41] = core::array::from_fn(|index| (index * 157) as u8);
        for middle in 0..=bytes.len() {
            let (mut hasher, (start, end)) = (Hasher::default(), bytes.split_at(middle));
            hasher.update(start);
            hasher.update(end);
            assert_eq!(hasher.finalize(), crc32fast::hash(&bytes));
        }
    }
}
