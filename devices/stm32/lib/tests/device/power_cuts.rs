//! The power is cut at every write and erase of an update, in every way, and then of the recovery from each cut.

use cbm_signature::SigningKey;
use cbm_stm32::{Requirements, Standing, Trust};

use crate::device::requirements;
use crate::models::Recipe;
use crate::nor::{F4, F4Small, H7, Nor, Tear};

/// What is in the spare slot when the update starts.
#[derive(Clone, Copy, Debug)]
enum History {
    /// Neither slot has been used, and the firmware runs its built-in model.
    None,
    OlderModel,
    /// A model newer than the running one, which was tried and not confirmed.
    RejectedModel,
}

const HISTORIES: [History; 3] = [History::None, History::OlderModel, History::RejectedModel];

struct Trial<'a> {
    requirements: Requirements<'a>,
    old: Option<&'a [u8]>,
    new: &'a [u8],
}

impl Trial<'_> {
    /// Cuts an installation at each operation in turn, checks the next boot, and hands each wreck to `then`.
    fn cut_everywhere<const W: usize, const E: usize, const ECC: bool>(
        &self,
        start: &Nor<W, E, ECC>,
        tear: Tear,
        mut then: impl FnMut(Nor<W, E, ECC>),
    ) {
        let is_kept = start.would_run(self.requirements) == (Some(self.new.to_vec()), Standing::Confirmed);
        for operations in 0.. {
            let flash = start.restarted().cut_after(operations, tear);
            let outcome = flash.install(self.requirements, self.new);
            let (running, standing) = flash.would_run(self.requirements);
            if !flash.is_off() {
                assert_eq!((outcome, running.as_deref(), standing), (Ok(()), Some(self.new), Standing::Confirmed));
                assert!(operations > self.new.len() / 32, "there were too few operations to have written the model");
                return;
            }
            let is_old = running.as_deref() == self.old && standing != Standing::OnTrial && !is_kept;
            assert!(is_old || running.as_deref() == Some(self.new), "{tear:?} after {operations} operations");
            then(flash.restarted());
        }
    }

    fn assert_recovers<const W: usize, const E: usize, const ECC: bool>(&self, flash: Nor<W, E, ECC>) {
        flash.install(self.requirements, self.new).unwrap();
        assert_eq!(flash.would_run(self.requirements), (Some(self.new.to_vec()), Standing::Confirmed));
    }
}

fn prepare<'a, const W: usize, const E: usize, const ECC: bool>(
    flash: &Nor<W, E, ECC>,
    history: History,
    requirements: Requirements<'a>,
    [other, old, new]: &'a [Vec<u8>; 3],
) -> Trial<'a> {
    match history {
        History::None => return Trial { requirements, old: None, new },
        History::OlderModel => [other, old].into_iter().for_each(|file| flash.install(requirements, file).unwrap()),
        History::RejectedModel => {
            flash.install(requirements, old).unwrap();
            flash.offer(requirements, other).unwrap();
            assert_eq!(flash.boot(requirements).1.standing, Standing::OnTrial);
        }
    }
    Trial { requirements, old: Some(old), new }
}

fn cut_a_signed_update<const W: usize, const E: usize, const ECC: bool>(blank: Nor<W, E, ECC>) {
    let key = SigningKey::generate().unwrap();
    let keys = [key.public_key()];
    let files = [1.0, 2.0, 3.0].map(|gain| key.sign(&Recipe::gain(gain).builder(), 1).unwrap().to_bytes().to_vec());
    let flash = blank.restarted();
    let trial = prepare(&flash, History::OlderModel, requirements(Trust::signed_by(&keys)), &files);
    Tear::ALL.into_iter().for_each(|tear| trial.cut_everywhere(&flash, tear, |wreck| trial.assert_recovers(wreck)));
}

/// Without signatures, only the marks and the checksums stand between a torn slot and the boot.
fn cut_an_update_and_its_recovery<const W: usize, const E: usize, const ECC: bool>(blank: Nor<W, E, ECC>) {
    let files = [1.0, 2.0, 3.0].map(|gain| Recipe::gain(gain).file().to_vec());
    for history in HISTORIES {
        let flash = blank.restarted();
        let trial = prepare(&flash, history, requirements(Trust::anyone()), &files);
        // Each wreck gets the next kind of tear, so that the pairs vary without the run growing elevenfold.
        let mut second_tears = Tear::ALL.into_iter().cycle();
        for tear in Tear::ALL {
            trial
                .cut_everywhere(&flash, tear, |wreck| trial.cut_everywhere(&wreck, second_tears.next().unwrap(), drop));
        }
    }
}

#[test]
fn a_signed_update_on_an_f4() {
    cut_a_signed_update(F4::new(2));
}

#[test]
fn a_signed_update_on_an_h7() {
    cut_a_signed_update(H7::new(2));
}

#[test]
fn an_update_and_its_recovery_on_an_f4() {
    cut_an_update_and_its_recovery(F4::new(2));
}

#[test]
fn an_update_and_its_recovery_on_an_h7() {
    cut_an_update_and_its_recovery(H7::new(2));
}

#[test]
fn an_update_that_spans_sectors() {
    let files = [1.0, 2.0, 3.0].map(|gain| Recipe { ballast: 16 * 1024, ..Recipe::gain(gain) }.file().to_vec());
    let flash = F4Small::new(4);
    let trial = prepare(&flash, History::OlderModel, requirements(Trust::anyone()), &files);
    for tear in [Tear::SomeBits, Tear::Shallow] {
        trial.cut_everywhere(&flash, tear, |wreck| trial.assert_recovers(wreck));
    }
}
