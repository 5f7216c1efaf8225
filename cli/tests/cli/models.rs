//! Small models, built by hand.

use cbm_writer::format::op::{Activation, Dense, Op};
use cbm_writer::format::wire::U32;
use cbm_writer::format::{ElementType, TensorType};
use cbm_writer::{Builder, Constant, Handle};

pub(crate) fn file_of(builder: &Builder<'_>) -> Vec<u8> {
    builder.encode().unwrap().to_bytes().to_vec()
}

/// Adds a graph that only flattens its input, so that its output shows what the input became.
pub(crate) fn add_echo(builder: &mut Builder<'_>, name: &str, ty: TensorType) -> [Handle; 2] {
    let mut graph = builder.graph(name);
    let input = graph.input(ty).unwrap();
    let output = graph.node(Op::Reshape(&[U32::new(ty.shape.elements() as u32)]), &[input]).unwrap();
    graph.finish(&[output]).unwrap();
    [input, output]
}

pub(crate) fn echo(ty: TensorType) -> Vec<u8> {
    let mut builder = Builder::new();
    add_echo(&mut builder, "main", ty);
    file_of(&builder)
}

/// Layers `layer0`, `layer1` and so on, each of which multiplies two floats by its gain. Gives the output too.
pub(crate) fn chain(gains: &[f32]) -> (Builder<'static>, Handle) {
    let mut builder = Builder::new();
    let bias = builder.named_constant("bias", Constant::collect([2], [0f32; 2])).unwrap();
    let weights =
        gains.iter().map(|&gain| builder.constant(Constant::collect([2, 2], [gain, 0.0, 0.0, gain])).unwrap());
    let weights: Vec<_> = weights.collect();
    let mut graph = builder.graph("main");
    let mut results = vec![graph.input(TensorType::new(ElementType::F32, [1, 2])).unwrap()];
    for (index, weights) in weights.into_iter().enumerate() {
        let dense = Op::Dense(Dense { activation: Activation::NONE });
        results.push(graph.node(dense, &[results[index], weights, bias]).unwrap());
    }
    graph.finish(&results[gains.len()..]).unwrap();
    for (index, &result) in results[1..].iter().enumerate() {
        builder.set_name(result, format!("layer{index}")).unwrap();
    }
    (builder, results[gains.len()])
}
