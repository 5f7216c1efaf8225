//! Properties of the format, the reader and the writer, on generated models.

mod common;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use cbm_format::op::OpCode;
use cbm_format::{ElementType, RecordKind};
use cbm_reader::Model;
use cbm_tests::features::features;
use cbm_tests::recipe::Planning;
use cbm_tests::{mutate, plans, properties};
use cbm_writer::Goal;
use common::for_generated_models;

#[test]
fn models_read_back() {
    for_generated_models(|recipe, _| properties::reads_back(recipe));
}

#[test]
fn models_rewrite_to_the_same_bytes() {
    for_generated_models(|recipe, _| properties::rewrites_to_the_same_bytes(recipe));
}

#[test]
fn plans_are_safe() {
    for_generated_models(|recipe, _| properties::plans_are_safe(recipe));
}

#[test]
fn validator_refuses_unsafe_plans() {
    let (accepted, refused) = (Cell::new(0), Cell::new(0));
    for_generated_models(|recipe, bytes| {
        let verdicts = properties::validator_refuses_unsafe_plans(recipe, bytes);
        accepted.set(accepted.get() + verdicts.accepted);
        refused.set(refused.get() + verdicts.unsafe_refused);
    });
    assert!(accepted.get() > 500 && refused.get() > 500, "the mutations are one-sided: {accepted:?}, {refused:?}");
}

#[test]
fn mutated_files_read_without_panic() {
    let accepted = Cell::new(0);
    for_generated_models(|recipe, bytes| {
        let valid = recipe.file(Planning::Planner(Goal::Speed));
        for _ in 0..16 {
            let mut file = valid.clone();
            mutate::file(bytes, &mut file);
            accepted.set(accepted.get() + u32::from(properties::reads_without_panic(&file) && file != valid));
        }
    });
    assert!(accepted.get() > 500, "few mutations get past the validator: {accepted:?}");
}

/// The properties mean little unless the models hold what they are meant to.
#[test]
fn generator_reaches_every_feature() {
    let seen = RefCell::new(BTreeSet::new());
    for_generated_models(|recipe, _| {
        for planning in plans::ALL {
            seen.borrow_mut().extend(features(&Model::open(&recipe.file(planning).aligned()).unwrap()));
        }
    });
    let operators = OpCode::KNOWN.iter().map(ToString::to_string);
    let elements = ElementType::KNOWN.iter().map(ToString::to_string);
    let records = RecordKind::KNOWN.iter().filter(|&&kind| kind != RecordKind::SIGNATURE).map(ToString::to_string);
    let others = "0 graphs,3 graphs,0x8000,packed i4,packed f16,per channel,scratch,in place,trailing,\
                  Reshape view,Slice view,Concat view,Slice pitched,Concat pitched,Conv pitched,QConv pitched";
    let wanted = operators.chain(elements).chain(records).chain(others.split(',').map(String::from));
    assert_eq!(wanted.filter(|feature| !seen.borrow().contains(feature)).collect::<Vec<_>>(), [""; 0]);
}
