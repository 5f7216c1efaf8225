//! Ed25519 signatures on `.cbm` files. Verifying needs no heap; the `sign` feature adds `SigningKey`.
//!
//! ```
//! # #[cfg(feature = "sign")] {
//! use cbm_reader::{Model, include_model};
//! use cbm_signature::{Error, SigningKey, verify};
//!
//! let unsigned = Model::open(include_model!("../doc/digits.cbm"))?;
//! let key = SigningKey::generate()?;
//! let file = key.sign(&cbm_writer::Builder::from_model(&unsigned)?, 7)?.to_bytes();
//!
//! let trusted = [key.public_key()];
//! assert_eq!(verify(&Model::open(&file)?, &trusted, 7), Ok(7));
//! assert_eq!(verify(&Model::open(&file)?, &trusted, 8), Err(Error::Rollback { found: 7, least: 8 }));
//! assert_eq!(verify(&unsigned, &trusted, 0), Err(Error::Unsigned));
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(feature = "sign")]
extern crate std;

#[cfg(feature = "sign")]
mod sign;

use core::fmt;

use cbm_reader::Model;
use cbm_reader::format::wire::SignatureScheme;
use sha2::{Digest, Sha256};
#[cfg(feature = "sign")]
pub use sign::{KeyFileError, SigningKey};

/// An Ed25519 public key, encoded as in RFC 8032.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct PublicKey(pub [u8; 32]);

impl PublicKey {
    /// The start of the key's SHA-256 digest.
    pub fn id(&self) -> KeyId {
        KeyId(digest([&self.0[..]]).first_chunk().copied().unwrap_or_default())
    }
}

/// Tells which key signed a file. It proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub [u8; 8]);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

/// Why a file is not to be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The file has no signature.
    #[error("the file is not signed; sign it with `cbm sign`")]
    Unsigned,
    /// The signature is of a kind that this version cannot check.
    #[error("the signature's scheme, {0}, is unknown; sign the file again with this version of CBM")]
    UnknownScheme(SignatureScheme),
    /// The file names a key that is not among the trusted ones.
    #[error("the file was signed with another key, whose id is {0}; sign it with a trusted key")]
    WrongKey(KeyId),
    /// The signature is not that key's over these bytes.
    #[error("the signature does not match: the file was altered after it was signed; get it again from its source")]
    Altered,
    /// The signature is good, but the file is older than is allowed.
    #[error("the rollback counter is {found}, but at least {least} is required; sign with a higher --counter")]
    Rollback {
        /// The file's counter.
        found: u32,
        /// The lowest that would do.
        least: u32,
    },
}

/// Checks that one of `keys` signed every byte of `model`, with a rollback counter of `least_counter` or more.
///
/// It gives that counter. With no keys, every file is refused.
pub fn verify(model: &Model<'_>, keys: &[PublicKey], least_counter: u32) -> Result<u32, Error> {
    let (signature, covered) = model.signature().ok_or(Error::Unsigned)?;
    if signature.scheme != SignatureScheme::ED25519_SHA256 {
        return Err(Error::UnknownScheme(signature.scheme));
    }
    let id = KeyId(signature.key_id);
    let key = keys.iter().find(|key| key.id() == id).ok_or(Error::WrongKey(id))?;
    ed25519_compact::PublicKey::new(key.0)
        .verify(digest(covered), &ed25519_compact::Signature::new(signature.value))
        .map_err(|_| Error::Altered)?;
    match signature.rollback_counter.get() {
        found if found < least_counter => Err(Error::Rollback { found, least: least_counter }),
        found => Ok(found),
    }
}

fn digest<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = Sha256::new();
    pieces.into_iter().for_each(|piece| hasher.update(piece));
    hasher.finalize().into()
}
