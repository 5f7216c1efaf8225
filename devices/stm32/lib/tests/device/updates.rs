//! Updates with the power on: trials, refusals, chunks and layouts.

use cbm_runtime::format::ErrorKind;
use cbm_runtime::format::op::OpCode;
use cbm_runtime::{Arena, Error as Runtime, Model};
use cbm_signature::{Error as Signature, SigningKey};
use cbm_stm32::{Error, Interface, NoHooks, Requirements, Slots, Standing, Trust};
use cbm_writer::Builder;

use crate::device::{ARENA_LEN, requirements};
use crate::models::Recipe;
use crate::nor::{F4, F4Small, H7, Nor};

fn sign(key: &SigningKey, recipe: Recipe, counter: u32) -> Vec<u8> {
    key.sign(&recipe.builder(), counter).unwrap().to_bytes().to_vec()
}

fn kind_of(outcome: Result<(), Error>) -> ErrorKind {
    match outcome {
        Err(Error::Runtime(Runtime::Model(error))) => error.kind(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_bad_update_has_its_own_error_and_leaves_the_old_model_running() {
    let (key, stranger) = (SigningKey::generate().unwrap(), SigningKey::generate().unwrap());
    let (keys, good) = ([key.public_key()], Recipe::gain(3.0));
    let (flash, requirements) = (H7::new(2), requirements(Trust::signed_by(&keys)));
    let old = sign(&key, Recipe::gain(2.0), 5);
    flash.install(requirements, &old).unwrap();
    let offer = |file: &[u8]| {
        let outcome = flash.offer(requirements, file);
        assert_eq!(flash.would_run(requirements), (Some(old.clone()), Standing::Confirmed));
        outcome
    };

    let signed = key.sign(&good.builder(), 6).unwrap().to_bytes();
    let altered = |at: usize| [&signed[..at], &[signed[at] ^ 1], &signed[at + 1..]].concat();
    let stripped = Builder::from_model(&Model::open(&signed).unwrap()).unwrap().encode().unwrap().to_bytes();
    assert_eq!(offer(&altered(signed.len() - 16)), Err(Signature::Altered.into()));
    assert_eq!(kind_of(offer(&altered(60))), ErrorKind::MetadataChecksum);
    assert_eq!(offer(&sign(&stranger, good, 6)), Err(Signature::WrongKey(stranger.public_key().id()).into()));
    assert_eq!(offer(&stripped), Err(Signature::Unsigned.into()));
    assert_eq!(offer(&sign(&key, good, 4)), Err(Signature::Rollback { found: 4, least: 5 }.into()));

    let offer_signed = |recipe| offer(&sign(&key, recipe, 6));
    assert_eq!(
        offer_signed(Recipe { ends_in_softmax: true, ..good }),
        Err(Runtime::MissingKernel(OpCode::SOFTMAX).into())
    );
    let too_wide = offer_signed(Recipe { hidden: 200, ..good });
    assert!(matches!(too_wide, Err(Error::Runtime(Runtime::ArenaTooSmall { needed: 800.., given: ARENA_LEN }))));
    assert_eq!(offer_signed(Recipe { outputs: 2, ..good }), Err(Error::WrongShapes));
    let miscomputed = offer_signed(Recipe { self_test_error: Some(1), ..good });
    assert!(matches!(miscomputed, Err(Error::Runtime(Runtime::SelfTestFailed(_)))));
    assert_eq!(offer_signed(Recipe { self_test_error: None, ..good }), Err(Runtime::NoSelfTest.into()));
    assert_eq!(offer_signed(Recipe { ballast: 128 * 1024, ..good }), Err(Error::SlotTooSmall(128 * 1024 - 96)));

    assert_eq!(kind_of(offer(&signed[..signed.len() - 1])), ErrorKind::Truncated);
    assert_eq!(kind_of(offer(&[])), ErrorKind::Truncated);
    assert_eq!(kind_of(offer(&[&signed[..], &[0]].concat())), ErrorKind::TrailingBytes);
    flash.install(requirements, &signed).unwrap();
}

#[test]
fn a_change_of_scale_is_refused_unless_the_firmware_reads_scales() {
    let (flash, file, mut requirements) = (F4::new(2), Recipe::gain(1.0).file(), requirements(Trust::anyone()));
    requirements.interface.encoding = requirements.interface.encoding.map(|encoding| !encoding);
    assert_eq!(flash.offer(requirements, &file), Err(Error::WrongEncoding));
    requirements.interface = Interface { encoding: None, ..requirements.interface };
    flash.install(requirements, &file).unwrap();
}

#[test]
fn a_model_that_is_not_confirmed_is_reverted_and_does_not_raise_the_counter() {
    let key = SigningKey::generate().unwrap();
    let keys = [key.public_key()];
    let (flash, requirements) = (F4::new(2), requirements(Trust::signed_by(&keys)));
    let (old, new) = (sign(&key, Recipe::gain(2.0), 1), sign(&key, Recipe::gain(3.0), 9));
    flash.install(requirements, &old).unwrap();
    flash.offer(requirements, &new).unwrap();

    let (mut slots, boot) = flash.boot(requirements);
    assert_eq!((boot.standing, boot.model.unwrap().bytes()), (Standing::OnTrial, &new[..]));
    assert_eq!(slots.begin(), Err(Error::OnTrial));
    for _ in 0..2 {
        let (_, boot) = flash.boot(requirements);
        assert_eq!((boot.standing, boot.passed_over), (Standing::Confirmed, Some(Error::NotConfirmed)));
        assert_eq!(boot.model.unwrap().bytes(), old);
    }
    flash.install(requirements, &sign(&key, Recipe::gain(4.0), 2)).unwrap();
}

#[test]
fn damage_brings_the_older_model_back_but_not_older_updates() {
    let key = SigningKey::generate().unwrap();
    let keys = [key.public_key()];
    let (flash, requirements) = (F4::new(2), requirements(Trust::signed_by(&keys)));
    let (old, new) = (sign(&key, Recipe::gain(2.0), 1), sign(&key, Recipe::gain(3.0), 2));
    flash.install(requirements, &old).unwrap();
    flash.offer(requirements, &new).unwrap();
    let in_new_slot = flash.changes().last().unwrap().start / (128 * 1024) * (128 * 1024);
    // The bar rises with the confirmation, with no boot between.
    assert_eq!(flash.restarted().offer(requirements, &old), Err(Signature::Rollback { found: 1, least: 2 }.into()));
    flash.boot(requirements).0.confirm().unwrap();

    flash.flip_bit(in_new_slot + new.len() - 16);
    let (_, boot) = flash.boot(requirements);
    assert_eq!((boot.model.unwrap().bytes(), boot.passed_over), (&old[..], Some(Signature::Altered.into())));
    assert_eq!(flash.offer(requirements, &old), Err(Signature::Rollback { found: 1, least: 2 }.into()));
}

#[test]
fn a_new_firmware_passes_over_a_model_that_it_cannot_run_or_trust() {
    let (flash, before) = (F4::new(2), requirements(Trust::anyone()));
    flash.install(before, &Recipe::gain(2.0).file()).unwrap();
    let cases = [
        (Requirements { kernels: &[], ..before }, Runtime::MissingKernel(OpCode::DENSE).into()),
        (Requirements { trust: Trust::signed_by(&[]), ..before }, Error::from(Signature::Unsigned)),
    ];
    for (after, error) in cases {
        let (_, boot) = flash.boot(after);
        assert_eq!((boot.model.is_none(), boot.standing, boot.passed_over), (true, Standing::Empty, Some(error)));
    }
}

#[test]
fn chunks_of_any_size_fill_a_slot_to_the_brim_and_never_touch_the_other() {
    let requirements = requirements(Trust::anyone());
    let with_ballast = |ballast| Recipe { ballast, ..Recipe::gain(3.0) }.file();
    let file = with_ballast(2 * 128 * 1024 - 96 - (with_ballast(16).len() as u32 - 16));
    for chunk_len in [1, 31, 32, 33, 4097, usize::MAX] {
        let flash = H7::new(4);
        flash.install(requirements, &Recipe::gain(2.0).file()).unwrap();
        let (running, flash) = (flash.changes()[0].start / (256 * 1024), flash.restarted());
        let (mut slots, _) = flash.boot(requirements);
        assert_eq!(slots.capacity() as usize, file.len());
        slots.begin().unwrap();
        slots.write(b"a transfer that is given up, after more than one word").unwrap();
        slots.begin().unwrap();
        file.chunks(chunk_len).chain([&[][..]]).for_each(|chunk| slots.write(chunk).unwrap());
        slots.finish(&mut Arena::<ARENA_LEN>::new()).unwrap();
        assert!(flash.changes().iter().all(|range| range.start / (256 * 1024) != running));
        assert_eq!(flash.would_run(requirements), (Some(file.to_vec()), Standing::OnTrial));
    }
}

#[test]
fn a_worn_cell_is_found_by_reading_back_and_ends_the_update() {
    let flash = F4::new(2);
    let (mut slots, _) = flash.boot(requirements(Trust::anyone()));
    assert_eq!(slots.write(&[0]), Err(Error::NotReceiving));
    slots.begin().unwrap();
    let start = flash.changes()[0].start;
    flash.wear_out(start + 40);
    assert_eq!(slots.write(&[0; 64]), Err(Error::ReadBack(start as u32 + 32)));
    assert_eq!(slots.finish(&mut []), Err(Error::NotReceiving));
}

#[test]
fn slots_that_do_not_suit_the_flash_are_refused() {
    const UNIT: u32 = 16 * 1024;
    let (flash, requirements) = (F4Small::new(4), requirements(Trust::anyone()));
    let layouts = [
        [0..2 * UNIT, UNIT..3 * UNIT],
        [0..UNIT, UNIT..UNIT],
        [0..UNIT / 2, UNIT..2 * UNIT],
        [0..UNIT, UNIT..5 * UNIT],
    ];
    for layout in layouts {
        assert_eq!(Slots::boot(&flash, &flash, NoHooks, layout, requirements).err(), Some(Error::BadLayout));
    }
    let paged = Nor::<256, 4096, false>::new(2);
    assert_eq!(Slots::boot(&paged, &paged, NoHooks, paged.slots(), requirements).err(), Some(Error::BadLayout));
}
