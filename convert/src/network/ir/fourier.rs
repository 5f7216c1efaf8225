//! Fourier transforms, as products with a stored basis.

use std::f64::consts::TAU;

use super::{Graph, Id};
use crate::network::problem::Result;

/// A discrete Fourier transform of `len` points.
#[derive(Clone, Copy)]
pub(crate) struct Fourier {
    pub(crate) len: u32,
    /// Leaves out the upper half of the spectrum, which mirrors the lower for a real signal.
    pub(crate) is_one_sided: bool,
    pub(crate) is_inverse: bool,
}

impl Fourier {
    pub(crate) fn bins(self) -> u32 {
        if self.is_one_sided { self.len / 2 + 1 } else { self.len }
    }
}

impl Graph {
    /// From `[.., points, parts]` to `[.., bins, 2]`. A real signal has one part. It is cut, or padded with zeros.
    pub(crate) fn fourier(&mut self, x: Id, transform: Fourier) -> Result<Id> {
        let [ref outer @ .., points, parts] = *self.shape(x) else { refuse!("{} is not a signal", self.ty(x)) };
        let points = points.min(transform.len);
        let basis = self.fourier_basis(transform, points, parts)?;
        let weights = self.reshape(basis, &[2 * transform.bins(), points * parts])?;
        let cut = self.slice_axis(x, outer.len(), 0, points)?;
        let rows = self.reshape(cut, &[outer, &[points * parts]].concat())?;
        let spectrum = self.dense(rows, weights, None)?;
        self.reshape(spectrum, &[outer, &[transform.bins(), 2]].concat())
    }

    /// `[2 * bins, 1, points, parts]`: what each part of each point adds to the two parts of each bin.
    pub(crate) fn fourier_basis(&mut self, transform: Fourier, points: u32, parts: u32) -> Result<Id> {
        let Fourier { len, is_inverse, .. } = transform;
        require!((1..=u16::MAX.into()).contains(&len), "its length is {len}, and must be from 1 to 65535");
        require!(parts == 1 || parts == 2, "its signal has {parts} parts, and so is neither real nor complex");
        let (gain, direction) = if is_inverse { (1.0 / f64::from(len), 1.0) } else { (1.0, -1.0) };
        // A quarter turn is exact, so that what should vanish does.
        let snapped = |part: f64| if part.abs() < 1e-12 { 0.0 } else { (gain * part) as f32 };
        let turns = (0..len).map(|step| libm::sincos(direction * TAU * f64::from(step) / f64::from(len)));
        let turns: &Vec<_> = &turns.map(|(sin, cos)| (snapped(sin), snapped(cos))).collect();
        let row = |row: u32| {
            (0..points).flat_map(move |point| {
                let (sin, cos) = turns[(row / 2 * point % len) as usize];
                [[cos, -sin], [sin, cos]][row as usize % 2].into_iter().take(parts as usize)
            })
        };
        self.collect([2 * transform.bins(), 1, points, parts], (0..2 * transform.bins()).flat_map(row))
    }
}
