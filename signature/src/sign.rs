//! Private keys, key files and signing.

use std::io;
use std::string::String;

use cbm_reader::format::wire::{Signature, SignatureScheme};
use cbm_writer::{Builder, Encoded};
use ed25519_compact::{KeyPair, Seed};

use crate::{PublicKey, digest};

/// An Ed25519 private key.
pub struct SigningKey(KeyPair);

/// Why a text is not the key that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyFileError {
    /// A public key stands where a private one must.
    #[error("this is a public key, which cannot sign; give the private key, whose name has no .pub")]
    IsPublic,
    /// A private key stands where a public one must.
    #[error("this is a private key, which should stay with the signer; give the public key, KEY.pub")]
    IsPrivate,
    /// It is no key of either kind.
    #[error("not an unencrypted Ed25519 key in PEM form; make one with `cbm keygen`")]
    NotAKey,
}

impl SigningKey {
    /// A new key, from the operating system's random numbers.
    pub fn generate() -> io::Result<Self> {
        let mut seed = [0; Seed::BYTES];
        getrandom::fill(&mut seed)?;
        KeyPair::try_from_seed(Seed::new(seed)).map(Self).map_err(io::Error::other)
    }

    /// Reads a PKCS #8 key, as `cbm keygen` and `openssl genpkey -algorithm ed25519` write it.
    pub fn from_pem(text: &str) -> Result<Self, KeyFileError> {
        KeyPair::from_pem(text).map(Self).map_err(|_| match ed25519_compact::PublicKey::from_pem(text) {
            Ok(_) => KeyFileError::IsPublic,
            Err(_) => KeyFileError::NotAKey,
        })
    }

    /// The text of a key file. It is the secret itself.
    pub fn to_pem(&self) -> String {
        self.0.sk.to_pem()
    }

    /// The key that verifies this one's signatures.
    pub fn public_key(&self) -> PublicKey {
        PublicKey(*self.0.pk)
    }

    /// Lays out a signed file. The same contents, key and counter give the same bytes.
    pub fn sign<'b>(&self, builder: &'b Builder<'_>, rollback_counter: u32) -> Result<Encoded<'b>, cbm_writer::Error> {
        let record = Signature {
            scheme: SignatureScheme::ED25519_SHA256,
            key_id: self.public_key().id().0,
            rollback_counter: rollback_counter.into(),
            value: [0; 64],
        };
        builder.encode_signed(&record, |covered| *self.0.sk.sign(digest(covered), None))
    }
}

impl PublicKey {
    /// Reads a key as `cbm keygen` and `openssl pkey -pubout` write it.
    pub fn from_pem(text: &str) -> Result<Self, KeyFileError> {
        if KeyPair::from_pem(text).is_ok() {
            return Err(KeyFileError::IsPrivate);
        }
        let key = ed25519_compact::PublicKey::from_pem(text).and_then(|key| key.validate().map(|()| key));
        key.map(|key| Self(*key)).map_err(|_| KeyFileError::NotAKey)
    }

    /// The text of a key file.
    pub fn to_pem(&self) -> String {
        ed25519_compact::PublicKey::new(self.0).to_pem()
    }
}
