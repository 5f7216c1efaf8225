//! Turns any bytes into a valid model. Fewer and lower bytes give a simpler one, which is how failures shrink.

mod dice;
mod graph;
mod layers;
mod operators;

use std::collections::BTreeMap;

use arbitrary::Unstructured;
use cbm_format::wire::Normalization;
use cbm_format::{ElementType, RecordFlags, RecordKind, TensorType};

use crate::recipe::{GraphRecipe, Notes, Recipe};
pub(crate) use dice::{Dice, random_elements};

/// A valid model: weights alone, or up to three graphs.
pub fn generate(bytes: &mut Unstructured<'_>) -> Recipe {
    let dice = &mut Dice(bytes);
    let mut recipe = Recipe { alignment: 16 << dice.pick(&[0, 0, 0, 0, 1, 2, 4, 8]), ..Recipe::default() };
    for index in 0..dice.pick(&[1, 1, 1, 1, 2, 2, 3, 0]) {
        let graph = graph::generate(dice, &mut recipe.constants);
        recipe.graphs.push(GraphRecipe { name: format!("{}{index}", dice.text()), ..graph });
    }
    for _ in 0..dice.up_to(if recipe.graphs.is_empty() { 12 } else { 2 }) {
        let constant = match &recipe.constants[..] {
            [.., last] if dice.one_in(4) => last.clone(),
            _ => dice.loose_constant(),
        };
        recipe.constants.push(constant);
    }
    if dice.one_in(2) {
        annotate(dice, &mut recipe);
    }
    recipe
}

fn annotate(dice: &mut Dice<'_, '_>, recipe: &mut Recipe) {
    let mut count = 0;
    let mut name = |dice: &mut Dice<'_, '_>| {
        count += 1;
        if dice.one_in(3) { String::new() } else { format!("{}{count}", dice.text()) }
    };
    recipe.constants.iter_mut().for_each(|constant| constant.name = name(dice));
    for activation in recipe.graphs.iter_mut().flat_map(|graph| &mut graph.activations) {
        activation.notes = Notes { name: name(dice), ..notes(dice, &activation.ty) };
    }
    (recipe.provenance, recipe.metadata, recipe.seed) = (properties(dice), properties(dice), dice.word());
    for _ in 0..dice.up_to(3) {
        let flags = dice.pick(&[RecordFlags::SAFE_TO_COPY, RecordFlags::NONE]);
        recipe.records.push((RecordKind::new(dice.pick(&[0x8000, 0x9ABC, 0xFFFF])), flags, dice.text().into_bytes()));
    }
    recipe.records.sort_by_key(|(kind, ..)| kind.code());
}

fn notes(dice: &mut Dice<'_, '_>, ty: &TensorType) -> Notes {
    let can_sample = matches!(ty.element, ElementType::F32 | ElementType::I8 | ElementType::U8);
    let most_samples = if can_sample { ty.shape.elements().min(4) as u32 } else { 0 };
    let channel = |channel| Normalization::new(channel as f32, 1.0 / 255.0);
    Notes {
        name: String::new(),
        labels: dice.one_in(6).then(|| (0..dice.up_to(3)).map(|_| dice.text()).collect()),
        normalization: match *ty.shape {
            [1, _, _, channels @ (1 | 3)] if dice.one_in(2) => Some((0..channels).map(channel).collect()),
            _ => None,
        },
        check: dice
            .one_in(6)
            .then(|| (dice.word(), (0..dice.up_to(most_samples)).map(|i| (i as f32).into()).collect())),
    }
}

fn properties(dice: &mut Dice<'_, '_>) -> BTreeMap<String, String> {
    (0..dice.up_to(3)).map(|_| (dice.text(), dice.text())).collect()
}
