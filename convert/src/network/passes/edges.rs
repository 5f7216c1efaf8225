//! Makes a quantised model's inputs and outputs `i8`.
//!
//! It adds the opposite of each conversion at the edges. The other passes then find that the two cancel.

use std::collections::HashMap;
use std::sync::Arc;

use cbm_writer::format::op::{Op, Rounding};
use cbm_writer::format::{ElementType, Quantization, TensorType};

use crate::network::ir::{Graph, Id, moves_elements};
use crate::network::problem::Result;
use crate::network::quant::flipped;

pub(crate) fn make_int8(old: &Graph) -> Result<Graph> {
    let (mut new, mut new_ids, wanted) = (old.without_values(), HashMap::new(), wanted_quantization(old));
    for (id, value) in old.values() {
        let new_id = match old.producer(id) {
            Some((op, inputs)) => {
                let inputs: Vec<Id> = inputs.iter().map(|input| new_ids[input]).collect();
                new.quantized_node(op, &inputs, value.ty.quantization)?
            }
            None if old.is_constant(id) => new.adopt(old, id)?,
            None => input(&mut new, &value.name, value.ty, wanted.get(&id).copied().flatten())?,
        };
        new.suggest_name(new_id, Arc::clone(&value.name));
        new_ids.insert(id, new_id);
    }
    for (id, name) in &old.outputs {
        let output = match old.element(*id) {
            ElementType::F32 => {
                let to = last_quantization(old, *id).ok_or_else(|| not_quantized("output", name))?;
                new.quantize(new_ids[id], to, Rounding::AWAY_FROM_ZERO)?
            }
            _ => new.with_signedness(new_ids[id], ElementType::I8)?,
        };
        new.outputs.push((output, Arc::clone(name)));
    }
    Ok(new)
}

/// An `i8` input, converted to the type that the graph expects.
fn input(graph: &mut Graph, name: &str, ty: TensorType, wanted: Option<Quantization>) -> Result<Id> {
    let quantization = match (ty.element, ty.quantization) {
        (ElementType::F32, _) => wanted.ok_or_else(|| not_quantized("input", name))?,
        (ElementType::U8, Some(own)) => flipped(own, ElementType::I8),
        (ElementType::U8, None) => return Err(not_quantized("input", name).into()),
        _ => return graph.input(name, ty),
    };
    let input = graph.input(name, TensorType { element: ElementType::I8, quantization: Some(quantization), ..ty })?;
    if ty.element == ElementType::F32 { graph.dequantize(input) } else { graph.with_signedness(input, ty.element) }
}

/// For each value that is used, the one mapping by which all its users quantise it, if there is one.
fn wanted_quantization(graph: &Graph) -> HashMap<Id, Option<Quantization>> {
    let mut wanted: HashMap<_, _> = graph.outputs.iter().map(|(output, _)| (*output, None)).collect();
    for (id, value) in graph.values().rev() {
        let (Some((op, inputs)), Some(&by_users)) = (graph.producer(id), wanted.get(&id)) else { continue };
        let own = match op {
            Op::Quantize(_) => value.ty.quantization,
            _ => by_users.filter(|_| moves_elements(&op)),
        };
        for &input in inputs {
            wanted.entry(input).and_modify(|other| *other = other.filter(|&other| Some(other) == own)).or_insert(own);
        }
    }
    wanted
}

fn last_quantization(graph: &Graph, mut id: Id) -> Option<Quantization> {
    loop {
        match graph.producer(id)? {
            (Op::Dequantize, inputs) => return graph.quantization(inputs[0]).ok(),
            (op, inputs) if moves_elements(&op) => id = inputs[0],
            _ => return None,
        }
    }
}

fn not_quantized(edge: &str, name: &str) -> String {
    format!("--io int8 needs a model that is quantised from end to end, and {edge} `{name}` is not; leave the flag out")
}
