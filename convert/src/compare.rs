//! Measures how far two models' results are apart, output by output and layer by layer.

use std::collections::{HashMap, HashSet};

use cbm_runtime::format::op::Op;
use cbm_runtime::reader::{Graph, Node};
use cbm_runtime::{Session, Value};
use serde::Serialize;

use crate::{Array, Error, Weights};

/// How far some real values are from their references.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Difference {
    /// The number of values.
    pub elements: u64,
    /// How many of them differ at all.
    pub differing: u64,
    /// The largest absolute difference. It is infinite where only one side is finite.
    pub max_error: f64,
    /// The L2 norm of the differences over that of the references.
    pub relative_error: f64,
}

impl Difference {
    /// Compares two tensors of one shape, as real values. A reference of the other's quantised type that has no
    /// quantisation of its own, as from a `.npy` file, holds stored values.
    pub fn between(found: &Array, reference: &Array) -> Result<Self, Error> {
        reference.check_shape(&found.ty)?;
        let mut reference = reference.clone();
        if !reference.ty.element.is_float() {
            reference.ty.quantization = reference.ty.quantization.or(found.ty.quantization);
        }
        let (mut difference, mut error_squares, mut reference_squares) = (Self::default(), 0.0, 0.0);
        for (found, wanted) in found.reals().zip(reference.reals()) {
            difference.elements += 1;
            if found != wanted && !(found.is_nan() && wanted.is_nan()) {
                let error = Some((found - wanted).abs()).filter(|error| !error.is_nan()).unwrap_or(f64::INFINITY);
                difference.differing += 1;
                difference.max_error = difference.max_error.max(error);
                error_squares += error * error;
            }
            if wanted.is_finite() {
                reference_squares += wanted * wanted;
            }
        }
        if difference.differing > 0 {
            difference.relative_error = (error_squares / reference_squares).sqrt();
        }
        Ok(difference)
    }

    /// Whether the relative error is above `tolerance`, or is too large to measure.
    pub fn exceeds(&self, tolerance: f64) -> bool {
        self.relative_error > tolerance || self.relative_error.is_nan()
    }
}

/// A layer that has a reference.
#[derive(Clone, Debug, Serialize)]
pub struct LayerDifference {
    /// Its place in the graph.
    pub index: usize,
    /// The name of its result.
    pub name: String,
    /// The name of its operator.
    pub operator: String,
    /// How far its result is from the reference.
    #[serde(flatten)]
    pub difference: Difference,
}

/// What layers are compared with, by name.
pub enum Reference<'r, 'a> {
    /// The layers of another model, whose inputs are set.
    Model(&'r mut Session<'a>),
    /// Arrays, as another runtime gave them.
    Arrays(&'r Weights),
}

/// Runs a session whose inputs are set, and compares each layer that has a reference of its name and shape.
///
/// A reference model runs only as far ahead as it must, so few results are held at once. It ends up finished too.
pub fn layers(session: &mut Session<'_>, reference: Reference<'_, '_>) -> Result<Vec<LayerDifference>, Error> {
    let (mut held, mut other): (HashMap<&str, Array>, _) = match reference {
        Reference::Model(other) => (HashMap::new(), Some(other)),
        Reference::Arrays(arrays) => {
            (arrays.tensors.iter().map(|(name, array)| (&**name, array.clone())).collect(), None)
        }
    };
    let wanted = layer_names(session.graph());
    let offered = other.as_ref().map(|other| layer_names(other.graph())).unwrap_or_default();
    let mut layers = Vec::new();
    for index in 0.. {
        let Some(node) = session.step()? else { break };
        let Some((name, value)) = named_result(session, &node) else { continue };
        while let Some(other) = other.as_mut().filter(|_| offered.contains(name) && !held.contains_key(name)) {
            let Some(node) = other.step()? else { break };
            let result = named_result(other, &node).filter(|(name, _)| wanted.contains(name));
            held.extend(result.map(|(name, value)| (name, copy_of(value))));
        }
        if let Some(difference) = held.remove(name).and_then(|reference| in_either_layout(&copy_of(value), &reference))
        {
            layers.push(LayerDifference {
                index,
                name: name.into(),
                operator: node.op().code().to_string(),
                difference,
            });
        }
    }
    if let Some(other) = other {
        while other.step()?.is_some() {}
    }
    Ok(layers)
}

/// A layer may be channels-last where the tensor that it is named after was channels-first, and the file does not
/// say. Where the shape allows both, the closer one is meant: no fault makes results agree once transposed.
fn in_either_layout(found: &Array, reference: &Array) -> Option<Difference> {
    let as_it_is = Difference::between(found, reference).ok();
    let (mut ty, rank) = (reference.ty, reference.ty.shape.rank() as u8);
    if rank < 3 || as_it_is.is_some_and(|difference| difference.differing == 0) {
        return as_it_is;
    }
    ty.shape[1..].rotate_left(1);
    let order: Vec<u8> = [0].into_iter().chain(2..rank).chain([1]).collect();
    let transposed = found.check_shape(&ty).and_then(|()| reference.apply(Op::Transpose(&order), ty));
    let channels_last = transposed.and_then(|reference| Difference::between(found, &reference)).ok();
    as_it_is.into_iter().chain(channels_last).min_by(|a, b| a.relative_error.total_cmp(&b.relative_error))
}

fn named_result<'s, 'a>(session: &'s Session<'a>, node: &Node<'_>) -> Option<(&'a str, Value<'s>)> {
    session.graph().model().tensor(node.output())?.name().zip(session.value(node.output()))
}

/// Copies of the outputs of a finished run.
pub fn outputs(session: &Session<'_>) -> Result<Vec<Array>, Error> {
    let outputs = session.graph().outputs().enumerate();
    outputs
        .map(|(index, output)| Ok(Array { ty: output.ty(), data: session.output_bytes(index)?.to_vec().into() }))
        .collect()
}

fn layer_names<'a>(graph: Graph<'a>) -> HashSet<&'a str> {
    graph.activations().skip(graph.input_count()).filter_map(|tensor| tensor.name()).collect()
}

fn copy_of(value: Value<'_>) -> Array {
    Array { ty: value.ty(), data: value.rows().collect::<Vec<_>>().concat().into() }
}
