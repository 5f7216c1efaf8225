//! Holds the planner and the validator to the oracle.

use arbitrary::Unstructured;

use crate::recipe::{Planning, Recipe};
use crate::{mutate, oracle, plans};

/// Every way of planning satisfies both the oracle and the validator.
pub fn plans_are_safe(recipe: &Recipe) {
    let [separate, speed, memory, _] = plans::ALL.map(|planning| {
        let (builder, plans) = recipe.build(planning).expect("the recipe is valid");
        for (graph, plan) in recipe.graphs.iter().zip(&plans) {
            assert_eq!(oracle::check(graph, plan), Ok(()), "{planning:?}\n{graph:?}\n{plan:?}");
        }
        assert_eq!(builder.encode().err(), None, "{planning:?}\n{:?}\n{plans:?}", recipe.graphs);
        plans
    });
    for ((separate, speed), memory) in separate.iter().zip(speed).zip(memory) {
        assert!(memory.arena_len <= speed.arena_len, "planning for memory took more of it");
        assert!(speed.arena_len <= separate.arena_len.next_multiple_of(16), "sharing bytes took more of them");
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
