//! Collects graphs of one node each, so that a failure names its operator and rounding cannot build up.

use cbm_format::op::{Op, Operand};
use cbm_format::{Element, ElementType, Packing, Quantization, Shape, TensorType};
use cbm_tests::recipe::{ActivationRecipe, ConstantRecipe, GraphRecipe, NodeRecipe, Notes, Planning, Recipe, Source};
use cbm_tests::{RawFile, plans};
use cbm_writer::Scratch;

/// An input of a node.
#[derive(Clone)]
pub(crate) enum Argument {
    Input(TensorType),
    Constant(TensorType, Packing, Vec<u8>),
}

impl Argument {
    pub(crate) fn ty(&self) -> TensorType {
        let (Self::Input(ty) | Self::Constant(ty, ..)) = *self;
        ty
    }
}

pub(crate) fn input(element: ElementType, shape: impl Into<Shape>) -> Argument {
    Argument::Input(TensorType::new(element, shape))
}

pub(crate) fn quantized(shape: impl Into<Shape>, zero_point: i32) -> Argument {
    Argument::Input(TensorType::new(ElementType::I8, shape).quantized(0.05, zero_point))
}

pub(crate) fn constant<T: Element>(shape: impl Into<Shape>, elements: impl IntoIterator<Item = T>) -> Argument {
    let bytes = elements.into_iter().flat_map(|element| element.to_le().as_ref().to_vec()).collect();
    Argument::Constant(TensorType::new(T::TYPE, shape), Packing::PLAIN, bytes)
}

/// The type of a node's output. An operator that chooses a quantisation is given the same one every time.
pub(crate) fn output_type(op: Op<'_>, arguments: &[Argument]) -> TensorType {
    let operands = arguments.iter().map(|argument| match *argument {
        Argument::Input(ty) => Operand::activation(ty),
        Argument::Constant(ty, packing, _) => Operand { ty, packing: Some(packing) },
    });
    let ty = op.output_type(operands.clone(), None);
    let ty = ty.or_else(|_| op.output_type(operands, Some(Quantization::new(0.2, 5))));
    ty.unwrap_or_else(|kind| panic!("{op:?}: {kind}"))
}

#[derive(Default)]
pub(crate) struct Cases(Recipe);

impl Cases {
    /// Adds a graph that is named after the operator and `variant`.
    pub(crate) fn add(&mut self, variant: impl ToString, op: Op<'_>, arguments: &[Argument]) {
        self.add_with_scratch(variant, op, arguments, 0);
    }

    pub(crate) fn add_with_scratch(&mut self, variant: impl ToString, op: Op<'_>, arguments: &[Argument], len: u32) {
        let activation = |ty, node| ActivationRecipe { ty, node, notes: Notes::default() };
        let (constants, mut activations) = (&mut self.0.constants, Vec::new());
        let source = |argument| match argument {
            Argument::Input(ty) => {
                activations.push(activation(ty, None));
                Source::Activation(activations.len() - 1)
            }
            Argument::Constant(ty, packing, bytes) => {
                constants.push(ConstantRecipe { name: String::new(), ty, per_channel: None, packing, bytes });
                Source::Constant(constants.len() - 1)
            }
        };
        let inputs = arguments.iter().cloned().map(source).collect();
        let node = NodeRecipe { op: op.into(), inputs, scratch: Scratch::from(len) };
        activations.push(activation(output_type(op, arguments), Some(node)));
        let name = format!("{} {}", op.code(), variant.to_string()).trim_end().into();
        self.0.graphs.push(GraphRecipe { name, outputs: vec![activations.len() - 1], activations });
    }

    /// The file, in which each output overlaps its input as closely as the rules allow.
    pub(crate) fn file(self) -> RawFile {
        Recipe { alignment: 16, ..self.0 }.file(Planning::Function(plans::overlapping))
    }
}
