//! Spells a plan out as a QDQ model does: a Quantize and a Dequantize around each step that is to be integer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use cbm_writer::format::Quantization;
use cbm_writer::format::op::{BinaryFn, Op, Rounding};

use super::equalize::Gains;
use super::grids::{Grids, PROBABILITIES};
use super::layer::Layer;
use super::ranges::Range;
use super::rounding::Rounded;
use super::steps::Steps;
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// Ends the name of a tensor with amplified channels, so that it is not mistaken for its float twin.
const AMPLIFIED: &str = ".equalized";

pub(super) fn with_pairs(
    steps: &Steps<'_>,
    is_integer: &[bool],
    gains: &Gains,
    grids: &Grids,
    rounded: &BTreeMap<Id, Rounded>,
    int8_edges: bool,
) -> Result<Graph> {
    let old = steps.graph;
    let mut new = Pairs { graph: old.without_values(), grids, values: HashMap::new(), on_grid: HashMap::new() };
    for (id, value) in old.values() {
        let name = if gains.of(id).is_some() && !value.name.is_empty() {
            format!("{}{AMPLIFIED}", value.name).into()
        } else {
            Arc::clone(&value.name)
        };
        let Some((op, inputs)) = old.producer(id) else {
            let adopted = new.graph.adopt(old, id)?;
            new.values.insert(id, adopted);
            if int8_edges && steps.is_stored(id) {
                new.round(id)?;
            }
            continue;
        };
        if !steps.is_used(id) {
            continue;
        }
        let is_integer = is_integer[steps.result_of(id).0];
        let operand = |&input: &Id| match is_integer {
            true if steps.is_stored(input) => new.on_grid(input),
            true if matches!(op, Op::Binary(_)) && old.len(input) > 1 => new.constant_on_grid(input),
            _ => Ok(new.values[&input]),
        };
        let mut operands = inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
        if let Some(layer) = Layer::at(old, id) {
            let (weights, bias) = rounded
                .get(&id)
                .map_or_else(|| layer.amplified(old, gains), |rounded| (rounded.weights.clone(), rounded.bias.clone()));
            operands[1] = new.graph.collect(old.shape(layer.weights), weights)?;
            operands[2] = new.graph.vector(&bias)?;
            rounded.get(&id).into_iter().for_each(|rounded| new.graph.set_scales(operands[1], &rounded.scales));
        }
        if let Op::Binary(_) = op {
            for (operand, &input) in operands.iter_mut().zip(inputs) {
                *operand = new.times(*operand, gains.between(input, id))?;
            }
        }
        let mut result = new.graph.quantized_node(op, &operands, value.ty.quantization)?;
        if let Op::Unary(_) = op {
            result = new.times(result, gains.between(inputs[0], id))?;
        }
        new.graph.suggest_name(result, Arc::clone(&name));
        if is_integer && matches!(op, Op::Softmax(_)) {
            result = new.pair(result, PROBABILITIES)?;
        }
        new.values.insert(id, result);
        if is_integer && steps.is_stored(id) {
            new.round(id)?;
        }
    }
    for (id, name) in &old.outputs {
        let output = if int8_edges && steps.is_stored(*id) { new.on_grid(*id)? } else { new.values[id] };
        new.graph.outputs.push((output, Arc::clone(name)));
    }
    Ok(new.graph)
}

struct Pairs<'p> {
    graph: Graph,
    grids: &'p Grids,
    /// What each old value has become.
    values: HashMap<Id, Id>,
    /// The same after a pair, for those that an integer step reads.
    on_grid: HashMap<Id, Id>,
}

impl Pairs<'_> {
    /// From now on, float steps too get the rounded value.
    fn round(&mut self, old: Id) -> Result<()> {
        let rounded = self.on_grid(old)?;
        self.values.insert(old, rounded);
        Ok(())
    }

    fn times(&mut self, x: Id, factor: f32) -> Result<Id> {
        if factor == 1.0 { Ok(x) } else { self.graph.binary_scalar(BinaryFn::MUL, x, factor.into()) }
    }

    fn on_grid(&mut self, old: Id) -> Result<Id> {
        if !self.on_grid.contains_key(&old) {
            let rounded = self.pair(self.values[&old], self.grids.mapping(old))?;
            self.on_grid.insert(old, rounded);
        }
        Ok(self.on_grid[&old])
    }

    fn constant_on_grid(&mut self, old: Id) -> Result<Id> {
        let constant = self.values[&old];
        let Some(range) = self.graph.elements(constant).map(Range::of) else { return Ok(constant) };
        let rounded = self.pair(constant, range.mapping())?;
        self.graph.set_scales(rounded, &[range.mapping().scale.get()]);
        Ok(rounded)
    }

    fn pair(&mut self, real: Id, mapping: Quantization) -> Result<Id> {
        let integers = self.graph.quantize(real, mapping, Rounding::TO_EVEN)?;
        // A table takes the name of the Quantize that it ends in.
        if self.graph.producer(real).is_some_and(|(op, _)| op.is_elementwise()) {
            let name = Arc::clone(self.graph.name(real));
            self.graph.suggest_name(integers, name);
        }
        self.graph.dequantize(integers)
    }
}
