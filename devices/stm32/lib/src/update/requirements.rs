//! What a firmware demands of a model before it will run it.

use cbm_runtime::{Kernel, Model, Session, kernels};
use cbm_signature::PublicKey;

use crate::{Error, Interface};

/// What a firmware demands of a model. `cbm embed` writes each value.
#[derive(Clone, Copy, Debug)]
pub struct Requirements<'a> {
    /// Whose models it takes.
    pub trust: Trust<'a>,
    /// The lowest rollback counter: that of the built-in model. Confirming an update raises the bar to its counter.
    pub least_counter: u32,
    /// The kernels that it has.
    pub kernels: &'a [Kernel],
    /// The size of its arena.
    pub arena_len: usize,
    /// The inputs and outputs that it was written for.
    pub interface: Interface,
}

type Verify = fn(&Model<'_>, &[PublicKey], u32) -> Result<u32, cbm_signature::Error>;

/// Whose models a firmware takes.
#[derive(Clone, Copy, Debug)]
pub struct Trust<'a> {
    keys: &'a [PublicKey],
    /// A pointer, so that a firmware without keys links no cryptography.
    verify: Verify,
}

impl<'a> Trust<'a> {
    /// Only models that one of these keys has signed.
    pub const fn signed_by(keys: &'a [PublicKey]) -> Self {
        Self { keys, verify: cbm_signature::verify }
    }

    /// Any model, signed or not, of any age. It suits only a channel that is authenticated by other means.
    pub const fn anyone() -> Self {
        Self { keys: &[], verify: |_, _, _| Ok(0) }
    }
}

impl Requirements<'_> {
    /// Makes every check but the self-test, and gives the model's rollback counter.
    pub fn check(&self, model: &Model<'_>) -> Result<u32, Error> {
        let counter = (self.trust.verify)(model, self.trust.keys, self.least_counter)?;
        model.verify_data()?;
        for graph in model.graphs() {
            kernels::check(graph, self.kernels)?;
            let (needed, given) = (graph.arena_len(), self.arena_len);
            if needed > given {
                return Err(cbm_runtime::Error::ArenaTooSmall { needed, given }.into());
            }
        }
        self.interface.check(model)?;
        Ok(counter)
    }

    /// A graph that has no self-test fails.
    pub(super) fn run_self_tests(&self, model: &Model<'_>, arena: &mut [u8]) -> Result<(), cbm_runtime::Error> {
        model.graphs().try_for_each(|graph| Session::skipping_weight_checksums(graph, arena, self.kernels)?.self_test())
    }
}
