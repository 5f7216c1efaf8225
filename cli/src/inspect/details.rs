//! A few words for each layer, beside its operator.

use cbm_runtime::format::op::{Activation, Op};
use cbm_runtime::format::wire::U16;
use cbm_runtime::reader::Node;

/// The parameters that tell one layer from another at a glance.
pub(super) fn details(node: &Node<'_>) -> String {
    let filter = |groups: u32| {
        let (image, weights) = node.input(0).zip(node.input(1))?;
        let grouping = match groups {
            1 => String::new(),
            _ if groups == image.shape().row_len() => " depthwise".into(),
            _ => format!(" {groups} groups"),
        };
        Some(format!("{}x{}{grouping}", weights.shape().get(1)?, weights.shape().get(2)?))
    };
    let (head, activation) = match *node.op() {
        Op::Conv(conv) => (filter(conv.groups.get()), conv.activation),
        Op::QConv(conv, _) => (filter(conv.groups.get()), Activation::NONE),
        Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool) => {
            (Some(format!("{}x{}", pool.size[0], pool.size[1])), Activation::NONE)
        }
        Op::Dense(dense) => (None, dense.activation),
        Op::Unary(activation) => (None, activation),
        Op::Binary(binary) => (Some(binary.function.to_string()), binary.activation),
        Op::Reduce(reduce) => (Some(reduce.function.to_string()), Activation::NONE),
        Op::Transpose(order) => (Some(format!("{order:?}")), Activation::NONE),
        _ => (None, Activation::NONE),
    };
    let pair = |name: &str, pair: [U16; 2]| match pair.map(U16::get) {
        [1, 1] => None,
        [down, across] if down == across => Some(format!("{name} {down}")),
        [down, across] => Some(format!("{name} {down}x{across}")),
    };
    let window = node.op().window().map(|window| [pair("stride", window.stride), pair("dilation", window.dilation)]);
    let activation = match activation {
        Activation::RELU => Some("relu".into()),
        _ => (!activation.is_none()).then(|| activation.function.to_string()),
    };
    let view = node.is_view().then(|| "view".into());
    let parts = [head].into_iter().chain(window.into_iter().flatten()).chain([activation, view]);
    parts.flatten().collect::<Vec<_>>().join(" ")
}
