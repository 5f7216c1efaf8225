//! Which ONNX operators and attributes are supported, and what imports each.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, Comparison, ReduceFn, UnaryFn};

use super::node::Node;
use super::proto::Attribute;
use super::reductions::Reduction;
use super::{branch, einsum, linear, ordering, products, signal};
use super::{
    elementwise as e, filters as f, movement as m, normalization as z, quantization as q, reductions as r, resize,
};
use crate::network::ir::{Id, Operands};
use crate::network::problem::Result;

pub(super) fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

#[derive(Clone, Copy)]
pub(super) struct Operator {
    /// Each is a name, or `name=value|value` where only some values are supported.
    attributes: &'static [&'static str],
    pub(super) import: fn(&mut Node<'_, '_>) -> Result<Vec<Id>>,
}

impl Operator {
    /// An attribute that is not listed refuses its node, so none is ever ignored.
    pub(super) fn check(&self, attribute: &Attribute) -> Result<()> {
        let listed = self.attributes.iter().flat_map(|list| list.split_whitespace());
        let mut listed = listed.map(|entry| entry.split_once('=').unwrap_or((entry, "")));
        let Some((name, values)) = listed.find(|(name, _)| *name == attribute.name) else {
            refuse!("attribute {} is not supported", attribute.name)
        };
        let is_word = values.starts_with(char::is_alphabetic);
        let value = if is_word { String::from_utf8_lossy(&attribute.s).into_owned() } else { attribute.i.to_string() };
        let is_supported = values.is_empty() || value.is_empty() || values.split('|').any(|allowed| allowed == value);
        require!(is_supported, "{name} = {value} is not supported, only {}", values.replace('|', ", "));
        Ok(())
    }
}

macro_rules! operators {
    ($($($name:literal)|+ $([$($attributes:expr),*])? => $import:expr,)*) => {
        #[cfg(test)]
        pub(crate) const NAMES: &[&str] = &[$($($name),+),*];

        pub(super) fn find(name: &str) -> Option<Operator> {
            match name {
                $($($name)|+ => Some(Operator {
                    attributes: &[$($($attributes),*)?],
                    import: |node| node.outputs_of($import),
                }),)*
                _ => None,
            }
        }
    };
}

const WINDOW: &str = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides";
const REDUCE: &str = "axes keepdims noop_with_empty_axes";
const RESIZE: &str = "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic
    coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn
    keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";
/// These matter only for 8-bit floats, which are refused by their type.
const FLOAT8: &str = "saturate round_mode";

operators! {
    "Abs" => |n| e::unary(n, UnaryFn::ABS),
    "Acos" => |n| e::unary(n, UnaryFn::ACOS),
    "Add" | "Sum" => |n| e::fold(n, BinaryFn::ADD),
    "And" | "Min" => |n| e::fold(n, BinaryFn::MIN),
    "ArgMax" ["axis keepdims select_last_index"] => |n| r::arg_max(n, false),
    "ArgMin" ["axis keepdims select_last_index"] => |n| r::arg_max(n, true),
    "Asin" => |n| e::unary(n, UnaryFn::ASIN),
    "Atan" => |n| e::unary(n, UnaryFn::ATAN),
    "AveragePool" [WINDOW, "ceil_mode count_include_pad"] => |n| f::pool(n, false),
    "BatchNormalization" ["epsilon momentum spatial training_mode=0"] => z::batch,
    "Cast" ["to", FLOAT8] => e::cast,
    "CastLike" [FLOAT8] => e::cast_like,
    "Ceil" => |n| e::unary(n, UnaryFn::CEIL),
    "Celu" ["alpha"] => e::celu,
    "Clip" ["min max"] => e::clip,
    "Concat" ["axis"] => m::concat,
    "Constant" ["value value_float value_floats value_int value_ints"] => m::constant,
    "ConstantOfShape" ["value"] => m::constant_of_shape,
    "Conv" [WINDOW, "group"] => f::conv,
    "ConvTranspose" [WINDOW, "group output_padding output_shape"] => f::conv_transpose,
    "Cos" => |n| e::unary(n, UnaryFn::COS),
    "Cosh" => |n| e::unary(n, UnaryFn::COSH),
    "CumSum" ["exclusive reverse"] => ordering::cum_sum,
    "DFT" ["axis inverse onesided"] => signal::dft,
    "DepthToSpace" ["blocksize mode=DCR|CRD"] => m::depth_to_space,
    "DequantizeLinear" | "com.microsoft.DequantizeLinear" ["axis block_size output_dtype"] => q::dequantize_linear,
    "Div" => |n| e::fold(n, BinaryFn::DIV),
    "Dropout" ["ratio seed"] => m::dropout,
    "Einsum" ["equation"] => einsum::einsum,
    "Elu" ["alpha"] => |n| e::parametric(n, UnaryFn::ELU, ("alpha", 1.0), ("", 1.0)),
    "Equal" => |n| e::compare(n, Comparison::EQUAL, false),
    "Erf" => |n| e::unary(n, UnaryFn::ERF),
    "Erfc" => e::erfc,
    "Exp" => |n| e::unary(n, UnaryFn::EXP),
    "Expand" => m::expand,
    "Flatten" ["axis"] => m::flatten,
    "Floor" => |n| e::unary(n, UnaryFn::FLOOR),
    "Gather" ["axis"] => m::gather,
    "GatherElements" ["axis"] => m::gather_elements,
    "GatherND" ["batch_dims=0"] => |n| n.first().and_then(|[x, indices]| n.gather_nd(x, indices)),
    "Gelu" | "com.microsoft.Gelu" ["approximate=none|tanh"] => e::gelu,
    "Gemm" ["alpha beta transA transB"] => products::gemm,
    "GlobalAveragePool" => |n| r::global_pool(n, ReduceFn::MEAN),
    "GlobalMaxPool" => |n| r::global_pool(n, ReduceFn::MAX),
    "Greater" => |n| e::compare(n, Comparison::LESS, true),
    "GreaterOrEqual" => |n| e::compare(n, Comparison::LESS_OR_EQUAL, true),
    "GroupNormalization" ["epsilon num_groups stash_type"] => z::group,
    "HardSigmoid" ["alpha beta"] => |n| e::parametric(n, UnaryFn::HARD_SIGMOID, ("alpha", 0.2), ("beta", 0.5)),
    "HardSwish" => |n| e::parametric(n, UnaryFn::HARD_SWISH, ("", 1.0 / 6.0), ("", 0.5)),
    "Identity" => |n| n.input(0),
    "If" ["then_branch else_branch"] => branch::choose,
    "InstanceNormalization" ["epsilon"] => z::instance,
    "IsInf" ["detect_negative detect_positive"] => e::is_infinite,
    "IsNaN" => |n| n.input(0).and_then(|x| n.compare(Comparison::NOT_EQUAL, x, x)),
    "LRN" ["alpha beta bias size"] => z::local_response,
    "LayerNormalization" ["axis epsilon stash_type=1"] => z::layer,
    "LeakyRelu" ["alpha"] => e::leaky_relu,
    "Less" => |n| e::compare(n, Comparison::LESS, false),
    "LessOrEqual" => |n| e::compare(n, Comparison::LESS_OR_EQUAL, false),
    "Log" => |n| e::unary(n, UnaryFn::LOG),
    "LogSoftmax" ["axis"] => |n| r::softmax(n, true),
    "LpNormalization" ["axis p=2"] => z::length,
    "MatMul" => products::matmul,
    "Max" | "Or" => |n| e::fold(n, BinaryFn::MAX),
    "MaxPool" [WINDOW, "ceil_mode storage_order"] => |n| f::pool(n, true),
    "Mean" => e::mean,
    "Mish" => |n| e::unary(n, UnaryFn::MISH),
    "Mod" ["fmod"] => |n| n.flag("fmod", false).and_then(|fmod| e::fold(n, if fmod { BinaryFn::REM } else { BinaryFn::MOD })),
    "Mul" => |n| e::fold(n, BinaryFn::MUL),
    "Neg" => |n| e::unary(n, UnaryFn::NEGATE),
    "Not" => |n| n.input(0).and_then(|x| n.not(x)),
    "OneHot" ["axis"] => ordering::one_hot,
    "PRelu" => |n| e::fold(n, BinaryFn::PRELU),
    "Pad" ["mode=constant|edge|reflect|wrap pads value"] => m::pad,
    "Pow" => |n| n.first().and_then(|[a, b]| n.power(a, b)),
    "QLinearConv" [WINDOW, "group"] => linear::conv,
    "QLinearMatMul" => |n| linear::binary(n, products::matmul),
    "QuantizeLinear" | "com.microsoft.QuantizeLinear" ["axis block_size output_dtype precision=0|1", FLOAT8] => q::quantize_linear,
    "RMSNormalization" ["axis epsilon stash_type=1"] => z::root_mean_square,
    "Range" ["stash_type"] => |n| n.first().and_then(|bounds| n.range(bounds, ElementType::F64)),
    "Reciprocal" => |n| e::unary(n, UnaryFn::RECIPROCAL),
    "ReduceL1" [REDUCE] => |n| r::reduce(n, Reduction::L1),
    "ReduceL2" [REDUCE] => |n| r::reduce(n, Reduction::L2),
    "ReduceLogSum" [REDUCE] => |n| r::reduce(n, Reduction::LogSum),
    "ReduceLogSumExp" [REDUCE] => |n| r::reduce(n, Reduction::LogSumExp),
    "ReduceMax" [REDUCE] => |n| r::reduce(n, Reduction::Plain(ReduceFn::MAX)),
    "ReduceMean" [REDUCE] => |n| r::reduce(n, Reduction::Plain(ReduceFn::MEAN)),
    "ReduceMin" [REDUCE] => |n| r::reduce(n, Reduction::Plain(ReduceFn::MIN)),
    "ReduceProd" [REDUCE] => |n| r::reduce(n, Reduction::Plain(ReduceFn::PRODUCT)),
    "ReduceSum" [REDUCE] => |n| r::reduce(n, Reduction::Plain(ReduceFn::SUM)),
    "ReduceSumSquare" [REDUCE] => |n| r::reduce(n, Reduction::SumSquare),
    "Relu" => |n| n.input(0).and_then(|x| n.clip(x, 0.0, f64::INFINITY)),
    "Reshape" ["allowzero"] => m::reshape,
    "Resize" [RESIZE] => resize::resize,
    "Round" => |n| e::unary(n, UnaryFn::ROUND),
    "STFT" ["onesided"] => signal::stft,
    "Scatter" | "ScatterElements" ["axis reduction=none"] => m::scatter_elements,
    "ScatterND" ["reduction=none"] => |n| n.first().and_then(|[x, indices, updates]| n.scatter_nd(x, indices, updates)),
    "Selu" ["alpha gamma"] => |n| e::parametric(n, UnaryFn::ELU, ("alpha", 1.673_263_2), ("gamma", 1.050_701)),
    "Shape" ["start end"] => m::shape,
    "Sigmoid" => |n| e::unary(n, UnaryFn::SIGMOID),
    "Sign" => |n| e::unary(n, UnaryFn::SIGN),
    "Sin" => |n| e::unary(n, UnaryFn::SIN),
    "Sinh" => |n| e::unary(n, UnaryFn::SINH),
    "Size" => m::size,
    "Slice" ["starts ends axes"] => m::slice,
    "Softmax" ["axis"] => |n| r::softmax(n, false),
    "Softplus" => |n| e::unary(n, UnaryFn::SOFTPLUS),
    "Softsign" => e::softsign,
    "SpaceToDepth" ["blocksize mode=DCR|CRD"] => m::space_to_depth,
    "Split" ["axis num_outputs split"] => m::split,
    "Sqrt" => |n| e::unary(n, UnaryFn::SQRT),
    "Squeeze" ["axes"] => m::squeeze,
    "Sub" => |n| e::fold(n, BinaryFn::SUB),
    "Swish" ["alpha"] => e::swish,
    "Tan" => |n| e::unary(n, UnaryFn::TAN),
    "Tanh" => |n| e::unary(n, UnaryFn::TANH),
    "ThresholdedRelu" ["alpha"] => e::thresholded_relu,
    "Tile" => m::tile,
    "TopK" ["axis k largest sorted"] => ordering::top_k,
    "Transpose" ["perm"] => m::transpose,
    "Trilu" ["upper"] => ordering::triangle,
    "Unsqueeze" ["axes"] => m::unsqueeze,
    "Upsample" ["mode=nearest|linear scales"] => resize::upsample,
    "Where" => e::select,
    "Xor" => |n| e::compare(n, Comparison::NOT_EQUAL, false),
    "ai.onnx.ml.ArrayFeatureExtractor" => m::array_feature_extractor,
    "ai.onnx.ml.Scaler" ["offset scale"] => e::scaler,
    "com.microsoft.QGemm" ["alpha transA transB"] => linear::gemm,
    "com.microsoft.QLinearAdd" => |n| linear::binary(n, |n| e::fold(n, BinaryFn::ADD)),
    "com.microsoft.QLinearAveragePool" [WINDOW, "ceil_mode channels_last=0 count_include_pad"] => |n| linear::unary(n, |n| f::pool(n, false)),
    "com.microsoft.QLinearConcat" ["axis"] => linear::concat,
    "com.microsoft.QLinearGlobalAveragePool" ["channels_last=0"] => |n| linear::unary(n, |n| r::global_pool(n, ReduceFn::MEAN)),
    "com.microsoft.QLinearLeakyRelu" ["alpha"] => |n| linear::unary(n, e::leaky_relu),
    "com.microsoft.QLinearMul" => |n| linear::binary(n, |n| e::fold(n, BinaryFn::MUL)),
    "com.microsoft.QLinearSigmoid" => |n| linear::unary(n, |n| e::unary(n, UnaryFn::SIGMOID)),
    "com.microsoft.QLinearSoftmax" ["axis opset"] => linear::softmax,
}
