//! Float convolutions and fully-connected layers for a core with no vector unit: two channels share each input, and
//! the sums stay in the FPU's registers. It adds in the reference kernel's order, and so gives the same bits.

use zerocopy::FromBytes;

use super::filter::Geometry;
use crate::call::Call;
use crate::format::op::Op;
use crate::format::{Element, ElementType, Packing};
use crate::kernels::activation::activate;
use crate::kernels::filter::{self, LANES};

pub(super) fn filter(call: &mut Call<'_>) -> Option<()> {
    let (Some(x), Some(weights)) = (&call.input(0), &call.input(1)) else { return None };
    let activation = match call.op {
        Op::Conv(conv) => conv.activation,
        Op::Dense(dense) => dense.activation,
        _ => return None,
    };
    let is_plain = weights.ty.element == ElementType::F32 && weights.packing == Packing::PLAIN;
    let is_plain = is_plain && cfg!(target_endian = "little");
    let (Ok(weights_data), true, None) = (<[f32]>::ref_from_bytes(weights.constant?), is_plain, x.constant) else {
        return filter::float::<1>(call);
    };

    let geometry = Geometry::new(&call.op, &x.ty, &weights.ty, &call.output.ty)?;
    let Geometry { lines, columns, inputs, channels, groups, .. } = &geometry;
    let (bias, depth, group_outputs) = (call.constant(2)?, geometry.depth(), channels.checked_div(*groups)?);
    let pitch = x.pitch() / size_of::<f32>();
    let steps = [lines.dilation.wrapping_mul(columns.inputs).wrapping_mul(pitch), columns.dilation.wrapping_mul(pitch)];

    // Pixels come in order, so outputs may trail inputs.
    for pixel in 0..geometry.pixels() {
        let [image, line, column] = geometry.place(pixel)?;
        let (tap_lines, tap_columns) = (lines.taps_inside(line), columns.taps_inside(column));
        let source_line = (image * lines.inputs).wrapping_add(lines.input(line, tap_lines.start));
        let source = source_line.wrapping_mul(columns.inputs).wrapping_add(columns.input(column, tap_columns.start));
        let window = Window {
            counts: [tap_lines.len(), tap_columns.len()],
            x_start: source.wrapping_mul(pitch),
            x_steps: steps,
            weights_start: (tap_lines.start * columns.taps + tap_columns.start) * inputs,
            weights_line: columns.taps * inputs,
            inputs: *inputs,
        };
        let mut first = 0;
        while first < *channels {
            // A last, single channel is computed twice.
            let pair = [first, (first + 1).min(channels - 1)];
            let (image, _) = <[f32]>::ref_from_prefix(call.arena.get(x.offset()..)?).ok()?;
            let operands = |channel: usize| {
                Some((image.get(channel.checked_div(group_outputs)? * inputs..)?, weights_data.get(channel * depth..)?))
            };
            let sums = window.sums(operands(pair[0])?, operands(pair[1])?)?;
            for (channel, sum) in pair.into_iter().zip(sums) {
                call.set(pixel * channels + channel, activate(&activation, sum + f32::at(bias, channel)?))?;
            }
            first += 2;
        }
    }
    Some(())
}

/// The taps of one pixel's window that lie on the image. All distances are in elements.
struct Window {
    counts: [usize; 2],
    x_start: usize,
    x_steps: [usize; 2],
    weights_start: usize,
    weights_line: usize,
    inputs: usize,
}

/// One channel's inputs and weights.
type Operands<'a> = (&'a [f32], &'a [f32]);

impl Window {
    #[inline(never)]
    fn sums(&self, (a_x, a_weights): Operands<'_>, (b_x, b_weights): Operands<'_>) -> Option<[f32; 2]> {
        let ([mut a0, mut a1, mut a2, mut a3, mut a4, mut a5, mut a6, mut a7], n) = ([0.0; LANES], self.inputs);
        let [mut b0, mut b1, mut b2, mut b3, mut b4, mut b5, mut b6, mut b7] = [0.0; LANES];
        // Spelled out, because firmware is built for size and the compiler would leave the lanes in memory.
        macro_rules! each_lane {
            ($step:ident) => {
                $step!(0 a0 b0, 1 a1 b1, 2 a2 b2, 3 a3 b3, 4 a4 b4, 5 a5 b5, 6 a6 b6, 7 a7 b7)
            };
        }
        let shares_inputs = core::ptr::eq(a_x, b_x);
        for line in 0..self.counts[0] {
            let mut x = self.x_start.wrapping_add(line.wrapping_mul(self.x_steps[0]));
            let mut weight = self.weights_start + line * self.weights_line;
            for _ in 0..self.counts[1] {
                let (mut p, mut q) = (a_x.get(x..)?.get(..n)?, b_x.get(x..)?.get(..n)?);
                let (mut v, mut w) = (a_weights.get(weight..)?.get(..n)?, b_weights.get(weight..)?.get(..n)?);
                if shares_inputs {
                    let (chunks, rest) = p.as_chunks::<LANES>();
                    for ((x, v), w) in chunks.iter().zip(v.as_chunks::<LANES>().0).zip(w.as_chunks::<LANES>().0) {
                        macro_rules! whole {
                            ($($i:literal $a:ident $b:ident),*) => {{ $($a += x[$i] * v[$i]; $b += x[$i] * w[$i];)* }};
                        }
                        each_lane!(whole);
                    }
                    (p, q, v, w) = (rest, rest, v.get(n - rest.len()..)?, w.get(n - rest.len()..)?);
                }
                let mut terms = p.iter().zip(v).zip(q.iter().zip(w));
                loop {
                    macro_rules! partial {
                        ($($i:literal $a:ident $b:ident),*) => {{ $(
                            let Some(((p, v), (q, w))) = terms.next() else { break };
                            ($a, $b) = ($a + p * v, $b + q * w);
                        )* }};
                    }
                    each_lane!(partial);
                }
                (x, weight) = (x.wrapping_add(self.x_steps[1]), weight + n);
            }
        }
        Some([a0 + a1 + a2 + a3 + a4 + a5 + a6 + a7, b0 + b1 + b2 + b3 + b4 + b5 + b6 + b7])
    }
}
