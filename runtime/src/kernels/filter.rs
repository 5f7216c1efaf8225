//! Convolutions, and fully-connected layers, which are convolutions with one tap.

use core::array;

use zerocopy::{IntoBytes, transmute_ref};

use super::activation::activate;
use super::walk::Sweep;
use crate::call::{Call, Operand};
use crate::fixed::requantize;
use crate::format::op::{Activation, Clamp, Op, QDense, Rescale, Window};
use crate::format::{Element, ElementType, Packing, f16};

/// How many weights are unpacked at a time. A multiple of `LANES`, so that the packing cannot change a sum.
const CHUNK: usize = 32;

/// How many `f32` sums run side by side, which lets a compiler use vector instructions.
pub(crate) const LANES: usize = 8;

/// How many channels the converter computes at once, from one walk over the window. It changes no sum. A device, which
/// has no room for a second copy of the loops, takes one at a time.
pub(crate) const BLOCK: usize = if cfg!(feature = "std") { 4 } else { 1 };

pub(crate) fn float<const N: usize>(call: &mut Call<'_>) -> Option<()> {
    let (activation, groups) = match call.op {
        Op::Conv(conv) => (conv.activation, conv.groups.get()),
        Op::Dense(dense) => (dense.activation, 1),
        _ => return None,
    };
    filter::<_, N>(call, groups as usize, &Float { bias: call.constant(2)?, activation })
}

pub(crate) fn quantized<const N: usize>(call: &mut Call<'_>) -> Option<()> {
    let (QDense { weight_zero_point, adds_pairs, clamp }, shifts) = call.op.quantized_filter()?;
    let groups = if let Op::QConv(conv, _) = call.op { conv.groups.get() } else { 1 };
    let arithmetic = Quantized {
        padding: [call.input(0)?.zero_point() as u8; CHUNK],
        weight_zero_point,
        adds_pairs: adds_pairs != 0,
        bias: call.constant(2)?,
        multipliers: call.constant(3)?,
        shifts,
        zero_point: call.output.zero_point(),
        clamp,
    };
    filter::<_, N>(call, groups as usize, &arithmetic)
}

fn filter<A: Arithmetic, const N: usize>(call: &mut Call<'_>, groups: usize, arithmetic: &A) -> Option<()> {
    if N > 1 && call.output.row_len().checked_div(groups)?.is_multiple_of(N) {
        in_blocks::<A, N>(call, groups, arithmetic)
    } else {
        in_blocks::<A, 1>(call, groups, arithmetic)
    }
}

/// `N` divides the number of channels in a group.
fn in_blocks<A: Arithmetic, const N: usize>(call: &mut Call<'_>, groups: usize, arithmetic: &A) -> Option<()> {
    let (x, weights) = (call.input(0)?, call.input(1)?);
    let sweep = match (call.op.window(), weights.dims()) {
        (Some(window), Some([_, height, width, _])) => Sweep::new(*window, &x, &call.output, [height, width])?,
        _ => {
            let rows = x.len().checked_div(x.row_len())?;
            Sweep { window: Window::default(), input: [1, 1, rows], output: [1, rows], taps: [1, 1] }
        }
    };
    let (channels, group_inputs) = (call.output.row_len(), weights.row_len());
    let (group_outputs, depth) = (channels.checked_div(groups)?, weights.len().checked_div(channels)?);
    let weights = Weights::new::<A>(&weights, depth)?;
    sweep.pixels(|pixel, place| {
        (0..channels / N).map(|block| block * N).try_for_each(|channel| {
            let mut sums = [A::Sum::default(); N];
            for (sum, channel) in sums.iter_mut().zip(channel..) {
                *sum = arithmetic.start(&weights, channel)?;
            }
            let first_input = channel.checked_div(group_outputs)? * group_inputs;
            sweep.window(place, |tap, source| {
                let inputs = match source {
                    Some(source) => Some(x.read(call.arena, source * x.row_len() + first_input, group_inputs)?),
                    None => None,
                };
                weights.accumulate(arithmetic, &mut sums, inputs, channel, tap * group_inputs, group_inputs)
            })?;
            for (sum, channel) in sums.iter().zip(channel..) {
                call.set(pixel * channels + channel, arithmetic.finish(*sum, channel)?)?;
            }
            Some(())
        })
    })
}

struct Weights<'w> {
    data: &'w [u8],
    element: ElementType,
    packing: Packing,
    /// The number of weights of each channel.
    depth: usize,
    is_ready_to_use: bool,
}

impl<'w> Weights<'w> {
    fn new<A: Arithmetic>(weights: &Operand<'w>, depth: usize) -> Option<Self> {
        let (element, packing) = (weights.ty.element, weights.packing);
        let is_ready_to_use = element == A::Element::TYPE && packing == Packing::PLAIN;
        Some(Self { data: weights.constant?, element, packing, depth, is_ready_to_use })
    }

    #[inline]
    fn get<A: Arithmetic>(&self, channel: usize, index: usize) -> Option<A::Element> {
        A::weight(self.element, self.data, self.packing.position(channel, index, self.depth))
    }

    /// Adds the products of `inputs`, or of padding, with `count` weights from `first` on, of each of the `N`
    /// channels from `channel` on.
    #[inline]
    fn accumulate<A: Arithmetic, const N: usize>(
        &self,
        arithmetic: &A,
        sums: &mut [A::Sum; N],
        inputs: Option<&[u8]>,
        channel: usize,
        first: usize,
        count: usize,
    ) -> Option<()> {
        if let (Some(inputs), true) = (inputs, self.is_ready_to_use) {
            let mut weights = [&[][..]; N];
            for (weights, channel) in weights.iter_mut().zip(channel..) {
                let start = (channel * self.depth + first) * size_of::<A::Element>();
                *weights = self.data.get(start..)?.get(..inputs.len())?;
            }
            return arithmetic.accumulate(sums, inputs, weights);
        }
        (sums.iter_mut().zip(channel..))
            .try_for_each(|(sum, channel)| self.accumulate_in_chunks(arithmetic, sum, inputs, channel, first, count))
    }

    /// The same for one channel, where the weights must be unpacked or the inputs are padding.
    #[cfg_attr(feature = "std", inline(never))]
    fn accumulate_in_chunks<A: Arithmetic>(
        &self,
        arithmetic: &A,
        sum: &mut A::Sum,
        inputs: Option<&[u8]>,
        channel: usize,
        first: usize,
        count: usize,
    ) -> Option<()> {
        let size = size_of::<A::Element>();
        for start in (0..count).step_by(CHUNK) {
            let len = CHUNK.min(count - start);
            let inputs = match inputs {
                Some(inputs) => inputs.get(start * size..)?,
                None => arithmetic.padding(),
            };
            let Some(inputs) = inputs.get(..len * size) else { break };
            if self.is_ready_to_use {
                let weights = self.data.get((channel * self.depth + first + start) * size..)?.get(..len * size)?;
                arithmetic.accumulate(array::from_mut(sum), inputs, [weights])?;
                continue;
            }
            let mut unpacked = [zerocopy::FromZeros::new_zeroed(); CHUNK];
            for (slot, index) in unpacked.iter_mut().zip(first + start..).take(len) {
                *slot = self.get::<A>(channel, index)?.to_le();
            }
            arithmetic.accumulate(array::from_mut(sum), inputs, [unpacked.get(..len)?.as_bytes()])?;
        }
        Some(())
    }
}

/// What differs between floating-point and quantised filters.
trait Arithmetic {
    type Element: Element;
    type Sum: Copy + Default;

    /// A chunk of the inputs that padding stands for; empty if padding adds nothing.
    fn padding(&self) -> &[u8];
    fn weight(element: ElementType, data: &[u8], position: usize) -> Option<Self::Element>;
    fn start(&self, weights: &Weights<'_>, channel: usize) -> Option<Self::Sum>;
    /// Each sum has its own weights, as many as there are inputs.
    fn accumulate<const N: usize>(&self, sums: &mut [Self::Sum; N], inputs: &[u8], weights: [&[u8]; N]) -> Option<()>;
    fn finish(&self, sum: Self::Sum, channel: usize) -> Option<Self::Element>;
}

struct Float<'c> {
    bias: &'c [u8],
    activation: Activation,
}

impl Arithmetic for Float<'_> {
    type Element = f32;
    type Sum = [f32; LANES];

    fn padding(&self) -> &[u8] {
        &[]
    }

    fn weight(element: ElementType, data: &[u8], position: usize) -> Option<f32> {
        if element == ElementType::F16 { f16::at(data, position).map(f16::to_f32) } else { f32::at(data, position) }
    }

    fn start(&self, _: &Weights<'_>, _: usize) -> Option<[f32; LANES]> {
        Some([0.0; LANES])
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn accumulate<const N: usize>(
        &self,
        sums: &mut [[f32; LANES]; N],
        inputs: &[u8],
        weights: [&[u8]; N],
    ) -> Option<()> {
        let add = |lanes: &mut [f32; LANES], inputs: &[[u8; 4]], weights: &[[u8; 4]]| {
            for (lane, (x, weight)) in lanes.iter_mut().zip(inputs.iter().zip(weights)) {
                *lane += f32::from_le_bytes(*x) * f32::from_le_bytes(*weight);
            }
        };
        let (inputs, last_inputs) = f32::encoded(inputs).as_chunks::<LANES>();
        let weights = weights.map(|weights| f32::encoded(weights).as_chunks::<LANES>());
        if !inputs.is_empty() {
            let mut lanes = *sums;
            for (index, inputs) in inputs.iter().enumerate() {
                for (lanes, (weights, _)) in lanes.iter_mut().zip(&weights) {
                    add(lanes, inputs, weights.get(index)?);
                }
            }
            *sums = lanes;
        }
        sums.iter_mut().zip(weights).for_each(|(sum, (_, last_weights))| add(sum, last_inputs, last_weights));
        Some(())
    }

    #[inline]
    fn finish(&self, sum: [f32; LANES], channel: usize) -> Option<f32> {
        Some(activate(&self.activation, sum.iter().sum::<f32>() + f32::at(self.bias, channel)?))
    }
}

/// The bias has the input's zero point folded in, so inputs are used as stored, and padding is that zero point.
struct Quantized<'c> {
    padding: [u8; CHUNK],
    weight_zero_point: i8,
    adds_pairs: bool,
    bias: &'c [u8],
    multipliers: &'c [u8],
    shifts: &'c [i8],
    zero_point: i32,
    clamp: Clamp,
}

impl Arithmetic for Quantized<'_> {
    type Element = i8;
    type Sum = i32;

    fn padding(&self) -> &[u8] {
        &self.padding
    }

    fn weight(element: ElementType, data: &[u8], position: usize) -> Option<i8> {
        element.integer_at(data, position).map(|weight| weight as i8)
    }

    fn start(&self, weights: &Weights<'_>, channel: usize) -> Option<i32> {
        let weight = |index| weights.get::<Self>(channel, index).map(i32::from);
        let pairs = if self.adds_pairs { weights.depth / 2 } else { 0 };
        (0..pairs).try_fold(0i32, |sum, pair| Some(sum.wrapping_add(weight(2 * pair)? * weight(2 * pair + 1)?)))
    }

    #[cfg_attr(feature = "std", inline(always))]
    fn accumulate<const N: usize>(&self, sums: &mut [i32; N], inputs: &[u8], weights: [&[u8]; N]) -> Option<()> {
        // The zero point is kept out of the products, since compilers have vector instructions for those of bytes.
        let excess = match i32::from(self.weight_zero_point) {
            0 => 0,
            zero_point => i8::decode(inputs).map(i32::from).fold(0, i32::wrapping_add).wrapping_mul(zero_point),
        };
        for (sum, weights) in sums.iter_mut().zip(weights) {
            *sum = sum.wrapping_add(dot(transmute_ref!(inputs), transmute_ref!(weights))).wrapping_sub(excess);
        }
        Some(())
    }

    #[inline]
    fn finish(&self, sum: i32, channel: usize) -> Option<i8> {
        let entry = if self.shifts.len() == 1 { 0 } else { channel };
        let rescale = Rescale::new(i32::at(self.multipliers, entry)?, *self.shifts.get(entry)?);
        Some(requantize(sum.wrapping_add(i32::at(self.bias, channel)?), rescale, self.zero_point, self.clamp))
    }
}

/// The wrapping sum of the products. Runs of a fixed length, in a function of their own, are what gets vectorised.
#[inline(never)]
fn dot(a: &[i8], b: &[i8]) -> i32 {
    let product = |(&a, &b): (&i8, &i8)| i32::from(a) * i32::from(b);
    let ((a, last_a), (b, last_b)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let runs = a.iter().zip(b).map(|(a, b)| a.iter().zip(b).map(product).sum());
    runs.fold(last_a.iter().zip(last_b).map(product).sum(), i32::wrapping_add)
}
