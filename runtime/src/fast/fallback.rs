//! Runs any quantised filter in little code: any packing, four-bit weights, groups, and no scratch.

use super::filter::{Filter, Geometry};

#[inline(never)]
pub(super) fn run(filter: &Filter<'_>) -> Option<()> {
    for pixel in 0..filter.geometry.pixels() {
        (0..filter.geometry.channels).try_for_each(|channel| compute(filter, pixel, channel))?;
    }
    Some(())
}

/// Writes one result.
#[inline(never)]
pub(super) fn compute(filter: &Filter<'_>, pixel: usize, channel: usize) -> Option<()> {
    let Geometry { lines, columns, inputs, channels, groups, .. } = &filter.geometry;
    let [image, line, column] = filter.geometry.place(pixel)?;
    let first_input = channel.checked_div(channels.checked_div(*groups)?)? * inputs;
    // A channel's weights come in runs, with the other channels of its block in between.
    let run = usize::from(filter.packing.reduction_block.max(1));
    let between = usize::from(filter.packing.output_block.saturating_sub(1)) * run;
    let (mut position, mut left) = (filter.packing.position(channel, 0, filter.geometry.depth()), run);
    let mut sum = i32::from_le_bytes(*filter.bias.get(channel)?);
    // The first weight of a pair, while the second is to come.
    let mut waiting = None;
    for tap_line in 0..lines.taps {
        for tap_column in 0..columns.taps {
            let (y, x) = (lines.input(line, tap_line), columns.input(column, tap_column));
            let is_inside = y < lines.inputs && x < columns.inputs;
            let start =
                is_inside.then(|| ((image * lines.inputs + y) * columns.inputs + x) * filter.x.pitch + first_input);
            for index in 0..*inputs {
                let x = match (start, filter.constant_input) {
                    (None, _) => filter.input_zero,
                    (Some(start), None) => filter.x.cells.get(start + index)?.get().cast_signed(),
                    (Some(start), Some(data)) => data.get(start + index)?.cast_signed(),
                };
                let weight = match filter.geometry.has_nibbles {
                    true => filter.weights.get(position / 2)?.cast_signed() << (4 - position % 2 * 4) >> 4,
                    false => filter.weights.get(position)?.cast_signed(),
                };
                sum = sum.wrapping_add(i32::from(x) * (i32::from(weight) - i32::from(filter.weight_zero_point)));
                match waiting.take() {
                    Some(first) => sum = sum.wrapping_add(first * i32::from(weight)),
                    None => waiting = Some(i32::from(weight) * i32::from(filter.adds_pairs)),
                }
                (position, left) = if left == 1 { (position + 1 + between, run) } else { (position + 1, left - 1) };
            }
        }
    }
    filter.finish(pixel, channel, sum)
}
