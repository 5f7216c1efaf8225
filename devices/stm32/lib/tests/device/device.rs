//! What an application does with its slots.

use cbm_runtime::{Arena, Model, kernels};
use cbm_stm32::{Boot, Error, Interface, NoHooks, Requirements, Slots, Standing, Trust};

use crate::models::Recipe;
use crate::nor::Nor;

pub(crate) const ARENA_LEN: usize = 256;

pub(crate) fn requirements(trust: Trust<'_>) -> Requirements<'_> {
    let interface = Interface::of(&Model::open(&Recipe::gain(1.0).file()).unwrap());
    Requirements { trust, least_counter: 0, kernels: &[kernels::DENSE], arena_len: ARENA_LEN, interface }
}

impl<const WRITE: usize, const ERASE: usize, const HAS_ECC: bool> Nor<WRITE, ERASE, HAS_ECC> {
    pub(crate) fn boot<'r>(&self, requirements: Requirements<'r>) -> (Slots<'r, &Self, &Self, NoHooks>, Boot<'_>) {
        Slots::boot(self, self, NoHooks, self.slots(), requirements).unwrap()
    }

    /// Boots, confirms whatever runs, and takes `file` as an update.
    pub(crate) fn offer(&self, requirements: Requirements<'_>, file: &[u8]) -> Result<(), Error> {
        let (mut slots, _) = self.boot(requirements);
        slots.confirm()?;
        slots.begin()?;
        file.chunks(100).try_for_each(|chunk| slots.write(chunk))?;
        slots.finish(&mut Arena::<ARENA_LEN>::new())
    }

    /// A whole update: the transfer, the boot that tries it, and the confirmation.
    pub(crate) fn install(&self, requirements: Requirements<'_>, file: &[u8]) -> Result<(), Error> {
        self.offer(requirements, file)?;
        let (mut slots, boot) = self.boot(requirements);
        boot.passed_over.map_or(Ok(()), Err)?;
        assert_eq!((boot.standing, boot.model.unwrap().bytes()), (Standing::OnTrial, file));
        slots.confirm()
    }

    /// What a boot would choose. This flash is left as it is.
    pub(crate) fn would_run(&self, requirements: Requirements<'_>) -> (Option<Vec<u8>>, Standing) {
        let copy = self.restarted();
        let (_, boot) = copy.boot(requirements);
        (boot.model.map(|model| model.bytes().to_vec()), boot.standing)
    }
}
