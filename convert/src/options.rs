//! What the user can choose.

use std::str::FromStr;

use crate::{ImageOptions, Labels, QuantizeOptions, Target};

/// How to convert. The default keeps the source's inputs and outputs, and runs anywhere.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The processor to pack the weights for, and perhaps a chip that the model must fit.
    pub target: Target,
    /// Sizes for inputs that the source leaves open.
    pub input_shapes: Vec<InputShape>,
    /// Drops the conversions at the edges of a quantised model, so that its inputs and outputs are `i8`.
    pub int8_edges: bool,
    /// The most bytes that the arena may take.
    pub ram: Option<u64>,
    /// Quantises a float model.
    pub quantize: Option<QuantizeOptions>,
    /// Class names, in place of any that the source has.
    pub labels: Option<Labels>,
    /// How an image becomes an input. What is left out is taken from the source's metadata.
    pub image: ImageOptions,
    /// How much a source may ask of the converter.
    pub limits: Limits,
    /// Converts a model whose [`Cost`](crate::Cost) is out of proportion to its size, and lifts [`Limits::operations`].
    pub allow_costly: bool,
}

/// The shape of one input, as in `1x3x224x224` or `images=1x3x224x224`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShape {
    /// The input's name, which a model with one input does not need.
    pub name: Option<String>,
    /// The size of each axis, in the source's order.
    pub dims: Vec<u32>,
}

impl FromStr for InputShape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, dims) = text.rsplit_once('=').map_or((None, text), |(name, dims)| (Some(name.to_owned()), dims));
        let dims = dims.trim().trim_matches(['[', ']', '(', ')']).split(['x', 'X', '×', ',']);
        let dims: Option<_> = dims.map(|dim| dim.trim().parse().ok().filter(|&dim| dim > 0)).collect();
        Ok(Self { name, dims: dims.ok_or("give positive sizes, as in 1x3x224x224 or images=1x3x224x224")? })
    }
}

/// Bounds on the time and memory that a small file can make the converter spend.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most tensors in the graph, constants included.
    pub tensors: usize,
    /// The most bytes that computed constants may take, on top of 32 times the size of the source.
    pub folded_bytes: u64,
    /// The most bytes of activations that may be live at once.
    pub live_bytes: u64,
    /// The most multiply-accumulates and element operations, both of one run and of all constant folding.
    pub operations: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { tensors: 1 << 21, folded_bytes: 1 << 29, live_bytes: 1 << 31, operations: 1 << 38 }
    }
}
