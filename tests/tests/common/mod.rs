//! Runs a property on generated models.

use arbitrary::Unstructured;
use cbm_tests::recipe::Recipe;
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Gives `property` each model, and further bytes for its own choices.
///
/// The seed is fixed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.
pub(crate) fn for_generated_models(property: impl Fn(&Recipe, &mut Unstructured<'_>)) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    config.cases *= 4;
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let bytes = (vec(any::<u8>(), 0..1500), vec(any::<u8>(), 400));
    let outcome = TestRunner::new(config).run(&bytes, |(model, choices)| {
        property(&cbm_tests::generate(&mut Unstructured::new(&model)), &mut Unstructured::new(&choices));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure:?}"));
}
