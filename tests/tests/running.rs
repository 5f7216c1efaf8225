//! Properties of the runtime, on generated models.

mod common;

use std::cell::Cell;

use cbm_tests::{RawFile, mutate, plans, properties, vectors};
use common::for_generated_models;

#[test]
fn results_ignore_plan_and_packing() {
    for_generated_models(|recipe, _| properties::results_ignore_plan_and_packing(recipe));
}

#[test]
fn mutated_files_are_refused_or_run() {
    let ran = Cell::new(0);
    for_generated_models(|recipe, bytes| {
        for valid in plans::ALL.map(|planning| recipe.file(planning)) {
            for _ in 0..6 {
                let mut file = valid.clone();
                mutate::file(bytes, &mut file);
                ran.set(ran.get() + if file == valid { 0 } else { properties::runs_if_accepted(&file) });
            }
        }
    });
    assert!(ran.get() > 500, "few mutations get past the validator: {ran:?}");
}

#[test]
fn valid_vectors_run() {
    let graphs = |(_, _, file): &(_, _, RawFile)| properties::runs_if_accepted(file);
    assert_eq!(vectors::valid().iter().map(graphs).sum::<usize>(), 6);
}
