//! Matrix products. Sixteen columns of a row-major matrix are a block of weights as they stand.

use super::arithmetic::Float;
use super::patch::Patch;
use super::product::{Product, blocks_at_once};
use super::tiling::MOST_PIXELS;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, Panel};
use crate::simd::node::Node;
use crate::simd::tasks::{part, share};

pub(in crate::simd) fn mat_mul<V: Isa>(v: V, node: &Node<'_>) -> Option<()> {
    let (a, b, output, arithmetic) = (node.input(0)?, node.input(1)?, node.output, Float::PLAIN);
    let ([batch @ .., height, width], depth) = (output.dims(), a.operand.row_len()) else { return None };
    let (height, width, matrices) = (*height as usize, *width as usize, output.rows / *height as usize);
    let last_block = width.checked_sub(LANES)?;
    let workers = node.workers(output.rows * width.div_ceil(LANES) * depth);
    let bands =
        height.div_ceil(MOST_PIXELS).max(if workers > 1 { (2 * workers).div_ceil(matrices) } else { 1 }).min(height);
    let (a_steps, b_steps) = (a.steps(), b.steps());
    share(workers, matrices * bands, &|_, tasks| {
        let mut patch = Patch { runs: [1, depth], ..Patch::EMPTY };
        for task in tasks {
            let (matrix, band) = (task / bands, part(height, bands, task % bands));
            let (mut rest, mut a_offset, mut b_offset) = (matrix, 0, 0);
            for ((&dim, a_step), b_step) in batch.iter().zip(a_steps).zip(b_steps).rev() {
                let index = rest % dim as usize;
                (a_offset, b_offset) = (a_offset + index * a_step as usize, b_offset + index * b_step as usize);
                rest /= dim as usize;
            }
            patch.pixels = band.len();
            for (pixel, row) in patch.sources.iter_mut().zip(&mut patch.targets).zip(band.start..) {
                let row = row.min(band.end - 1);
                (*pixel.0, *pixel.1) = (a.row(row).wrapping_add(a_offset), output.row(matrix * height + row));
            }
            let mut done = 0;
            while done < width {
                // A last block that is not whole moves back, so that it reads nothing past the matrix.
                let (block, blocks) = (done.min(last_block), blocks_at_once::<V>(((width - done) / LANES).max(1)));
                let weights =
                    Panel { start: b.start.at(b_offset + block * size_of::<f32>()), step: b.pitch, block: BLOCK_STEP };
                // SAFETY: by the operator's rules, `b` has a row for each of the `depth` floats in a row of `a`.
                // The blocks lie in those rows, and this task alone has the band.
                unsafe {
                    Product {
                        arithmetic,
                        patch: &patch,
                        first_input: 0,
                        offsets: &[],
                        weights,
                        block,
                        channels: done..width,
                    }
                    .run(v, blocks)
                };
                done = block + blocks * LANES;
            }
        }
    });
    Some(())
}
