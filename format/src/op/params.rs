//! The parameters of the operators, as they lie in a node's row. Pairs are `[vertical, horizontal]`.

use super::{BinaryFn, PadMode, ReduceFn, Rounding, UnaryFn};
use crate::ElementType;
use crate::wire::{F32, I32, U16, U32};

wire_structs! {
    /// The axis that an operator works along.
    pub struct Along {
        /// Counted from the slowest.
        pub axis: u8,
    }

    /// Consecutive axes.
    pub struct Axes {
        /// The slowest.
        pub first: u8,
        /// How many.
        pub count: u8,
    }

    /// The indices that a slice takes on one axis: `start + i * step` for `i` below `len`.
    pub struct Span {
        /// The first index.
        pub start: U32,
        /// The distance to the next.
        pub step: I32,
        /// The output's size.
        pub len: U32,
    }

    /// What padding adds to one axis.
    #[derive(Default)]
    pub struct Margin {
        /// Elements before the first.
        pub before: U32,
        /// Elements after the last.
        pub after: U32,
    }

    /// Parameters of `Pad`.
    #[derive(Default)]
    pub struct Pad {
        /// What the margins hold.
        pub mode: PadMode,
        /// The constant, encoded as one element and followed by zeros; all zeros in the other modes.
        pub value: [u8; 8],
    }

    /// Parameters of `Cast`.
    pub struct Cast {
        /// The output's element type.
        pub to: ElementType,
    }

    /// Parameters of `Quantize`.
    pub struct Quantize {
        /// `i8` or `u8`.
        pub to: ElementType,
        /// Which way ties go.
        pub rounding: Rounding,
    }

    /// A function applied to each `f32` result. The default is the identity.
    #[derive(Default)]
    pub struct Activation {
        /// The function.
        pub function: UnaryFn,
        /// Its first parameter, or zero.
        pub alpha: F32,
        /// Its second parameter, or zero.
        pub beta: F32,
    }

    /// Parameters of `Binary`.
    pub struct Binary {
        /// The function.
        pub function: BinaryFn,
        /// Applied to the result; the identity unless that is `f32`.
        pub activation: Activation,
    }

    /// Parameters of `Reduce`.
    pub struct Reduce {
        /// The function.
        pub function: ReduceFn,
        /// The axes that it reduces.
        pub axes: Axes,
    }

    /// Parameters of `ArgMax`.
    pub struct ArgMax {
        /// The axis to search.
        pub axis: u8,
        /// 1 to find the smallest element instead; else 0.
        pub smallest: u8,
        /// 1 for the last of equal elements; 0 for the first.
        pub last: u8,
    }

    /// How a filter moves over an image. The default is one step at a time, with no padding.
    pub struct Window {
        /// The distance between two positions of the filter.
        pub stride: [U16; 2],
        /// The distance between two of its taps.
        pub dilation: [U16; 2],
        /// Padding at the top and on the left.
        pub pad_before: [U16; 2],
        /// Padding at the bottom and on the right.
        pub pad_after: [U16; 2],
    }

    /// Parameters of `Conv`. The weights are `[output channels, height, width, channels per group]`.
    pub struct Conv {
        /// How the filter moves.
        pub window: Window,
        /// 1 for an ordinary convolution; the number of input channels for a depthwise one.
        pub groups: U32,
        /// Applied to each result.
        pub activation: Activation,
    }

    /// Parameters of `Dense`. The weights are `[outputs, inputs]`.
    #[derive(Default)]
    pub struct Dense {
        /// Applied to each result.
        pub activation: Activation,
    }

    /// Parameters of the pooling operators.
    pub struct Pool {
        /// How the filter moves.
        pub window: Window,
        /// Its number of taps.
        pub size: [U16; 2],
    }

    /// Parameters of `Softmax`.
    pub struct Softmax {
        /// The axis over which the results sum to one.
        pub axis: u8,
        /// 1 for the logarithm of the result; else 0.
        pub log: u8,
    }

    /// Multiplication by `multiplier * 2^(shift - 31)`, in integers.
    pub struct Rescale {
        /// A fraction with 31 bits after the point; not negative.
        pub multiplier: I32,
        /// From -31 to 31.
        pub shift: i8,
    }

    /// The range of a quantised result, which is how ReLU and its kin are fused. The default is all of `i8`.
    pub struct Clamp {
        /// The lowest stored value.
        pub min: i8,
        /// The highest.
        pub max: i8,
    }

    /// Parameters of `QConv`. One shift follows for each of its multipliers.
    pub struct QConv {
        /// How the filter moves.
        pub window: Window,
        /// 1 for an ordinary convolution; the number of input channels for a depthwise one.
        pub groups: U32,
        /// Subtracted from every weight.
        pub weight_zero_point: i8,
        /// 1 if each sum also takes the products of its channel's weights, two by two; else 0.
        pub adds_pairs: u8,
        /// The range of the result.
        pub clamp: Clamp,
    }

    /// Parameters of `QDense`. One shift follows for each of its multipliers.
    #[derive(Default)]
    pub struct QDense {
        /// Subtracted from every weight.
        pub weight_zero_point: i8,
        /// 1 if each sum also takes the products of its channel's weights, two by two; else 0.
        pub adds_pairs: u8,
        /// The range of the result.
        pub clamp: Clamp,
    }

    /// Parameters of `QAdd`. No shift is positive.
    pub struct QAdd {
        /// Brings the first input to the common scale.
        pub a: Rescale,
        /// Brings the second input to the common scale.
        pub b: Rescale,
        /// Brings their sum to the output's scale.
        pub output: Rescale,
        /// The range of the result.
        pub clamp: Clamp,
        /// 1 for `a - b`; 0 for `a + b`.
        pub subtract: u8,
    }

    /// Parameters of `QMul`.
    pub struct QMul {
        /// Brings the product to the output's scale.
        pub output: Rescale,
        /// The range of the result.
        pub clamp: Clamp,
    }

    /// Parameters of `QSum`.
    pub struct QSum {
        /// The axes that it sums over.
        pub axes: Axes,
        /// Brings the sum to the output's scale.
        pub output: Rescale,
    }
}

impl Axes {
    /// The axes, as indices into a shape.
    pub const fn range(self) -> core::ops::Range<usize> {
        self.first as usize..self.first as usize + self.count as usize
    }
}

impl Span {
    /// `len` indices from `start`, `step` apart.
    pub const fn new(start: u32, step: i32, len: u32) -> Self {
        Self { start: U32::new(start), step: I32::new(step), len: U32::new(len) }
    }
}

impl Margin {
    /// A margin of these sizes.
    pub const fn new(before: u32, after: u32) -> Self {
        Self { before: U32::new(before), after: U32::new(after) }
    }
}

impl Activation {
    /// No function at all.
    pub const NONE: Self = Self::of(UnaryFn::IDENTITY);
    /// `max(x, 0)`.
    pub const RELU: Self = Self::new(UnaryFn::CLIP, 0.0, f32::INFINITY);

    /// A function with its parameters.
    pub const fn new(function: UnaryFn, alpha: f32, beta: f32) -> Self {
        Self { function, alpha: F32::new(alpha), beta: F32::new(beta) }
    }

    /// A function that has no parameters.
    pub const fn of(function: UnaryFn) -> Self {
        Self::new(function, 0.0, 0.0)
    }

    /// Whether this is the identity.
    pub const fn is_none(&self) -> bool {
        matches!(self.function, UnaryFn::IDENTITY)
    }
}

impl Binary {
    /// A function with no activation after it.
    pub const fn of(function: BinaryFn) -> Self {
        Self { function, activation: Activation::NONE }
    }
}

impl Default for Window {
    fn default() -> Self {
        let (ones, zeros) = ([U16::new(1); 2], [U16::ZERO; 2]);
        Self { stride: ones, dilation: ones, pad_before: zeros, pad_after: zeros }
    }
}

impl Window {
    /// Whether this is the default. It takes far less code than `==`.
    pub fn is_default(&self) -> bool {
        let words = |window: Self| -> [u64; 2] { zerocopy::transmute!(window) };
        let ([a, b], [c, d]) = (words(*self), words(Self::default()));
        a == c && b == d
    }

    /// How many positions a filter of `taps` takes on an input of `size`, along `axis` 0 (vertical) or 1.
    /// `None` if it does not fit, or if a step is zero.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn positions(&self, axis: usize, size: u32, taps: u32) -> Option<u32> {
        let on_axis = |pair: &[U16; 2]| pair.get(axis).map(|value| u32::from(value.get()));
        let dilation = on_axis(&self.dilation).filter(|&dilation| dilation > 0)?;
        let reach = taps.checked_sub(1)?.checked_mul(dilation)?.checked_add(1)?;
        let padded = size.checked_add(on_axis(&self.pad_before)? + on_axis(&self.pad_after)?)?;
        padded.checked_sub(reach)?.checked_div(on_axis(&self.stride)?)?.checked_add(1)
    }
}

impl Default for Conv {
    fn default() -> Self {
        Self { window: Window::default(), groups: U32::new(1), activation: Activation::NONE }
    }
}

impl Default for QConv {
    fn default() -> Self {
        Self {
            window: Window::default(),
            groups: U32::new(1),
            weight_zero_point: 0,
            adds_pairs: 0,
            clamp: Clamp::default(),
        }
    }
}

impl Default for Clamp {
    fn default() -> Self {
        Self { min: i8::MIN, max: i8::MAX }
    }
}

impl Rescale {
    /// Multiplication by `multiplier * 2^(shift - 31)`.
    pub const fn new(multiplier: i32, shift: i8) -> Self {
        Self { multiplier: I32::new(multiplier), shift }
    }
}
