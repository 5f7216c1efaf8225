//! Names what a file uses, so that a test can tell what its files leave out.

use cbm_format::op::{Activation, Op};
use cbm_format::{Packing, TensorType};
use cbm_reader::{Expected, Model, Node};

/// The codes, types and kinds of plan that `model` uses, with repeats.
pub fn features(model: &Model<'_>) -> Vec<String> {
    let mut features = vec![format!("{} graphs", model.graph_count()), format!("aligned to {}", model.alignment())];
    features.extend(model.records().map(|record| record.kind().to_string()));
    for tensor in model.constants() {
        features.extend([tensor.element().to_string(), format!("packing {}", tensor.packing().kind)]);
        features.extend((tensor.packing() != Packing::PLAIN).then(|| format!("packed {}", tensor.element())));
        features.extend(tensor.channel_quantization().map(|_| "per channel".into()));
    }
    for contract in model.tensors().filter_map(|tensor| model.contract(tensor.id())) {
        let codes = [contract.layout.to_string(), contract.color.to_string(), contract.resize.to_string()];
        features.extend(codes.map(|code| format!("contract {code}")));
    }
    features.extend(model.self_test().into_iter().flat_map(|test| test.checks()).map(|check| match check.expected {
        Expected::Checksum(_) => "check by checksum".into(),
        Expected::Samples { .. } => "check by samples".into(),
    }));
    features.extend(model.signature().map(|(signature, _)| format!("signature {}", signature.scheme)));
    for node in model.graphs().flat_map(|graph| graph.nodes()) {
        features.extend(plan_features(model, &node));
        let variants = variants(&node, &model.placed(node.output()).expect("the node has an output").ty);
        features.push(node.op().code().to_string());
        features.extend(variants.iter().map(|variant| format!("{} {variant}", node.op().code())));
    }
    features
}

fn plan_features(model: &Model<'_>, node: &Node<'_>) -> Vec<String> {
    let (code, output) = (node.op().code(), model.placed(node.output()).expect("the node has an output"));
    let overlaps = node.inputs().filter_map(|input| model.placed(input)).any(|x| !x.region.is_disjoint(&output.region));
    let features = [
        (node.is_view(), format!("{code} view")),
        (!output.is_dense(), format!("{code} pitched")),
        (node.plan().scratch_len != 0, "scratch".into()),
        (overlaps && node.op().is_elementwise(), "in place".into()),
        (overlaps && node.op().window().is_some(), "trailing".into()),
    ];
    features.into_iter().filter_map(|(holds, feature)| holds.then_some(feature)).collect()
}

/// What sets a node apart from others of its operator.
fn variants(node: &Node<'_>, output: &TensorType) -> Vec<String> {
    let input = |index| node.input(index).expect("the node has the input");
    let from = input(0).element();
    let fused = |activation: Activation| if activation.is_none() { "alone" } else { "fused" }.to_string();
    let weights = || format!("{} {}", input(1).element(), input(1).packing().kind);
    let mut variants = match *node.op() {
        Op::Pad(pad, _) => vec![pad.mode.to_string()],
        Op::Gather(_) => vec![format!("by {}", input(1).element())],
        Op::Quantize(quantize) => vec![quantize.rounding.to_string()],
        Op::Unary(activation) => vec![activation.function.to_string()],
        Op::Binary(binary) => vec![format!("{} of {from}", binary.function), fused(binary.activation)],
        Op::Compare(comparison) => vec![format!("{comparison} of {from}")],
        Op::Reduce(reduce) => vec![format!("{} of {from}", reduce.function)],
        Op::ArgMax(search) => vec![format!("flags {}{}", search.smallest, search.last)],
        Op::Softmax(softmax) => vec![format!("flags {}", softmax.log)],
        Op::QAdd(add) => vec![format!("flags {}", add.subtract)],
        Op::Conv(conv) => vec![weights(), fused(conv.activation)],
        Op::Dense(dense) => vec![weights(), fused(dense.activation)],
        Op::QConv(..) | Op::QDense(..) => vec![weights()],
        _ => Vec::new(),
    };
    variants.extend([format!("from {from}"), format!("to {}", output.element)]);
    variants
}
