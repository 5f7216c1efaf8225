//! Whatever the order, the plan and the strips, a graph gives the same bits and stays within its RAM.

use std::collections::BTreeSet;

use cbm_runtime::{HeapArena, Model, Session, kernels};
use cbm_tests::recipe::{ActivationRecipe, GraphRecipe, NodeRecipe, Notes, Source};
use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, OpCode};
use cbm_writer::{Builder, Goal};

use super::band::Band;
use super::cut::{Cut, cut};
use super::{Layout, Operand, Program, Role, lay_out};
use crate::network::emit::write;
use crate::network::ir::{Axis, Graph, Sliding};
use crate::network::problem::Result;
use crate::network::random_cnn::{Cnn, outputs};
use crate::{Error, Family, Options};

fn random_graph(seed: u64) -> Graph {
    Cnn::random(seed, if seed.is_multiple_of(3) { ElementType::F32 } else { ElementType::I8 })
}

fn layout<'g>(graph: &'g Graph, target: &str, ram: Option<u64>) -> Result<Layout<'g>, Error> {
    lay_out(graph, &BTreeSet::new(), &Options { target: target.parse().unwrap(), ram, ..Options::default() })
}

/// Holds a layout to the byte-by-byte oracle and the validator, and its results to those of the bare graph.
fn check(Layout { program, plan }: Layout<'_>, case: &str) {
    let activations = program.nodes.iter().map(|node| {
        let inputs = node.inputs.iter().map(|&input| match input {
            Operand::Constant(id) => Source::Constant(id.0),
            Operand::Node(position) => Source::Activation(position),
        });
        let made_by = node.op.clone().map(|op| NodeRecipe { op, inputs: inputs.collect(), scratch: 0.into() });
        ActivationRecipe { ty: node.ty, node: made_by, notes: Notes::default() }
    });
    let recipe =
        GraphRecipe { name: String::new(), activations: activations.collect(), outputs: program.outputs.clone() };
    assert_eq!(cbm_tests::oracle::check(&recipe, &plan), Ok(()), "{case}");

    let (graph, mut builder) = (program.graph, Builder::new());
    write(Layout { program, plan }, &mut builder).unwrap();
    let file = builder.encode().unwrap_or_else(|error| panic!("{case}: {error}")).to_bytes();
    let model = Model::open(&file).unwrap();
    let stored = model.graphs().next().unwrap();
    // Only the reference kernels promise the order in which floats are summed.
    let is_float = graph.element(graph.inputs[0]) == ElementType::F32;
    for (kernels, poison) in
        [(kernels::REFERENCE, 0xFF), (if is_float { kernels::REFERENCE } else { kernels::ALL }, 0x55)]
    {
        let mut arena = HeapArena::new(stored.arena_len()).unwrap();
        arena.fill(poison);
        let mut session = Session::skipping_weight_checksums(stored, &mut arena, kernels).unwrap();
        session.generate_inputs(1).and_then(|()| session.run()).unwrap();
        let found: Vec<_> = (0..graph.outputs.len()).map(|index| session.output_bytes(index).unwrap()).collect();
        assert!(found == outputs(graph, 1), "{case}: the results differ");
    }
}

fn is_cut(layout: &Layout<'_>) -> bool {
    layout.program.nodes.iter().any(|node| matches!(node.role, Role::StripOf(_)))
}

fn refusal(graph: &Graph, target: &str, ram: Option<u64>) -> String {
    layout(graph, target, ram).err().expect("it does not fit").to_string()
}

fn least_ram(graph: &Graph, target: &str) -> u64 {
    refusal(graph, target, Some(1)).split(' ').find_map(|word| word.parse().ok()).unwrap()
}

#[test]
fn every_target_keeps_every_bit() {
    for seed in 0..200 {
        let graph = random_graph(seed);
        for target in ["generic", "cortex-m4", "x86-64"] {
            check(layout(&graph, target, None).unwrap(), &format!("seed {seed} for {target}"));
        }
    }
}

#[test]
fn any_cut_keeps_every_bit() {
    let (mut random, mut cut_operators) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    for seed in 0..600 {
        let graph = random_graph(seed);
        let program = Program::new(&graph, Family::CortexM4).unwrap();
        let live_until = cbm_writer::plan::lifetimes(&program.steps(), &program.outputs);
        let last = random.u32(..program.nodes.len() as u32) as usize;
        let Some(all) = Band::all_of(&program.nodes[last].ty) else { continue };
        let earliest = last - live_until[..last].iter().rev().take_while(|&&until| until <= last).count();
        let height = random.u32(1..all.len());
        let Some(strips) = (earliest..=last).find_map(|first| cut(&program, &[Cut { first, last, height }])) else {
            continue;
        };
        let parts = strips.nodes.iter().filter(|node| matches!(node.role, Role::StripOf(_)));
        cut_operators.extend(parts.filter_map(|node| Some(node.op.as_ref()?.get().code().to_string())));
        check(Layout::new(strips, Goal::Within(0)).unwrap(), &format!("seed {seed}"));
    }
    let wanted =
        "AveragePool Binary Concat Conv Lookup MaxPool Pad QAdd QAveragePool QConv QMaxPool QMul Slice Transpose";
    assert_eq!(wanted.split(' ').filter(|&name| !cut_operators.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_size_that_an_error_names_is_the_least_that_converts() {
    let mut cut_count = 0;
    for seed in 0..60 {
        let (graph, target) = (random_graph(seed), if seed.is_multiple_of(2) { "cortex-m4" } else { "aarch64" });
        let (least, uncut) = (least_ram(&graph, target), layout(&graph, target, None).unwrap().arena_len());
        assert!(least <= uncut && layout(&graph, target, Some(least - 1)).is_err(), "seed {seed}");
        for ram in [least, least.midpoint(uncut)] {
            let fitted = layout(&graph, target, Some(ram)).unwrap();
            assert!(fitted.arena_len() <= ram, "seed {seed}");
            cut_count += u32::from(is_cut(&fitted));
            check(fitted, &format!("seed {seed} in {ram} bytes"));
        }
    }
    assert!(cut_count > 30, "only {cut_count} layouts have strips");
}

/// An image of 8 KiB that swells to 64 KiB, is filtered, and shrinks to 2 KiB.
fn bottleneck() -> Result<Graph> {
    let mut cnn = Cnn::new(1);
    let x = cnn.input(ElementType::I8, [1, 64, 32, 4])?;
    let expanded = cnn.same_conv(x, 32, 1, 1)?;
    cnn.graph.suggest_name(expanded, "expand");
    let filtered = cnn.conv(expanded, 32, 32, Sliding([Axis::new(3, 2, 1)?.same(32, false); 2]))?;
    let y = cnn.same_conv(filtered, 4, 1, 1)?;
    Ok(cnn.finish(&[y]))
}

#[test]
fn less_ram_costs_more_work_and_enough_costs_none() -> Result<()> {
    let graph = bottleneck()?;
    let work = |ram| layout(&graph, "cortex-m4", Some(ram)).unwrap().program.nodes.iter().map(|node| node.work).sum();
    let [ample, enough, half, quarter]: [u64; 4] = [1 << 20, 70_000, 35_000, 17_500].map(work);
    assert!(
        ample == enough && enough < half && half < quarter && quarter < enough * 5 / 4,
        "{enough} {half} {quarter}"
    );
    Ok(())
}

#[test]
fn strips_join_without_a_copy() -> Result<()> {
    let graph = bottleneck()?;
    let Layout { program, plan } = layout(&graph, "cortex-m4", Some(20_000)).unwrap();
    let nodes = program.nodes.iter().zip(&plan.entries).filter_map(|(node, entry)| Some((node.op.as_ref()?, entry)));
    let glue: Vec<_> = nodes.filter(|(op, _)| op.get().code() != OpCode::Q_CONV).collect();
    assert!(glue.len() > 2 && glue.iter().all(|(_, entry)| entry.is_view == 1));
    Ok(())
}

#[test]
fn a_chip_is_cut_for_and_keeps_room_for_its_firmware() -> Result<()> {
    let graph = bottleneck()?;
    for ram in [None, Some(1 << 20)] {
        let fitted = layout(&graph, "stm32f103", ram).unwrap();
        assert!(is_cut(&fitted) && fitted.arena_len() <= 16 * 1024);
    }
    assert!(!is_cut(&layout(&graph, "stm32f405", None).unwrap()));
    Ok(())
}

#[test]
fn an_error_names_the_limit_and_the_layers_at_the_peak() -> Result<()> {
    let message = refusal(&bottleneck()?, "cortex-m4", Some(5000));
    assert!(message.contains("--ram allows 5000") && message.contains("QConv `expand` i8[1, 64, 32, 32]"), "{message}");

    let mut cnn = Cnn::new(1);
    let x = cnn.input(ElementType::I8, [1, 100, 100, 3])?;
    let message = refusal(&cnn.finish(&[x]), "stm32f103", None);
    assert!(
        message.contains("30000 bytes") && message.contains("stm32f103") && message.contains("`image`"),
        "{message}"
    );
    Ok(())
}

#[test]
fn threaded_targets_trail_only_when_ram_needs_it() -> Result<()> {
    let graph = bottleneck()?;
    let trails = |target, ram| {
        let Layout { plan, .. } = layout(&graph, target, ram).unwrap();
        plan.entries.windows(2).any(|pair| !pair[0].region().is_disjoint(&pair[1].region()))
    };
    for target in ["generic", "aarch64", "x86-64"] {
        assert_eq!([None, Some(1 << 20), Some(80_000)].map(|ram| trails(target, ram)), [false, false, true]);
    }
    Ok(())
}

#[test]
fn branches_that_the_source_interleaves_run_one_after_another() -> Result<()> {
    let mut cnn = Cnn::new(1);
    let x = cnn.input(ElementType::F32, [1, 4, 4, 1])?;
    let wide = (0..100).map(|_| cnn.same_conv(x, 64, 1, 1)).collect::<Result<Vec<_>>>()?;
    let narrow = wide.iter().map(|&branch| cnn.same_conv(branch, 1, 1, 1)).collect::<Result<Vec<_>>>()?;
    let sum = narrow[1..].iter().try_fold(narrow[0], |sum, &next| cnn.combine(BinaryFn::ADD, sum, next))?;
    let graph = cnn.finish(&[sum]);
    let fitted = layout(&graph, "cortex-m4", None).unwrap();
    assert!(fitted.arena_len() < 2 * graph.ty(wide[0]).bytes(), "{}", fitted.arena_len());
    check(fitted, "branches");
    Ok(())
}

#[test]
fn one_tap_convolutions_trail_safely_on_the_least_scratch() -> Result<()> {
    for (channels, groups) in [(22, 1), (22, 2), (22, 22)] {
        let mut cnn = Cnn::new(channels.into());
        let x = cnn.input(ElementType::I8, [1, 9, 3, channels])?;
        let y = (0..3).try_fold(x, |x, _| cnn.same_conv(x, channels, groups, 1))?;
        let graph = cnn.finish(&[y]);
        let layout = Layout::new(Program::new(&graph, Family::CortexM4)?, Goal::Within(0)).unwrap();
        assert!(layout.arena_len() < 2 * graph.ty(x).bytes());
        check(layout, &format!("{channels} channels in {groups} groups"));
    }
    Ok(())
}

/// Pairs of layers that swell an image of 2 KiB to 32 KiB and shrink it again.
fn swelling_chain(layers: usize) -> Result<Graph> {
    let mut cnn = Cnn::new(1);
    let x = cnn.input(ElementType::I8, [1, 32, 16, 4])?;
    let y = (0..layers / 2).try_fold(x, |x, _| cnn.same_conv(x, 64, 1, 3).and_then(|x| cnn.same_conv(x, 4, 1, 3)))?;
    Ok(cnn.finish(&[y]))
}

#[test]
fn a_long_chain_converts_in_the_size_that_its_error_names() -> Result<()> {
    let long = swelling_chain(600)?;
    let least = least_ram(&long, "cortex-m4");
    assert!(least < 16 << 10, "{least} is not under half of one swollen image");
    assert!(layout(&long, "cortex-m4", Some(least)).unwrap().arena_len() <= least);
    Ok(())
}
