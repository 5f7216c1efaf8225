//! The operators. Each reads some tensors and writes exactly one.
//!
//! Those whose names start with `Q` work on quantised `i8` tensors, in integer arithmetic that the spec fixes to
//! the bit. Images are `[batch, height, width, channels]`.

mod function;
mod params;
mod rules;

pub use function::{BinaryFn, Comparison, PadMode, ReduceFn, Rounding, UnaryFn};
pub use params::*;
pub use rules::Operand;
use zerocopy::{FromBytes, IntoBytes};

use crate::wire::U32;
use crate::{ErrorKind, TensorType};

/// Derives [`OpCode`], [`Op`] and their encoding from one list.
///
/// An operator's parameters are a struct, an array that fills the rest of the node's row, both, or neither.
macro_rules! operators {
    ($(
        #[doc = $doc:literal]
        $code:literal $constant:ident $text:literal
        $name:ident $(($($head:ident: $head_ty:ident)? $(, ..$tail:ident: $tail_ty:ident)?))?
        inputs $least:literal $(..= $most:literal)?;
    )*) => {
        codes! {
            /// Names an operator.
            pub struct OpCode { $(#[doc = $doc] $constant = $code $text,)* }
        }

        /// An operator with its parameters.
        #[derive(Clone, Copy, Debug, PartialEq)]
        // With the code as the tag and every head at one offset, decoding and `code` take little flash.
        #[repr(C, u32)]
        pub enum Op<'a> {
            $(#[doc = $doc] $name $(($($head_ty,)? $(&'a [$tail_ty])?))? = $code,)*
        }

        impl OpCode {
            /// The fewest and the most inputs that the operator takes.
            pub const fn arity(self) -> Option<(u16, u16)> {
                match self.code() {
                    $($code => Some(($least, { let _most = $least; $(let _most = $most;)? _most })),)*
                    _ => None,
                }
            }

            /// The types of the operator's parameters, as the spec lists them.
            pub const fn parameter_types(self) -> &'static [&'static str] {
                match self.code() {
                    $($code => &[$($(stringify!($head_ty),)? $(concat!(stringify!($tail_ty), "[]"))?)?],)*
                    _ => &[],
                }
            }
        }

        impl<'a> Op<'a> {
            /// Decodes the parameters of a node. It checks only their length.
            #[inline(never)]
            pub fn decode(code: OpCode, mut bytes: &'a [u8]) -> Result<Self, ErrorKind> {
                let op = match code.code() {
                    $($code => Self::$name $((
                        $(take_head::<$head_ty>(&mut bytes)?,)?
                        $(take_tail::<$tail_ty>(&mut bytes)?)?
                    ))?,)*
                    _ => return Err(ErrorKind::UnknownOperator),
                };
                if bytes.is_empty() { Ok(op) } else { Err(ErrorKind::BadRow) }
            }

            /// Hands the encoded parameters to `write`, in order.
            pub fn encode(&self, mut write: impl FnMut(&[u8])) {
                match self {
                    $(Self::$name $(($($head,)? $($tail)?))? => {
                        $($(write($head.as_bytes());)? $(write($tail.as_bytes());)?)?
                    })*
                }
            }

            /// The operator's code.
            pub const fn code(&self) -> OpCode {
                match self {
                    $(Self::$name { .. } => OpCode::$constant,)*
                }
            }
        }
    };
}

operators! {
    /// The same elements in the same order, with this shape.
    0x0001 RESHAPE "Reshape" Reshape(, ..dims: U32) inputs 1;
    /// Output axis `i` is input axis `order[i]`.
    0x0002 TRANSPOSE "Transpose" Transpose(, ..order: u8) inputs 1;
    /// Evenly spaced indices on every axis. A step of zero repeats an element.
    0x0003 SLICE "Slice" Slice(, ..spans: Span) inputs 1;
    /// The inputs side by side.
    0x0004 CONCAT "Concat" Concat(along: Along) inputs 1..=65535;
    /// The input with margins on every axis.
    0x0005 PAD "Pad" Pad(pad: Pad, ..margins: Margin) inputs 1;
    /// Inputs `x, indices`: the listed entries of one axis.
    0x0006 GATHER "Gather" Gather(along: Along) inputs 2;

    /// Each element as another type.
    0x0010 CAST "Cast" Cast(cast: Cast) inputs 1;
    /// `f32` to quantised 8-bit integers.
    0x0011 QUANTIZE "Quantize" Quantize(quantize: Quantize) inputs 1;
    /// Quantised 8-bit integers to `f32`.
    0x0012 DEQUANTIZE "Dequantize" Dequantize inputs 1;
    /// Inputs `x, table`: any function of one byte.
    0x0013 LOOKUP "Lookup" Lookup inputs 2;
    /// A function of each `f32` element.
    0x0014 UNARY "Unary" Unary(activation: Activation) inputs 1;
    /// A function of two broadcast tensors.
    0x0015 BINARY "Binary" Binary(binary: Binary) inputs 2;
    /// A comparison of two broadcast tensors.
    0x0016 COMPARE "Compare" Compare(comparison: Comparison) inputs 2;
    /// Inputs `condition, if_true, if_false`, broadcast.
    0x0017 SELECT "Select" Select inputs 3;
    /// One value for a run of axes, which stay with size 1.
    0x0018 REDUCE "Reduce" Reduce(reduce: Reduce) inputs 1;
    /// The index of the largest or smallest element along an axis, which stays with size 1.
    0x0019 ARG_MAX "ArgMax" ArgMax(search: ArgMax) inputs 1;

    /// Inputs `x, weights, bias`: a grouped, dilated, padded convolution.
    0x0020 CONV "Conv" Conv(conv: Conv) inputs 3;
    /// Inputs `x, weights, bias`: a fully-connected layer over the last axis.
    0x0021 DENSE "Dense" Dense(dense: Dense) inputs 3;
    /// A matrix product, broadcast over the leading axes.
    0x0022 MAT_MUL "MatMul" MatMul inputs 2;
    /// The largest element in each window.
    0x0023 MAX_POOL "MaxPool" MaxPool(pool: Pool) inputs 1;
    /// The mean of each window, padding left out.
    0x0024 AVERAGE_POOL "AveragePool" AveragePool(pool: Pool) inputs 1;
    /// Softmax along an axis, or its logarithm.
    0x0025 SOFTMAX "Softmax" Softmax(softmax: Softmax) inputs 1;
    /// Inputs `x, indices, weights`: resamples one axis.
    0x0026 INTERPOLATE "Interpolate" Interpolate(along: Along) inputs 3;

    /// Inputs `x, weights, bias, multipliers`: a quantised convolution.
    0x0040 Q_CONV "QConv" QConv(conv: QConv, ..shifts: i8) inputs 4;
    /// Inputs `x, weights, bias, multipliers`: a quantised fully-connected layer.
    0x0041 Q_DENSE "QDense" QDense(dense: QDense, ..shifts: i8) inputs 4;
    /// The largest element in each window.
    0x0042 Q_MAX_POOL "QMaxPool" QMaxPool(pool: Pool) inputs 1;
    /// The rounded mean of each window, padding left out.
    0x0043 Q_AVERAGE_POOL "QAveragePool" QAveragePool(pool: Pool) inputs 1;
    /// Softmax along the last axis.
    0x0044 Q_SOFTMAX "QSoftmax" QSoftmax(input: Rescale) inputs 1;
    /// The sum or difference of two broadcast tensors.
    0x0045 Q_ADD "QAdd" QAdd(add: QAdd) inputs 2;
    /// The product of two broadcast tensors.
    0x0046 Q_MUL "QMul" QMul(mul: QMul) inputs 2;
    /// The rescaled sum, and so also the mean, over a run of axes.
    0x0047 Q_SUM "QSum" QSum(sum: QSum) inputs 1;
    /// Inputs `x, rows, columns`: bilinear resizing.
    0x0048 Q_BILINEAR "QBilinear" QBilinear inputs 3;
}

fn take_head<T: FromBytes>(bytes: &mut &[u8]) -> Result<T, ErrorKind> {
    let (head, rest) = T::read_from_prefix(bytes).map_err(|_| ErrorKind::BadRow)?;
    *bytes = rest;
    Ok(head)
}

fn take_tail<'a, T: FromBytes + zerocopy::Immutable>(bytes: &mut &'a [u8]) -> Result<&'a [T], ErrorKind> {
    <[T]>::ref_from_bytes(core::mem::take(bytes)).map_err(|_| ErrorKind::BadRow)
}

impl<'a> Op<'a> {
    /// Whether each output element depends only on the input elements at its own, broadcast, position.
    pub const fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Cast(_)
                | Quantize(_)
                | Dequantize
                | Lookup
                | Unary(_)
                | Binary(_)
                | Compare(_)
                | Select
                | QAdd(_)
                | QMul(_)
        )
    }

    /// How the operator slides over an image, if it does.
    pub const fn window(&self) -> Option<&Window> {
        use Op::*;
        match self {
            Conv(self::Conv { window, .. }) | QConv(self::QConv { window, .. }, _) => Some(window),
            MaxPool(pool) | AveragePool(pool) | QMaxPool(pool) | QAveragePool(pool) => Some(&pool.window),
            _ => None,
        }
    }

    /// For a `QConv` or a `QDense`: the parameters that both have, and the shifts.
    #[inline]
    pub const fn quantized_filter(&self) -> Option<(QDense, &'a [i8])> {
        match *self {
            Op::QConv(QConv { weight_zero_point, adds_pairs, clamp, .. }, shifts) => {
                Some((QDense { weight_zero_point, adds_pairs, clamp }, shifts))
            }
            Op::QDense(dense, shifts) => Some((dense, shifts)),
            _ => None,
        }
    }

    /// The same operator with `adds_pairs` set, if it has that parameter.
    pub const fn adding_pairs(mut self) -> Self {
        if let Op::QConv(QConv { adds_pairs, .. }, _) | Op::QDense(QDense { adds_pairs, .. }, _) = &mut self {
            *adds_pairs = 1;
        }
        self
    }

    /// The multiply-accumulates of a node with this second input and this output.
    pub fn macs(&self, second_input: &TensorType, output: &TensorType) -> u64 {
        let per_output = match (self, &*second_input.shape) {
            (Op::Conv(_) | Op::QConv(..) | Op::Dense(_) | Op::QDense(..), [_, depth @ ..]) => {
                crate::shape::product(depth.iter().copied())
            }
            (Op::MatMul, &[.., depth, _]) => depth.into(),
            _ => 0,
        };
        output.shape.elements().saturating_mul(per_output)
    }
}
