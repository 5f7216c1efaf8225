//! The format's one checksum: CRC-32 as in zlib and Ethernet.

/// A running CRC-32.
///
/// ```
/// assert_eq!(cbm_format::Checksum::of(b"123456789"), 0xCBF4_3926);
/// ```
#[derive(Clone)]
pub struct Checksum(Digest);

#[cfg(not(target_os = "none"))]
type Digest = crc32fast::Hasher;

#[cfg(target_os = "none")]
type Digest = crc::Digest<'static, u32>;

impl Default for Checksum {
    #[cfg(not(target_os = "none"))]
    fn default() -> Self {
        Self(crc32fast::Hasher::new())
    }

    #[cfg(target_os = "none")]
    fn default() -> Self {
        static ALGORITHM: crc::Crc<u32> = crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC);
        Self(ALGORITHM.digest())
    }
}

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
