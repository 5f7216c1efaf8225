//! Any order of calls, with any bytes and any cuts of the power. The fuzzer runs this too.

use std::sync::LazyLock;

use arbitrary::Unstructured;
use cbm_runtime::{Arena, Model};
use cbm_stm32::{Standing, Trust};

use crate::device::{ARENA_LEN, requirements};
use crate::models::Recipe;
use crate::nor::{Nor, Tear};

static FILES: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| [1.0, 2.0, 3.0].map(|gain| Recipe::gain(gain).file().to_vec()));

/// Lives a device's life as `script` says. Gives how often it booted a model from a slot.
pub(crate) fn boots_only_what_was_accepted(script: &[u8]) -> usize {
    let mut script = Unstructured::new(script);
    match script.arbitrary() {
        Ok(true) => live(Nor::<4, 1024, false>::new(4), &mut script),
        _ => live(Nor::<32, 1024, true>::new(4), &mut script),
    }
}

fn live<const W: usize, const ECC: bool>(mut flash: Nor<W, 1024, ECC>, script: &mut Unstructured<'_>) -> usize {
    let requirements = requirements(Trust::anyone());
    // A cut leaves it unknown whether its call took effect, so each of these holds all that is possible.
    let (mut confirmed, mut offered, mut boots) = (vec![None], Vec::new(), 0);
    while !script.is_empty() {
        flash = flash.restarted();
        if choose(script, 3) == 1 {
            flash = flash.cut_after(choose(script, 256), Tear::ALL[choose(script, Tear::ALL.len())]);
        }
        let (mut slots, boot) = flash.boot(requirements);
        if flash.is_off() {
            continue;
        }
        let running = boot.model.map(|model| model.bytes().to_vec());
        let allowed = if boot.standing == Standing::OnTrial { &offered } else { &confirmed };
        assert!(allowed.contains(&running), "it booted a model that is {:?} without right", boot.standing);
        boots += usize::from(running.is_some());

        let mut sent = Vec::new();
        while !flash.is_off() {
            match choose(script, 8) {
                0 => break,
                1 | 2 if slots.confirm().is_ok() => {
                    confirmed = if running.is_some() { vec![running.clone()] } else { confirmed }
                }
                1 | 2 => confirmed.push(running.clone()),
                3 if slots.begin().is_ok() => sent.clear(),
                3 => {}
                4 => {
                    let len = choose(script, 100).min(script.len());
                    let noise = script.bytes(len).unwrap_or_default();
                    sent.extend(slots.write(noise).map_or(&[][..], |()| noise));
                }
                step => {
                    if step > 5 && slots.begin().is_ok() {
                        sent = FILES[choose(script, FILES.len())].clone();
                        let (at, change) = (choose(script, sent.len()), choose(script, 256) * usize::from(step == 7));
                        sent[at] ^= change as u8;
                        sent.chunks(1 + choose(script, 300)).for_each(|chunk| _ = slots.write(chunk));
                    }
                    let outcome = slots.finish(&mut Arena::<ARENA_LEN>::new());
                    let is_whole = FILES.contains(&sent) || opens(&sent);
                    assert!(outcome.is_err() || is_whole, "a damaged update was committed");
                    offered.extend((is_whole && (outcome.is_ok() || flash.is_off())).then(|| Some(sent.clone())));
                }
            }
        }
    }
    boots
}

fn opens(file: &[u8]) -> bool {
    Model::open(&cbm_writer::AlignedBytes::from_slice(4096, file)).is_ok_and(|model| model.verify_data().is_ok())
}

fn choose(script: &mut Unstructured<'_>, count: usize) -> usize {
    script.choose_index(count).unwrap_or(0)
}

#[test]
fn seeded_lives_boot_only_what_was_accepted() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut script = || std::iter::repeat_with(|| rng.u8(..)).take(300).collect::<Vec<_>>();
    let boots: usize = (0..200).map(|_| boots_only_what_was_accepted(&script())).sum();
    assert!(boots > 200, "only {boots} boots ran a model");
}
