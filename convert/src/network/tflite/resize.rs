//! TFLite's resizes.

use cbm_writer::format::ElementType;
use cbm_writer::format::op::{BinaryFn, Op, UnaryFn};

use super::node::Node;
use crate::network::ir::{Id, Operands, sizes};
use crate::network::problem::Result;

/// One axis of a resize.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    from: u32,
    to: u32,
    align_corners: bool,
    half_pixel_centers: bool,
}

impl Stretch {
    /// The two axes, with the flags that start at option `slot`.
    fn both(n: &mut Node<'_, '_>, slot: usize) -> Result<[Self; 2]> {
        let (x, size) = (n.input(0)?, sizes(&n.list(1, "the new size")?)?);
        let ([_, height, width, _], &[lines @ (1..), columns @ (1..)]) = (n.dims(x)?, &*size) else {
            refuse!("{size} is not a height and a width")
        };
        let (align_corners, half_pixel_centers) = (n.option(slot, false)?, n.option(slot + 1, false)?);
        let stretch = |axis, from, to| Self { axis, from, to, align_corners, half_pixel_centers };
        Ok([stretch(1, height, lines), stretch(2, width, columns)])
    }

    /// The input distance, and the output distance that it maps to.
    fn distances(self) -> (i64, i64) {
        let ends = i64::from(self.align_corners && self.to > 1);
        (i64::from(self.from) - ends, i64::from(self.to) - ends)
    }

    fn scaled(self, output: u32) -> f32 {
        let (from, to) = self.distances();
        (output as f32 + if self.half_pixel_centers { 0.5 } else { 0.0 }) * (from as f32 / to as f32)
    }

    /// The two neighbours of an output, and the second one's weight in 1024ths.
    fn fixed_point(self, output: u32) -> [i32; 3] {
        let (from, to) = self.distances();
        let step = (1024 * from + to / 2) / to;
        let place = (i64::from(output) * step + if self.half_pixel_centers { step / 2 - 512 } else { 0 }).max(0);
        let index = |index: i64| index.min(i64::from(self.from) - 1) as i32;
        [index(place / 1024), index((place + 1023) / 1024), (place % 1024) as i32]
    }
}

pub(super) fn nearest(n: &mut Node<'_, '_>) -> Result<Id> {
    let x = n.input(0)?;
    Stretch::both(n, 0)?.into_iter().rev().try_fold(x, |x, stretch| {
        let round = if stretch.align_corners { f32::round } else { f32::floor };
        n.resize_nearest(x, stretch.axis, stretch.to, |output| round(stretch.scaled(output)) as i64)
    })
}

pub(super) fn bilinear(n: &mut Node<'_, '_>) -> Result<Id> {
    let (x, stretches) = (n.input(0)?, Stretch::both(n, 2)?);
    let stored = n.declared_input(0)?.element()?;
    if stored == ElementType::I8 {
        let mut table = |s: Stretch| n.collect([s.to, 3], (0..s.to).flat_map(|output| s.fixed_point(output)));
        let (rows, columns) = (table(stretches[0])?, table(stretches[1])?);
        return n.node(Op::QBilinear, &[x, rows, columns]);
    }
    if stored == ElementType::F32 {
        return interpolate(n, x, stretches);
    }
    // Unsigned bytes are interpolated as floats, and rounded up from a half.
    let (ty, floats) = (n.ty(x), n.cast(x, ElementType::F32)?);
    let resized = interpolate(n, floats, stretches)?;
    let raised = n.binary_scalar(BinaryFn::ADD, resized, 0.5)?;
    let rounded = n.unary(UnaryFn::FLOOR, raised)?;
    n.cast_quantized(rounded, ty.element, ty.quantization)
}

fn interpolate(n: &mut Node<'_, '_>, x: Id, stretches: [Stretch; 2]) -> Result<Id> {
    stretches.into_iter().filter(|stretch| stretch.from != stretch.to).try_fold(x, |x, stretch| {
        n.resize_weighted(x, stretch.axis, [stretch.to, 2], |output| {
            let place = f64::from(stretch.scaled(output) - if stretch.half_pixel_centers { 0.5 } else { 0.0 });
            let (below, share) = (place.floor() as i64, place - place.floor());
            vec![(below, 1.0 - share), (below + 1, share)]
        })
    })
}
