//! Signatures against the spec's text, a second implementation of Ed25519, and every altered byte.

use cbm_reader::format::Checksum;
use cbm_reader::format::wire::{Signature, SignatureScheme};
use cbm_reader::{Model, include_model};
use cbm_signature::{Error, KeyFileError, PublicKey, SigningKey, verify};
use cbm_writer::{AlignedBytes, Builder};
use sha2::{Digest, Sha256};

fn builder() -> Builder<'static> {
    Builder::from_model(&Model::open(include_model!("../../spec/vectors/valid/dense.cbm")).unwrap()).unwrap()
}

fn signed(counter: u32) -> (AlignedBytes, PublicKey) {
    let key = SigningKey::generate().unwrap();
    (key.sign(&builder(), counter).unwrap().to_bytes(), key.public_key())
}

#[test]
fn another_implementation_accepts_the_signature_over_the_bytes_that_the_spec_names() {
    let (file, key) = signed(3);
    let record = Model::open(&file).unwrap().signature().unwrap().0;
    let value = file.windows(64).position(|window| window == record.value).unwrap();
    let covered = [&file[..8], &file[12..value], &file[value + 64..]].concat();

    let other = ed25519_dalek::VerifyingKey::from_bytes(&key.0).unwrap();
    other.verify_strict(&Sha256::digest(covered), &ed25519_dalek::Signature::from_bytes(&record.value)).unwrap();
    assert_eq!(record.key_id, Sha256::digest(key.0)[..8]);
}

#[test]
fn no_byte_can_be_altered_even_with_the_checksum_repaired() {
    let (file, key) = signed(3);
    let data_offset = cbm_reader::Container::new(&file).unwrap().data_offset().unwrap() as usize;
    let mut caught_by_signature = 0;
    for at in (0..file.len()).filter(|at| !(8..12).contains(at)) {
        let mut altered = file.clone();
        altered[at] ^= 1;
        let checksum = Checksum::of(&altered[12..data_offset]);
        altered[8..12].copy_from_slice(&checksum.to_le_bytes());
        if let Ok(model) = Model::open(&altered) {
            assert!(verify(&model, &[key], 0).is_err(), "byte {at}");
            caught_by_signature += 1;
        }
    }
    assert!(caught_by_signature >= file.len() - data_offset + size_of::<Signature>());
}

#[test]
fn any_trusted_key_will_do_and_no_other() {
    let ((file, key), (_, other)) = (signed(3), signed(3));
    let model = Model::open(&file).unwrap();
    assert_eq!(verify(&model, &[other, key], 0), Ok(3));
    assert_eq!(verify(&model, &[other], 0), Err(Error::WrongKey(key.id())));
    assert_eq!(verify(&model, &[], 0), Err(Error::WrongKey(key.id())));
}

#[test]
fn a_borrowed_key_id_and_an_unknown_scheme_are_refused() {
    let (_, key) = signed(0);
    let unknown = SignatureScheme::new(9);
    for (scheme, error) in [(SignatureScheme::ED25519_SHA256, Error::Altered), (unknown, Error::UnknownScheme(unknown))]
    {
        let record = Signature { scheme, key_id: key.id().0, rollback_counter: 0.into(), value: [0; 64] };
        let file = builder().encode_signed(&record, |_| [0; 64]).unwrap().to_bytes();
        assert_eq!(verify(&Model::open(&file).unwrap(), &[key], 0), Err(error));
    }
}

#[test]
fn key_files_are_read_back_and_not_mistaken_for_each_other() {
    let key = SigningKey::generate().unwrap();
    let (private, public) = (key.to_pem(), key.public_key().to_pem());
    assert_eq!(SigningKey::from_pem(&private).unwrap().public_key(), key.public_key());
    assert_eq!(PublicKey::from_pem(&public.replace('\n', "\r\n")), Ok(key.public_key()));
    assert_eq!(SigningKey::from_pem(&public).err(), Some(KeyFileError::IsPublic));
    assert_eq!(PublicKey::from_pem(&private), Err(KeyFileError::IsPrivate));
    assert_eq!(PublicKey::from_pem(&PublicKey([0; 32]).to_pem()), Err(KeyFileError::NotAKey));
    assert_eq!(SigningKey::from_pem("").err(), Some(KeyFileError::NotAKey));
}
