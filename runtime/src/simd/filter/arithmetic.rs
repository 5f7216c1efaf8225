//! What differs between floating-point and quantised filters.

use core::ops::Range;

use crate::format::Element;
use crate::format::op::{Activation, Clamp, Op, QDense};
use crate::simd::activation::split;
use crate::simd::isa::{Isa, LANES, Panel, STEP, Windows, enter, inlined, keep_as_written, load, unrolled};
use crate::simd::node::Node;

/// The sums of a filter, and how they start and end. A block is named by its first output channel.
pub(super) trait Arithmetic<V: Isa>: Copy + Sync {
    type Sum: Copy;
    /// A vector of inputs or of outputs.
    type Vector: Copy;
    /// What turns one block's sums into outputs.
    type Ending: Copy;

    const IS_FLOAT: bool = false;
    const ROWS: usize;
    /// Whether its products need prepared inputs, and then how much those grow.
    const GROWTH: Option<usize>;

    fn bias(&self, v: V, block: usize) -> Self::Sum;
    fn ending(&self, v: V, block: usize) -> Self::Ending;
    fn finish<const ROWS: usize>(&self, v: V, sums: [Self::Sum; ROWS], ending: &Self::Ending) -> [Self::Vector; ROWS];

    /// # Safety
    /// Each run must be readable in each row and each block.
    unsafe fn sums<const ROWS: usize, const BLOCKS: usize>(
        v: V,
        biases: &[Self::Sum; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Self::Sum; BLOCKS]; ROWS];

    /// Keeps only what [`Isa::piece`] does.
    #[inline(always)]
    fn first_half(_: V, sum: Self::Sum) -> Self::Sum {
        sum
    }

    /// Takes from a bias what [`sums`](Self::sums) will add too much.
    ///
    /// # Safety
    /// The block of weights must be readable.
    #[inline(always)]
    unsafe fn corrected(_: V, bias: Self::Sum, _weights: *const u8, _steps: usize) -> Self::Sum {
        bias
    }

    #[inline(always)]
    fn weight_zero_point(&self) -> i8 {
        0
    }

    /// Subtracts the weights' zero point times a window's total.
    #[inline(always)]
    fn less(_: V, sum: Self::Sum, _product: i32) -> Self::Sum {
        sum
    }
}

/// What the layers that are not products of tiles need besides.
pub(super) trait Untiled<V: Isa>: Arithmetic<V> {
    /// A vector of weights.
    type Tap: Copy;

    fn tap(&self, v: V, weights: Self::Vector) -> Self::Tap;
    fn multiply_add(v: V, x: Self::Vector, tap: Self::Tap, sum: Self::Sum) -> Self::Sum;
    fn add(v: V, a: Self::Sum, b: Self::Sum) -> Self::Sum;

    /// The products of one row of inputs, as they are stored, and weights with no zero point.
    ///
    /// # Safety
    /// The steps must be readable, in the row and in each block.
    unsafe fn row_sums<const BLOCKS: usize>(v: V, x: *const u8, steps: usize, weights: Panel) -> [Self::Sum; BLOCKS];
}

/// The entries of a table for one block, with zeros past its end.
///
/// # Safety
/// `T` must be a vector of the table's elements.
#[inline(always)]
unsafe fn entries<V: Isa, T: Copy>(v: V, table: &[u8], block: usize) -> T {
    let entries = table.get(block * (size_of::<T>() / LANES)..).unwrap_or_default();
    // SAFETY: either way, only the slice is read.
    unsafe {
        if entries.len() >= size_of::<T>() {
            load(entries.as_ptr())
        } else {
            v.load_first(entries.as_ptr(), entries.len())
        }
    }
}

/// The bytes of a block's vector that hold `channels`.
#[inline(always)]
pub(super) fn bytes_of<T>(block: usize, channels: &Range<usize>) -> Range<usize> {
    let size = size_of::<T>() / LANES;
    channels.start.saturating_sub(block) * size..(channels.end - block).min(LANES) * size
}

#[derive(Clone, Copy)]
pub(super) struct Float<'n> {
    bias: &'n [u8],
    /// Those of its clip, if it has one.
    limits: Option<[f32; 2]>,
}

impl<'n> Float<'n> {
    /// Sums alone, with no bias and no activation.
    pub(super) const PLAIN: Self = Self { bias: &[], limits: None };

    /// Also gives what is still to be applied to stored outputs.
    pub(super) fn new(node: &Node<'n>) -> Option<(Self, Activation)> {
        let (bias, activation) = match node.op {
            Op::Conv(conv) => (node.constant(2)?, conv.activation),
            Op::Dense(dense) => (node.constant(2)?, dense.activation),
            _ => return None,
        };
        let (limits, rest) = split(activation);
        Some((Self { bias, limits: (rest != activation).then_some(limits) }, rest))
    }

    /// The same, for outputs whose channel zero is this one's `first`.
    pub(super) fn starting_at(self, first: usize) -> Self {
        Self { bias: self.bias.get(first * STEP..).unwrap_or_default(), ..self }
    }
}

impl<V: Isa> Arithmetic<V> for Float<'_> {
    type Sum = V::Floats;
    type Vector = V::Floats;
    type Ending = ();

    const IS_FLOAT: bool = true;
    const ROWS: usize = V::FLOAT_ROWS;
    const GROWTH: Option<usize> = None;

    #[inline(always)]
    fn bias(&self, v: V, block: usize) -> V::Floats {
        // SAFETY: the bias is floats.
        unsafe { entries(v, self.bias, block) }
    }

    #[inline(always)]
    fn ending(&self, _: V, _: usize) {}

    #[inline(always)]
    fn first_half(v: V, sum: V::Floats) -> V::Floats {
        v.of_piece(v.piece(sum))
    }

    #[inline(always)]
    fn finish<const ROWS: usize>(&self, v: V, mut sums: [V::Floats; ROWS], _: &()) -> [V::Floats; ROWS] {
        if let Some([lowest, highest]) = self.limits {
            keep_as_written();
            for sum in &mut sums {
                *sum = v.clip(*sum, v.splat(lowest), v.splat(highest));
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const BLOCKS: usize>(
        v: V,
        biases: &[V::Floats; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[V::Floats; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe { v.float_sums(biases, windows) }
    }
}

impl<V: Isa> Untiled<V> for Float<'_> {
    type Tap = V::Floats;

    #[inline(always)]
    fn tap(&self, _: V, weights: V::Floats) -> V::Floats {
        weights
    }

    #[inline(always)]
    fn multiply_add(v: V, x: V::Floats, tap: V::Floats, sum: V::Floats) -> V::Floats {
        v.mul_add(x, tap, sum)
    }

    #[inline(always)]
    fn add(v: V, a: V::Floats, b: V::Floats) -> V::Floats {
        v.add(a, b)
    }

    #[inline(always)]
    unsafe fn row_sums<const BLOCKS: usize>(v: V, x: *const u8, steps: usize, weights: Panel) -> [V::Floats; BLOCKS] {
        let mut sums = [v.splat(0.0); BLOCKS];
        for step in 0..steps {
            for (block, sum) in sums.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *sum = unsafe { v.mul_add(v.splat(load(x.add(step * STEP))), load(weights.at(step, block)), *sum) };
            }
        }
        sums
    }
}

/// How much of the general rescale a layer needs.
#[derive(Clone, Copy)]
enum Scaling {
    /// Every channel is scaled down, and negative results are clamped away.
    DownToPositive,
    Down,
    Any,
}

#[derive(Clone, Copy)]
pub(super) struct Quantized<'n> {
    bias: &'n [u8],
    multipliers: &'n [u8],
    shifts: &'n [u8],
    scaling: Scaling,
    weight_zero_point: i8,
    zero_point: i8,
    clamp: Clamp,
    /// Most layers fold their ReLU into the zero point, and clamp no further.
    is_clamped: bool,
}

impl<'n> Quantized<'n> {
    #[inline(never)]
    pub(super) fn new<V: Isa>(v: V, node: &Node<'n>) -> Option<Self> {
        // Only files for microcontrollers add pairs.
        let (QDense { weight_zero_point, adds_pairs: 0, clamp }, shifts) = node.op.quantized_filter()? else {
            return None;
        };
        let (multipliers, zero_point) = (node.constant(3)?, node.output.operand.zero_point() as i8);
        // Multipliers are data, which validation never reads. No converter writes a negative one.
        let (any_multiplier, every_shift) = enter!(v, {
            let any_multiplier = i32::decode(multipliers).fold(0, |any, multiplier| any | multiplier);
            (any_multiplier, shifts.iter().fold(-1, |every, shift| every & shift))
        });
        if any_multiplier < 0 {
            return None;
        }
        let scales_down = |(multiplier, &shift): (i32, &i8)| shift < 0 || (multiplier, shift) == (0, 0);
        let all_scale_down = every_shift < 0 || i32::decode(multipliers).zip(shifts).all(scales_down);
        let scaling = match all_scale_down {
            true if clamp.min >= zero_point => Scaling::DownToPositive,
            true => Scaling::Down,
            false => Scaling::Any,
        };
        let shifts = zerocopy::IntoBytes::as_bytes(shifts);
        Some(Self {
            bias: node.constant(2)?,
            multipliers,
            shifts,
            scaling,
            weight_zero_point,
            zero_point,
            clamp,
            is_clamped: clamp != Clamp::default(),
        })
    }
}

impl<V: Isa> Arithmetic<V> for Quantized<'_> {
    type Sum = V::Integers;
    type Vector = V::Bytes;
    /// The multipliers, and the shifts to the right.
    type Ending = [V::Integers; 2];

    const ROWS: usize = V::BYTE_ROWS;
    const GROWTH: Option<usize> = V::PREPARED_SIZE;

    #[inline(always)]
    fn bias(&self, v: V, block: usize) -> V::Integers {
        // SAFETY: the bias is 32-bit integers.
        unsafe { entries(v, self.bias, block) }
    }

    #[inline(always)]
    fn ending(&self, v: V, block: usize) -> [V::Integers; 2] {
        let (multipliers, shifts) = match (self.shifts, i32::at(self.multipliers, 0)) {
            (&[shift], Some(multiplier)) => (v.splat_integer(multiplier), v.splat_byte(shift as i8)),
            // SAFETY: multipliers are 32-bit integers, and shifts bytes.
            _ => unsafe { (entries(v, self.multipliers, block), entries(v, self.shifts, block)) },
        };
        [multipliers, v.wrapping_sub(v.splat_integer(0), v.extend(shifts))]
    }

    #[inline(always)]
    fn finish<const ROWS: usize>(
        &self,
        v: V,
        sums: [V::Integers; ROWS],
        &[multipliers, bits]: &[V::Integers; 2],
    ) -> [V::Bytes; ROWS] {
        let mut outputs = [v.splat_byte(0); ROWS];
        macro_rules! scale {
            (|$sum:ident| $result:expr) => {
                unrolled!(for (output, &$sum) in (outputs, sums) {
                    *output = $result;
                })
            };
        }
        match self.scaling {
            Scaling::DownToPositive => {
                scale!(|sum| v.saturate(v.scale_down::<false>(sum, multipliers, bits), self.zero_point))
            }
            Scaling::Down => scale!(|sum| v.saturate(v.scale_down::<true>(sum, multipliers, bits), self.zero_point)),
            // It is rare. Inlined, it would cost every tile its registers.
            Scaling::Any => scale!(|sum| {
                let zero_point = self.zero_point;
                v.enter(inlined!(move || {
                    let right = v.max_integers(bits, v.splat_integer(0));
                    let high = v.multiply(v.shift_left(sum, v.wrapping_sub(right, bits)), multipliers);
                    v.narrow(v.shift_right(high, right), zero_point, Clamp::default())
                }))
            }),
        }
        if self.is_clamped {
            keep_as_written();
            for output in &mut outputs {
                *output = v.clamp_bytes(*output, self.clamp);
            }
        }
        outputs
    }

    #[inline(always)]
    unsafe fn sums<const ROWS: usize, const BLOCKS: usize>(
        v: V,
        biases: &[V::Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[V::Integers; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe { v.byte_sums(biases, windows) }
    }

    #[inline(always)]
    unsafe fn corrected(v: V, bias: V::Integers, weights: *const u8, steps: usize) -> V::Integers {
        // SAFETY: the caller's promise.
        v.wrapping_sub(bias, unsafe { v.excess(weights, steps) })
    }

    #[inline(always)]
    fn weight_zero_point(&self) -> i8 {
        self.weight_zero_point
    }

    #[inline(always)]
    fn less(v: V, sum: V::Integers, product: i32) -> V::Integers {
        v.wrapping_sub(sum, v.splat_integer(product))
    }
}

impl<V: Isa> Untiled<V> for Quantized<'_> {
    type Tap = V::Wide;

    #[inline(always)]
    fn tap(&self, v: V, weights: V::Bytes) -> V::Wide {
        v.widen_weights(weights, self.weight_zero_point)
    }

    #[inline(always)]
    fn multiply_add(v: V, x: V::Bytes, tap: V::Wide, sum: V::Integers) -> V::Integers {
        v.multiply_add_wide(x, tap, sum)
    }

    #[inline(always)]
    fn add(v: V, a: V::Integers, b: V::Integers) -> V::Integers {
        v.wrapping_add(a, b)
    }

    #[inline(always)]
    unsafe fn row_sums<const BLOCKS: usize>(v: V, x: *const u8, steps: usize, weights: Panel) -> [V::Integers; BLOCKS] {
        // SAFETY: the caller's promise.
        unsafe { v.row_sums(x, steps, weights) }
    }
}
