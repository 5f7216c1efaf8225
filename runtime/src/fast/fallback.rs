//! Runs any quantised filter in little code: any packing, four-bit weights, groups, and no scratch.

use super::filter::{Filter, Geometry};
use crate::format::Packing;

/// What the drivers do not deal with.
pub(super) struct Unusual<'c> {
    pub(super) packing: Packing,
    pub(super) has_nibbles: bool,
    pub(super) weight_zero_point: i8,
    pub(super) constant_input: Option<&'c [u8]>,
}

#[inline(never)]
pub(super) fn run(filter: &Filter<'_>, unusual: &Unusual<'_>) -> Option<()> {
    let Geometry { lines, columns, channels, .. } = &filter.geometry;
    for pixel in 0..filter.geometry.pixels() {
        let (row, column) = (pixel.checked_div(columns.outputs)?, pixel.checked_rem(columns.outputs)?);
        let place = [row.checked_div(lines.outputs)?, row.checked_rem(lines.outputs)?, column];
        for (channel, &bias) in filter.bias.iter().enumerate().take(*channels) {
            let sum = sum(filter, unusual, &place, channel)?.wrapping_add(i32::from_le_bytes(bias));
            filter.finish(pixel, channel, sum)?;
        }
    }
    Some(())
}

#[inline(never)]
fn sum(filter: &Filter<'_>, unusual: &Unusual<'_>, &[image, line, column]: &[usize; 3], channel: usize) -> Option<i32> {
    let Geometry { lines, columns, inputs, channels, groups, .. } = &filter.geometry;
    let first_input = channel.checked_div(channels.checked_div(*groups)?)? * inputs;
    // A channel's weights come in runs, with the other channels of its block in between.
    let run = usize::from(unusual.packing.reduction_block.max(1));
    let between = usize::from(unusual.packing.output_block.saturating_sub(1)) * run;
    let (mut position, mut left) = (unusual.packing.position(channel, 0, filter.geometry.depth()), run);
    let mut sum = 0i32;
    for tap_line in 0..lines.taps {
        for tap_column in 0..columns.taps {
            let (y, x) = (lines.input(line, tap_line), columns.input(column, tap_column));
            let is_inside = y < lines.inputs && x < columns.inputs;
            let start =
                is_inside.then(|| ((image * lines.inputs + y) * columns.inputs + x) * filter.x.pitch + first_input);
            for index in 0..*inputs {
                let x = match (start, unusual.constant_input) {
                    (None, _) => filter.input_zero,
                    (Some(start), None) => filter.x.cells.get(start + index)?.get().cast_signed(),
                    (Some(start), Some(data)) => data.get(start + index)?.cast_signed(),
                };
                let weight = match unusual.has_nibbles {
                    true => filter.weights.get(position / 2)?.cast_signed() << (4 - position % 2 * 4) >> 4,
                    false => filter.weights.get(position)?.cast_signed(),
                };
                sum = sum.wrapping_add(i32::from(x) * (i32::from(weight) - i32::from(unusual.weight_zero_point)));
                (position, left) = if left == 1 { (position + 1 + between, run) } else { (position + 1, left - 1) };
            }
        }
    }
    Some(sum)
}
