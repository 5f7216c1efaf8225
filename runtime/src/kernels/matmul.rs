//! The product of two matrices, neither of which need be a constant.

use super::walk;
use crate::call::Call;
use crate::format::Element;

/// The columns that are summed side by side, so that the second matrix is read along its rows.
const COLUMNS: usize = 32;

pub(super) fn mat_mul(call: &mut Call<'_>) -> Option<()> {
    let (a, b, shape) = (call.input(0)?, call.input(1)?, call.output.ty.shape);
    let (depth, width) = (a.row_len(), b.row_len());
    let (a_strides, b_strides) = (walk::strides(&a.ty.shape), walk::strides(&b.ty.shape));
    walk::indices(walk::leading(&shape), |row, index| {
        let (a_row, b_matrix) = (walk::position(index, &a_strides), walk::position(index.split_last()?.1, &b_strides));
        for first in (0..width).step_by(COLUMNS) {
            let mut sums = [0.0; COLUMNS];
            let sums = sums.get_mut(..COLUMNS.min(width - first))?;
            for (k, a) in f32::decode(a.read(call.arena, a_row, depth)?).enumerate() {
                let b_row = f32::decode(b.read(call.arena, b_matrix + k * width + first, sums.len())?);
                sums.iter_mut().zip(b_row).for_each(|(sum, b)| *sum += a * b);
            }
            (row * width + first..).zip(sums).try_for_each(|(to, sum)| call.set(to, *sum))?;
        }
        Some(())
    })
}
