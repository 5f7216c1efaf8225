//! Lists what a file holds, as `spec/vectors/README.md` describes. Released listings pin every character of this.

use std::fmt::Display;

use cbm_format::op::{self, Op};
use cbm_format::wire::{Described, F32, Field};
use cbm_format::{Checksum, Element};
use cbm_reader::{Contract, Expected, Graph, Model, Tensor};

/// One line for each thing in `model`, each starting with `file`.
pub fn contents(file: &str, model: &Model<'_>) -> String {
    let mut lines = vec![format!("header\t{}\t{}", model.version(), model.alignment())];
    lines.extend(model.records().filter(|record| !record.kind().is_known()).map(|record| {
        format!("record\t{}\t{}\t{}", record.kind().code(), record.flags().bits(), hex(record.payload()))
    }));
    lines.extend(model.tensors().map(tensor));
    lines.extend(model.graphs().flat_map(graph));
    lines.extend(model.provenance().iter().map(|(key, value)| format!("provenance\t{key}\t{value}")));
    lines.extend(model.metadata().iter().map(|(key, value)| format!("metadata\t{key}\t{value}")));
    let ids = || model.tensors().map(|tensor| tensor.id());
    lines.extend(ids().filter_map(|id| {
        Some(format!("labels\t{}\t{}", id.0, model.labels(id)?.iter().collect::<Vec<_>>().join("\t")))
    }));
    lines.extend(ids().filter_map(|id| Some(format!("contract\t{}\t{}", id.0, contract(model.contract(id)?)))));
    if let Some(test) = model.self_test() {
        lines.push(format!("seed\t{}", test.seed()));
        lines.extend(test.checks().map(|check| format!("check\t{}\t{}", check.tensor.0, expected(check.expected))));
    }
    lines.extend(model.signature().map(|(signature, _)| {
        let (scheme, counter) = (signature.scheme.code(), signature.rollback_counter);
        format!("signature\t{scheme}\t{}\t{counter}\t{}", hex(&signature.key_id), hex(&signature.value))
    }));
    lines.iter().map(|line| format!("{file}\t{line}\n")).collect()
}

/// Two digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn tensor(tensor: Tensor<'_>) -> String {
    let whole = tensor.ty().quantization;
    let (axis, mappings) = tensor.channel_quantization().unwrap_or((0, whole.as_slice()));
    let mappings = list(mappings.iter().map(|mapping| format!("{} {}", float(mapping.scale), mapping.zero_point)));
    let data = tensor.blob().map_or("-".into(), |_| {
        let bytes: Vec<u8> = tensor.numbers().expect("the data is intact").flat_map(f64::to_le_bytes).collect();
        Checksum::of(&bytes).to_string()
    });
    let (id, name, shape) = (tensor.id().0, tensor.name().unwrap_or_default(), list(tensor.shape().iter()));
    format!("tensor\t{id}\t{name}\t{}\t{shape}\t{axis}\t{mappings}\t{data}", tensor.element())
}

fn graph(graph: Graph<'_>) -> Vec<String> {
    let (inputs, outputs) = (list(graph.inputs().map(|x| x.id().0)), list(graph.outputs().map(|y| y.id().0)));
    let nodes = graph.nodes().map(|node| {
        let inputs = list(node.inputs().map(|id| id.0));
        format!("node\t{}\t{}\t{inputs}\t{}", node.output().0, node.op().code(), list(parameters(node.op())))
    });
    [format!("graph\t{}\t{inputs}\t{outputs}\t{}", graph.name(), graph.arena_len())].into_iter().chain(nodes).collect()
}

fn parameters(op: &Op<'_>) -> Vec<String> {
    let (mut bytes, mut values) = (Vec::new(), Vec::new());
    op.encode(|part| bytes.extend(part));
    let mut rest = &bytes[..];
    for ty in op.code().parameter_types() {
        match ty.strip_suffix("[]") {
            Some(item) => {
                while !rest.is_empty() {
                    flatten(item, &mut rest, &mut values);
                }
            }
            None => flatten(ty, &mut rest, &mut values),
        }
    }
    values
}

/// Takes a value of the type that Rust spells `ty`, and appends each number in it.
fn flatten(ty: &str, bytes: &mut &[u8], values: &mut Vec<String>) {
    fn take<T: Element>(bytes: &mut &[u8]) -> T {
        bytes.split_off(..size_of::<T>()).and_then(|bytes| T::at(bytes, 0)).expect("the parameters are whole")
    }
    if let Some((item, len)) = ty.trim_matches(['[', ']']).split_once("; ") {
        return (0..len.parse().expect("a length")).for_each(|_| flatten(item, bytes, values));
    }
    if let Some(fields) = fields_of(ty) {
        return fields.iter().for_each(|field| flatten(field.ty, bytes, values));
    }
    values.push(match ty {
        "u8" => take::<u8>(bytes).to_string(),
        "i8" => take::<i8>(bytes).to_string(),
        "U32" => take::<u32>(bytes).to_string(),
        "I32" => take::<i32>(bytes).to_string(),
        "F32" => float(take::<f32>(bytes).into()),
        _ => take::<u16>(bytes).to_string(),
    });
}

fn fields_of(ty: &str) -> Option<&'static [Field]> {
    macro_rules! among {
        ($($name:ident)*) => { [$((op::$name::NAME, op::$name::FIELDS)),*] };
    }
    let structs = among!(
        Along Axes Span Margin Pad Cast Quantize Activation Binary Reduce ArgMax Window Conv Dense Pool Softmax
        Rescale Clamp QConv QDense QAdd QMul QSum
    );
    structs.into_iter().find_map(|(name, fields)| (name == ty).then_some(fields))
}

fn contract(Contract { layout, color, resize, fill, normalization }: Contract<'_>) -> String {
    let channels = list(normalization.iter().flat_map(|channel| [channel.mean, channel.scale]).map(float));
    format!("{} {} {} {fill}\t{channels}", layout.code(), color.code(), resize.code())
}

fn expected(expected: Expected<'_>) -> String {
    let (checksum, tolerance, samples) = match expected {
        Expected::Checksum(checksum) => (checksum, 0.0, &[][..]),
        Expected::Samples { values, tolerance } => (0, tolerance, values),
    };
    format!("{checksum} {}\t{}", float(tolerance.into()), list(samples.iter().copied().map(float)))
}

fn float(value: F32) -> String {
    format!("{:#010x}", value.get().to_bits())
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}
