//! ONNX's `Resize` and `Upsample`, worked out to a table of sources for each axis.

use cbm_writer::format::op::{Op, Quantize, Rounding};

use super::node::Node;
use crate::network::ir::{Id, Operands, Tap, axis_index};
use crate::network::problem::Result;

/// One axis of a resize.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    from: u32,
    to: u32,
    scale: f64,
}

struct Method<'m> {
    mode: &'m str,
    coordinates: &'m str,
    rounding: &'m str,
    antialias: bool,
    exclude_outside: bool,
    cubic_coefficient: f64,
}

pub(super) fn upsample(n: &mut Node<'_, '_>) -> Result<Id> {
    let scales = match n.optional(1)? {
        Some(scales) => n.numbers(scales, "the scales")?,
        None => n.floats("scales")?.ok_or("it has no scales")?.iter().map(|&scale| scale.into()).collect(),
    };
    let (x, method) = (n.input(0)?, Method { coordinates: "asymmetric", rounding: "by_direction", ..Method::of(n)? });
    let stretches = by_scales(n, x, &(0..n.rank(x)).collect::<Vec<_>>(), &scales)?;
    method.apply(n, x, stretches)
}

pub(super) fn resize(n: &mut Node<'_, '_>) -> Result<Id> {
    if n.opset() < 11 {
        return upsample(n);
    }
    let x = n.input(0)?;
    let axes: Vec<usize> = match n.ints("axes")? {
        Some(axes) => axes.iter().map(|&axis| axis_index(axis, n.rank(x))).collect::<Result<_>>()?,
        None => (0..n.rank(x)).collect(),
    };
    let stretches = match (n.optional(3)?.filter(|&sizes| n.len(sizes) > 0), n.optional(2)?) {
        (Some(sizes), _) => {
            let sizes = n.numbers(sizes, "the sizes")?;
            by_sizes(n, x, &axes, &sizes)?
        }
        (None, Some(scales)) => {
            let scales = n.numbers(scales, "the scales")?;
            by_scales(n, x, &axes, &scales)?
        }
        (None, None) => refuse!("it has neither scales nor sizes"),
    };
    Method::of(n)?.apply(n, x, stretches)
}

fn by_scales(n: &Node<'_, '_>, x: Id, axes: &[usize], scales: &[f64]) -> Result<Vec<Stretch>> {
    require!(scales.len() == axes.len(), "it has {} scales or sizes for {} axes", scales.len(), axes.len());
    let stretch = |(&axis, &scale): (&usize, &f64)| {
        let from = n.shape(x)[axis];
        // In `f32`, as the exporter meant it: 10 times 0.7 must give 7.
        Stretch { axis, from, to: (from as f32 * scale as f32) as u32, scale }
    };
    Ok(axes.iter().zip(scales).map(stretch).collect())
}

fn by_sizes(n: &Node<'_, '_>, x: Id, axes: &[usize], sizes: &[f64]) -> Result<Vec<Stretch>> {
    let mut stretches = by_scales(n, x, axes, sizes)?;
    for (stretch, &size) in stretches.iter_mut().zip(sizes) {
        (stretch.to, stretch.scale) = (size as u32, size / f64::from(stretch.from));
    }
    let scales = stretches.iter().map(|stretch| stretch.scale);
    let common = match n.word("keep_aspect_ratio_policy", "stretch")? {
        "not_larger" => scales.reduce(f64::min),
        "not_smaller" => scales.reduce(f64::max),
        _ => None,
    };
    if let Some(scale) = common {
        stretches.iter_mut().for_each(|stretch| {
            (stretch.to, stretch.scale) = ((scale * f64::from(stretch.from)).round() as u32, scale)
        });
    }
    Ok(stretches)
}

impl<'m> Method<'m> {
    fn of(n: &Node<'_, 'm>) -> Result<Self> {
        Ok(Self {
            mode: n.word("mode", "nearest")?,
            coordinates: n.word("coordinate_transformation_mode", "half_pixel")?,
            rounding: n.word("nearest_mode", "round_prefer_floor")?,
            antialias: n.flag("antialias", false)?,
            exclude_outside: n.flag("exclude_outside", false)?,
            cubic_coefficient: n.float("cubic_coeff_a", -0.75)?.into(),
        })
    }

    fn apply(&self, n: &mut Node<'_, '_>, mut x: Id, stretches: Vec<Stretch>) -> Result<Id> {
        require!(n.len(x) > 0, "its input is empty");
        // ONNX Runtime copies a tensor that keeps its shape, whatever the scales.
        if stretches.iter().all(|stretch| stretch.from == stretch.to) {
            return Ok(x);
        }
        let ty = n.ty(x);
        if let Some(quantization) = ty.quantization.filter(|_| self.mode != "nearest") {
            let real = n.dequantize(x)?;
            let resized = self.apply(n, real, stretches)?;
            let quantize = Quantize { to: ty.element, rounding: Rounding::TO_EVEN };
            return n.quantized_node(Op::Quantize(quantize), &[resized], quantization);
        }
        // The last axis goes first, while the tensor is small: its copies are the shortest.
        for stretch in stretches.into_iter().rev().filter(|stretch| stretch.scale != 1.0 || stretch.from != stretch.to)
        {
            let Stretch { axis, to, scale, .. } = stretch;
            require!(to > 0 && scale.is_finite(), "a scale of {scale} leaves no output");
            x = if self.mode == "nearest" {
                n.resize_nearest(x, axis, to, |output| self.nearest(stretch, output))?
            } else {
                let narrowing = if self.antialias { scale.min(1.0) } else { 1.0 };
                let radius = (if self.mode == "cubic" { 2.0 } else { 1.0 } / narrowing).ceil() as u32;
                let size = [to, radius.saturating_mul(2)];
                n.resize_weighted(x, axis, size, |output| self.taps(stretch, output, radius.into(), narrowing))?
            };
        }
        Ok(x)
    }

    /// Where an output lies among the inputs.
    fn place(&self, Stretch { from, to, scale, .. }: Stretch, output: u32) -> f64 {
        let (from, to, output) = (f64::from(from), f64::from(to), f64::from(output));
        let centered = (output + 0.5) / scale - 0.5;
        match self.coordinates {
            "align_corners" | "pytorch_half_pixel" if to == 1.0 => 0.0,
            "align_corners" => output * (from - 1.0) / (to - 1.0),
            "asymmetric" => output / scale,
            "tf_half_pixel_for_nn" => centered + 0.5,
            "half_pixel_symmetric" => centered + (from - to / scale) / 2.0,
            _ => centered,
        }
    }

    fn nearest(&self, stretch: Stretch, output: u32) -> i64 {
        // Scales are `f32`, so a place that is whole or halfway in exact arithmetic is only nearly so here.
        let place = f64::from(self.place(stretch, output) as f32);
        let index = match self.rounding {
            "round_prefer_floor" => (place - 0.5).ceil(),
            "round_prefer_ceil" => (place + 0.5).floor(),
            "ceil" => place.ceil(),
            "by_direction" if stretch.scale < 1.0 => place.ceil(),
            _ => place.floor(),
        };
        index as i64
    }

    /// The inputs within `radius`, weighted by a filter that is `1 / narrowing` times its usual width.
    fn taps(&self, stretch: Stretch, output: u32, radius: i64, narrowing: f64) -> Vec<Tap> {
        let place = self.place(stretch, output);
        let weight = |index: i64| {
            let (distance, a) = ((index as f64 - place).abs() * narrowing, self.cubic_coefficient);
            match self.mode {
                _ if self.exclude_outside && !(0..stretch.from.into()).contains(&index) => 0.0,
                "cubic" if distance <= 1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
                "cubic" if distance < 2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
                _ => (1.0 - distance).max(0.0),
            }
        };
        let below = place.floor() as i32;
        let indices = i64::from(below) + 1 - radius..=i64::from(below) + radius;
        let total: f64 = indices.clone().map(weight).sum();
        indices.map(|index| (index, weight(index) / total)).collect()
    }
}
