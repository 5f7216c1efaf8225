//! Which TFLite operators are supported, and what imports each.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, Comparison, PadMode, ReduceFn, UnaryFn};

use super::node::Node;
use super::{elementwise as e, filters as f, movement as m, ordering, reductions as r, resize, signal};
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

pub(super) struct Operator {
    /// The tag of its options in the schema's union, and how many fields of them are understood.
    pub(super) options: (u8, usize),
    pub(super) import: fn(&mut Node<'_, '_>) -> Result<Vec<Id>>,
}

macro_rules! operators {
    ($($name:literal $(($tag:literal, $fields:literal))? => $import:expr,)*) => {
        #[cfg(test)]
        pub(crate) const NAMES: &[&str] = &[$($name),*];

        pub(super) fn find(name: &str) -> Option<Operator> {
            match name {
                $($name => Some(Operator {
                    options: [$(($tag, $fields),)? (0, 0)][0],
                    import: |node| node.outputs_of($import),
                }),)*
                _ => None,
            }
        }
    };
}

operators! {
    "ABS" => e::abs,
    "ADD" (11, 2) => |n| e::arithmetic(n, BinaryFn::ADD),
    "ADD_N" => e::add_n,
    "ARG_MAX" (40, 1) => |n| r::arg_max(n, false),
    "ARG_MIN" (57, 1) => |n| r::arg_max(n, true),
    "AVERAGE_POOL_2D" (5, 6) => |n| f::pool(n, false),
    "BATCH_MATMUL" (101, 3) => f::batch_matmul,
    "BATCH_TO_SPACE_ND" => m::batch_to_space,
    "BROADCAST_TO" => m::broadcast_to,
    "CAST" (37, 2) => e::cast,
    "CEIL" => |n| e::unary(n, UnaryFn::CEIL),
    "COMPLEX_ABS" => signal::magnitude,
    "CONCATENATION" (10, 2) => m::concatenation,
    "CONV_2D" (1, 7) => f::conv,
    "COS" => |n| e::unary(n, UnaryFn::COS),
    "CUMSUM" (102, 2) => ordering::cum_sum,
    "DENSIFY" => |n| n.input(0),
    "DEPTHWISE_CONV_2D" (2, 7) => f::depthwise_conv,
    "DEPTH_TO_SPACE" (94, 1) => m::depth_to_space,
    "DEQUANTIZE" => |n| n.real(0),
    "DIV" (29, 1) => |n| e::arithmetic(n, BinaryFn::DIV),
    "ELU" => e::elu,
    "EMBEDDING_LOOKUP" => m::embedding_lookup,
    "EQUAL" => |n| e::compare(n, Comparison::EQUAL, false),
    "EXP" => |n| e::unary(n, UnaryFn::EXP),
    "EXPAND_DIMS" => m::expand_dims,
    "FILL" => m::fill,
    "FLOOR" => |n| e::unary(n, UnaryFn::FLOOR),
    "FLOOR_DIV" => e::floor_div,
    "FLOOR_MOD" => |n| e::plain_binary(n, BinaryFn::MOD),
    "FULLY_CONNECTED" (8, 5) => f::fully_connected,
    "GATHER" (23, 2) => m::gather,
    "GATHER_ND" => |n| n.first().and_then(|[x, indices]| n.gather_nd(x, indices)),
    "GELU" (116, 1) => e::gelu,
    "GREATER" => |n| e::compare(n, Comparison::LESS, true),
    "GREATER_EQUAL" => |n| e::compare(n, Comparison::LESS_OR_EQUAL, true),
    "HARD_SWISH" => e::hard_swish,
    "L2_NORMALIZATION" (12, 1) => r::l2_normalization,
    "LEAKY_RELU" (75, 1) => e::leaky_relu,
    "LESS" => |n| e::compare(n, Comparison::LESS, false),
    "LESS_EQUAL" => |n| e::compare(n, Comparison::LESS_OR_EQUAL, false),
    "LOCAL_RESPONSE_NORMALIZATION" (13, 4) => r::local_response,
    "LOG" => |n| e::unary(n, UnaryFn::LOG),
    "LOGICAL_AND" => |n| e::extreme(n, BinaryFn::MIN),
    "LOGICAL_NOT" => |n| n.input(0).and_then(|x| n.not(x)),
    "LOGICAL_OR" => |n| e::extreme(n, BinaryFn::MAX),
    "LOGISTIC" => e::logistic,
    "LOG_SOFTMAX" => r::log_softmax,
    "MAXIMUM" => |n| e::extreme(n, BinaryFn::MAX),
    "MAX_POOL_2D" (5, 6) => |n| f::pool(n, true),
    "MEAN" (27, 1) => |n| r::reduce(n, ReduceFn::MEAN),
    "MINIMUM" => |n| e::extreme(n, BinaryFn::MIN),
    "MIRROR_PAD" (77, 1) => m::mirror_pad,
    "MUL" (21, 1) => |n| e::arithmetic(n, BinaryFn::MUL),
    "NEG" => e::negate,
    "NOT_EQUAL" => |n| e::compare(n, Comparison::NOT_EQUAL, false),
    "ONE_HOT" (61, 1) => ordering::one_hot,
    "PACK" (59, 2) => m::pack,
    "PAD" => |n| m::pad(n, PadMode::CONSTANT),
    "PADV2" => |n| m::pad(n, PadMode::CONSTANT),
    "POW" => e::pow,
    "PRELU" => e::prelu,
    "QUANTIZE" => e::quantize,
    "RANGE" => |n| n.first().and_then(|bounds| n.range(bounds, ElementType::F32)),
    "REDUCE_ALL" (27, 1) => |n| r::reduce(n, ReduceFn::MIN),
    "REDUCE_ANY" (27, 1) => |n| r::reduce(n, ReduceFn::MAX),
    "REDUCE_MAX" (27, 1) => |n| r::reduce(n, ReduceFn::MAX),
    "REDUCE_MIN" (27, 1) => |n| r::reduce(n, ReduceFn::MIN),
    "REDUCE_PROD" (27, 1) => |n| r::reduce(n, ReduceFn::PRODUCT),
    "RELU" => |n| e::relu(n, 0.0, f32::INFINITY),
    "RELU6" => |n| e::relu(n, 0.0, 6.0),
    "RELU_0_TO_1" => |n| e::relu(n, 0.0, 1.0),
    "RELU_N1_TO_1" => |n| e::relu(n, -1.0, 1.0),
    "RESHAPE" (17, 1) => m::reshape,
    "RESIZE_BILINEAR" (15, 4) => resize::bilinear,
    "RESIZE_NEAREST_NEIGHBOR" (74, 2) => resize::nearest,
    "REVERSE_V2" => m::reverse,
    "RFFT2D" => signal::spectrum,
    "ROUND" => |n| e::unary(n, UnaryFn::ROUND),
    "RSQRT" => e::rsqrt,
    "SELECT" => e::select,
    "SELECT_V2" => |n| n.first().and_then(|[condition, a, b]| n.select(condition, a, b)),
    "SHAPE" (55, 1) => m::shape,
    "SIGN" => |n| e::unary(n, UnaryFn::SIGN),
    "SIN" => |n| e::unary(n, UnaryFn::SIN),
    "SLICE" => m::slice,
    "SOFTMAX" (9, 1) => r::softmax,
    "SPACE_TO_BATCH_ND" => m::space_to_batch,
    "SPACE_TO_DEPTH" (19, 1) => m::space_to_depth,
    "SPLIT" (35, 1) => m::split,
    "SPLIT_V" (79, 1) => m::split_v,
    "SQRT" => e::sqrt,
    "SQUARE" => e::square,
    "SQUARED_DIFFERENCE" => e::squared_difference,
    "SQUEEZE" (30, 1) => m::squeeze,
    "STRIDED_SLICE" (32, 6) => m::strided_slice,
    "SUB" (28, 2) => |n| e::arithmetic(n, BinaryFn::SUB),
    "SUM" (27, 1) => |n| r::reduce(n, ReduceFn::SUM),
    "TANH" => e::tanh,
    "TILE" => m::tile,
    "TOPK_V2" => ordering::top_k,
    "TRANSPOSE" => m::transpose,
    "TRANSPOSE_CONV" (49, 5) => f::transpose_conv,
    "UNPACK" (64, 2) => m::unpack,
    "ZEROS_LIKE" => m::zeros_like,
    "custom operator Convolution2DTransposeBias" => f::transpose_conv_with_bias,
}
