//! Holds the planner and the validator to the oracle.

use arbitrary::Unstructured;
use cbm_writer::Goal;

use crate::recipe::{Planning, Recipe};
use crate::{mutate, oracle, plans};

/// Every way of planning satisfies both the oracle and the validator.
pub fn plans_are_safe(recipe: &Recipe) {
    let [separate, speed, balance, memory, least, _] = plans::ALL.map(|planning| {
        let (builder, plans) = recipe.build(planning).expect("the recipe is valid");
        for (graph, plan) in recipe.graphs.iter().zip(&plans) {
            assert_eq!(oracle::check(graph, plan), Ok(()), "{planning:?}\n{graph:?}\n{plan:?}");
            for (node, entry) in
                graph.activations.iter().zip(&plan.entries).filter_map(|(a, e)| Some((a.node.as_ref()?, e)))
            {
                let is_frugal = matches!(planning, Planning::Planner(Goal::Memory | Goal::Within(_)));
                let least = if is_frugal { node.scratch.least } else { node.scratch.ideal };
                assert!(
                    (least..=node.scratch.ideal).contains(&entry.scratch_len.get()),
                    "{planning:?}\n{node:?}\n{entry:?}"
                );
            }
        }
        assert_eq!(builder.encode().err(), None, "{planning:?}\n{:?}\n{plans:?}", recipe.graphs);
        plans
    });
    for graph in 0..recipe.graphs.len() {
        let [separate, speed, balance, memory, least] =
            [&separate, &speed, &balance, &memory, &least].map(|plans| plans[graph].arena_len);
        assert!(memory <= speed && balance <= speed && least <= memory, "planning for memory took more of it");
        assert!(speed <= separate.next_multiple_of(16), "sharing bytes took more of them");
    }
}

/// How many mutated plans met each fate.
#[derive(Clone, Copy, Debug, Default)]
pub struct Verdicts {
    /// Changed, yet safe and accepted.
    pub accepted: u32,
    /// Unsafe, and refused.
    pub unsafe_refused: u32,
}

/// The validator accepts no mutated plan that the oracle finds unsafe.
pub fn validator_refuses_unsafe_plans(recipe: &Recipe, bytes: &mut Unstructured<'_>) -> Verdicts {
    let mut verdicts = Verdicts::default();
    for planning in plans::ALL {
        let (_, valid) = recipe.build(planning).expect("the recipe is valid");
        for (index, graph) in recipe.graphs.iter().enumerate().flat_map(|graph| [graph; 4]) {
            let mut plans = valid.clone();
            mutate::plan(bytes, graph, &mut plans[index]);
            let is_accepted = recipe.build(Planning::Given(&plans)).expect("the recipe is valid").0.encode().is_ok();
            match oracle::check(graph, &plans[index]) {
                Ok(()) => verdicts.accepted += u32::from(is_accepted && plans != valid),
                Err(fault) if is_accepted => panic!("accepted, but {fault}\n{graph:?}\n{:?}", plans[index]),
                Err(_) => verdicts.unsafe_refused += 1,
            }
        }
    }
    verdicts
}
