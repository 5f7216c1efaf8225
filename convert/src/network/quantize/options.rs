//! What the user can choose about quantisation.

use std::fmt;
use std::path::PathBuf;

use crate::Progress;

/// How to quantise a float model.
#[derive(Clone, Debug, Default)]
pub struct QuantizeOptions {
    /// What the weights become.
    pub precision: Precision,
    /// Typical inputs, as [`Samples::for_graph`](crate::Samples::for_graph) takes them. `f16` does without.
    pub samples: Vec<PathBuf>,
    /// Layers to leave as they are, by the names that the report gives them.
    pub keep_float: Vec<String>,
    /// Methods to switch off. All are on by default.
    pub without: Vec<Method>,
    /// Gives the model even if one of its outputs has collapsed.
    pub allow_collapse: bool,
    /// Is told of each pass over the samples.
    pub progress: Progress,
}

impl QuantizeOptions {
    pub(super) fn uses(&self, method: Method) -> bool {
        !self.without.contains(&method)
    }
}

/// What a model's weights become.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// 8-bit weights with a scale for each output channel, and 8-bit activations.
    #[default]
    Int8,
    /// Like `Int8`, with 4-bit weights in all but the most sensitive layers.
    Int4,
    /// Half-precision weights. Activations stay `f32`.
    F16,
}

impl Precision {
    /// Every precision.
    pub const ALL: &'static [Self] = &[Self::Int8, Self::Int4, Self::F16];

    /// What `--quantize` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int8 => "int8",
            Self::Int4 => "int4",
            Self::F16 => "f16",
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One of the ways in which integer quantisation goes past minima, maxima and rounding to the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Amplifies a layer's quiet channels, and undoes that in the next layer's weights.
    Equalization,
    /// Chooses the ranges with the least error, which may clip rare values.
    Ranges,
    /// Rounds each weight so that it makes up for the errors of those before it.
    Compensation,
    /// Takes the mean error of the rounded weights off the bias.
    BiasCorrection,
}

impl Method {
    /// Every method.
    pub const ALL: &'static [Self] = &[Self::Equalization, Self::Ranges, Self::Compensation, Self::BiasCorrection];

    /// What `--without` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Equalization => "equalization",
            Self::Ranges => "ranges",
            Self::Compensation => "compensation",
            Self::BiasCorrection => "bias-correction",
        }
    }
}
