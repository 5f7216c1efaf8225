//! Every pass keeps results, and each removes what it is there to remove.

mod graphs;

use cbm_writer::format::op::{BinaryFn, OpCode, PadMode, Rounding, Window};
use cbm_writer::format::{ElementType, Quantization};
use graphs::Maker;

use super::{PASSES, edges, run};
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;
use crate::network::random_cnn;

fn outputs(graph: &Graph) -> Vec<Vec<f64>> {
    let numbers = |(&(id, _), data): (&(Id, _), Vec<u8>)| {
        (0..).map_while(|index| graph.element(id).number_at(&data, index)).collect()
    };
    graph.outputs.iter().zip(random_cnn::outputs(graph, 7)).map(numbers).collect()
}

/// The largest difference, as a share of the largest magnitude or of 1.
fn difference(before: &Graph, after: &Graph) -> f64 {
    let types = |graph: &Graph| graph.outputs.iter().map(|&(id, _)| graph.ty(id)).collect::<Vec<_>>();
    assert_eq!(types(before), types(after));
    let (before, after) = (outputs(before).concat(), outputs(after).concat());
    assert!(after.iter().all(|value| value.is_finite()));
    let largest = before.iter().fold(1.0, |largest, value| value.abs().max(largest));
    before.iter().zip(after).fold(0.0, |most, (before, after)| (before - after).abs().max(most)) / largest
}

fn operators(graph: &Graph) -> Vec<OpCode> {
    let used = graph.used_values().filter_map(|(id, _)| graph.producer(id));
    used.map(|(op, _)| op.code()).filter(|&code| code != OpCode::RESHAPE).collect()
}

#[test]
fn each_pass_keeps_results_alone_and_in_turn() {
    for seed in 0..1500 {
        let original = Maker::random(seed);
        let mut current = original.clone();
        for (index, pass) in PASSES.iter().enumerate() {
            assert!(difference(&original, &pass(&original).unwrap()) < 1e-4, "seed {seed}, pass {index} alone");
            current = pass(&current).unwrap();
            assert!(difference(&original, &current) < 1e-4, "seed {seed}, up to pass {index}");
        }
    }
}

#[test]
fn a_channels_first_network_needs_one_transpose_and_no_separate_arithmetic() -> Result<()> {
    let mut maker = Maker::new(1);
    let x = maker.input([1, 3, 8, 8]);
    let mut y = maker.graph.pad(x, &[[0, 0], [0, 0], [1, 1], [1, 1]], PadMode::CONSTANT, None)?;
    y = maker.conv(y, 4, 3)?;
    y = maker.per_channel(BinaryFn::MUL, y)?;
    y = maker.per_channel(BinaryFn::ADD, y)?;
    y = maker.silu(y)?;
    y = maker.conv(y, 5, 2)?;
    y = maker.hard_swish(y, 6.0)?;
    y = maker.classify(y)?;
    let improved = run(maker.finish(&[y]))?;
    assert_eq!(operators(&improved), [OpCode::TRANSPOSE, OpCode::CONV, OpCode::CONV, OpCode::DENSE]);
    Ok(())
}

#[test]
fn a_channel_shuffle_is_one_transpose() -> Result<()> {
    let mut maker = Maker::new(4);
    let x = maker.input([1, 1, 3, 3]);
    let before = maker.conv(x, 6, 1)?;
    let shuffled = maker.graph.regroup(before, &[1, 2, 3, 3, 3], &[0, 2, 1, 3, 4], &[1, 6, 3, 3])?;
    let y = maker.conv(shuffled, 1, 1)?;
    assert_eq!(operators(&run(maker.finish(&[y]))?), [OpCode::CONV, OpCode::TRANSPOSE, OpCode::CONV]);
    Ok(())
}

#[test]
fn a_result_that_is_needed_twice_is_not_computed_twice() -> Result<()> {
    let mut maker = Maker::new(2);
    let x = maker.input([1, 1, 1, 4]);
    let shared = maker.conv(x, 1, 1)?;
    let (scaled, clipped) = (maker.per_channel(BinaryFn::MUL, shared)?, maker.graph.clip(shared, 0.0, 1.0)?);
    assert_eq!(operators(&run(maker.finish(&[scaled, clipped]))?), [OpCode::CONV, OpCode::BINARY, OpCode::UNARY]);
    Ok(())
}

#[test]
fn neighbouring_slices_are_concatenated_as_their_whole() -> Result<()> {
    let mut maker = Maker::new(3);
    let x = maker.input([1, 2, 2, 4]);
    let y = maker.split_and_join(x, 3)?;
    assert_eq!(operators(&run(maker.finish(&[y]))?), [OpCode::SLICE, OpCode::UNARY, OpCode::CONCAT]);
    Ok(())
}

#[test]
fn a_convolution_gives_the_same_before_the_upsampling_of_some_of_its_channels() -> Result<()> {
    for (before, after) in [(0, 0), (1, 0), (0, 2), (1, 1)] {
        let mut maker = Maker::new(5);
        let (small, other) = (maker.input([1, 2, 3, 96]), maker.input([1, 4, 6, 2]));
        let tall = maker.graph.resize_nearest(small, 1, 4, |line| (line / 2).into())?;
        let large = maker.graph.resize_nearest(tall, 2, 6, |column| (column / 2).into())?;
        let joined = maker.graph.concat(&[vec![other; before], vec![large], vec![other; after]].concat(), 3)?;
        let (weights, bias) = (maker.floats(&[3, 1, 1, maker.graph.shape(joined).row_len()]), maker.floats(&[3]));
        let y = maker.graph.conv(joined, weights, Some(bias), Window::default())?;
        let y = maker.silu(y)?;
        let original = maker.finish(&[y]);
        let improved = run(original.clone())?;
        assert_eq!(operators(&improved)[..3], [OpCode::CONV, OpCode::GATHER, OpCode::GATHER]);
        assert!(difference(&original, &improved) < 1e-4);
    }
    Ok(())
}

fn round_trip(graph: &mut Graph, x: Id, scale: f32, zero_point: i32) -> Result<Id> {
    let stored = graph.quantize(x, Quantization::new(scale, zero_point), Rounding::TO_EVEN)?;
    graph.dequantize(stored)
}

const OUTPUT_STEP: f32 = 1.0 / 32.0;

/// A convolution as a QDQ model has it, with a SiLU or a ReLU after it.
fn qdq_layer(seed: u64, has_silu: bool) -> Result<Graph> {
    let mut maker = Maker::new(seed);
    let (x, weights, bias) = (maker.input([1, 5, 4, 3]), maker.floats(&[4, 2, 2, 3]), maker.floats(&[4]));
    let zero_points = [maker.pick(&[-128, -100]), maker.pick(&[0, 9]), maker.pick(&[0, -20])];
    let x = round_trip(&mut maker.graph, x, 1.0 / 200.0, zero_points[0])?;
    let weights = round_trip(&mut maker.graph, weights, 0.008, zero_points[1])?;
    maker.graph.set_scales(weights, &[0.008]);
    let mut y = maker.graph.conv(x, weights, Some(bias), Window::default())?;
    y = if has_silu {
        let rounded = round_trip(&mut maker.graph, y, OUTPUT_STEP / 1.2, 0)?;
        maker.silu(rounded)?
    } else {
        maker.graph.clip(y, 0.0, f64::INFINITY)?
    };
    y = round_trip(&mut maker.graph, y, OUTPUT_STEP, zero_points[2])?;
    Ok(maker.finish(&[y]))
}

#[test]
fn a_qdq_layer_becomes_integer_nodes_within_one_step() -> Result<()> {
    for (seed, has_silu) in (0..100).map(|seed| (seed, seed % 2 == 0)) {
        let source = qdq_layer(seed, has_silu)?;
        let lowered = run(source.clone())?;
        let mut expected = vec![OpCode::QUANTIZE, OpCode::Q_CONV, OpCode::LOOKUP, OpCode::DEQUANTIZE];
        expected.retain(|&code| has_silu || code != OpCode::LOOKUP);
        assert_eq!(operators(&lowered), expected);
        let pairs = outputs(&source).concat().into_iter().zip(outputs(&lowered).concat());
        assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() <= OUTPUT_STEP.into()), "seed {seed}");
    }
    Ok(())
}

#[test]
fn int8_edges_leave_only_the_integer_nodes() -> Result<()> {
    let bare = run(edges::make_int8(&qdq_layer(0, false)?)?)?;
    assert_eq!(operators(&bare), [OpCode::Q_CONV]);
    assert_eq!([bare.element(bare.inputs[0]), bare.element(bare.outputs[0].0)], [ElementType::I8; 2]);

    let refusal = edges::make_int8(&Maker::random(0)).unwrap_err();
    assert!(refusal.0.contains("quantised from end to end"), "{refusal:?}");
    Ok(())
}
