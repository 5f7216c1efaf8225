//! Pruning keeps every bit, and removes what it can prove idle.

use cbm_writer::format::op::Window;
use cbm_writer::format::{ElementType, Quantization};

use super::prune;
use crate::network::ir::{Axis, Graph, Id, Sliding};
use crate::network::problem::Result;
use crate::network::quant::{Filter, Output, QuantizedWeights};
use crate::network::random_cnn::{Cnn, outputs};

fn channel_counts(graph: &Graph) -> Vec<u32> {
    let nodes = graph.values().filter(|(id, _)| graph.producer(*id).is_some());
    nodes.map(|(_, value)| value.ty.shape.row_len()).collect()
}

#[test]
fn random_networks_keep_every_bit() {
    let mut shrunk = 0;
    for seed in 0..1500 {
        let graph = Cnn::random(seed, ElementType::I8);
        let pruned = prune(&graph).unwrap();
        assert!((0..2).all(|input| outputs(&pruned, input) == outputs(&graph, input)), "seed {seed}");
        shrunk += u32::from(channel_counts(&pruned).iter().sum::<u32>() < channel_counts(&graph).iter().sum());
    }
    assert!(shrunk > 750, "only {shrunk} networks lost a channel");
}

#[test]
fn float_networks_keep_their_channels() {
    for graph in (0..50).map(|seed| Cnn::random(seed, ElementType::F32)) {
        assert_eq!(channel_counts(&prune(&graph).unwrap()), channel_counts(&graph));
    }
}

/// A convolution and a ReLU, with one weight for all the taps of each output channel. A step of sum is one of output.
fn conv(cnn: &mut Cnn, x: Id, taps: u32, window: Window, channels: &[(i8, i32)]) -> Result<Id> {
    let shape = [channels.len() as u32, taps, taps, cnn.graph.shape(x).row_len()];
    let depth = shape[1..].iter().product::<u32>() as usize;
    let values = cnn.graph.collect(shape, channels.iter().flat_map(|&(weight, _)| vec![weight; depth]))?;
    let bias = channels.iter().map(|&(_, bias)| bias).collect();
    let weights = QuantizedWeights { values, zero_point: 0, scales: vec![1.0], bias };
    let output = Output::clipped(Quantization::new(cnn.graph.scale(x)?, -128), 0.0, f32::INFINITY);
    cnn.graph.quantized_filter(Filter::Conv(window), x, &weights, output)
}

/// How many channels stay of four live ones and four like `idle`, before a 3×3 filter with this much padding.
fn kept_channels(idle: (i8, i32), padding: i64) -> Result<u32> {
    let mut cnn = Cnn::new(0);
    let x = cnn.input(ElementType::I8, [1, 5, 5, 1])?;
    let hidden = conv(&mut cnn, x, 1, Window::default(), &[[(1, -100), idle]; 4].concat())?;
    let window = Sliding([Axis { padding: [padding; 2], ..Axis::new(3, 1, 1)? }; 2]).window()?;
    let y = conv(&mut cnn, hidden, 3, window, &[(1, 0)])?;
    let graph = cnn.finish(&[y]);
    let pruned = prune(&graph)?;
    assert_eq!(outputs(&pruned, 1), outputs(&graph, 1));
    Ok(channel_counts(&pruned)[0])
}

#[test]
fn a_channel_that_never_passes_its_relu_goes() -> Result<()> {
    assert_eq!(kept_channels((1, -255), 1)?, 4);
    Ok(())
}

#[test]
fn a_constant_other_than_zero_goes_only_where_no_padding_is_read() -> Result<()> {
    assert_eq!([kept_channels((0, 3), 0)?, kept_channels((0, 3), 1)?], [4, 8]);
    Ok(())
}

#[test]
fn a_sum_that_can_wrap_proves_nothing() -> Result<()> {
    assert_eq!(kept_channels((1, i32::MAX), 0)?, 8);
    Ok(())
}
