//! Turns a YOLOv8 output into boxes.

use std::ops::RangeInclusive;

use cbm_runtime::format::{Element, ElementType};
use cbm_runtime::reader::Graph;

use crate::boxes::suppress;
use crate::error::check_length;
use crate::head::{BOX_VALUES, Head};
use crate::{Bounds, Detection, Error, Placement, Thresholds};

/// What a sigmoid can give, with room for quantisation.
const PROBABILITIES: RangeInclusive<f32> = -0.1..=1.1;

/// Cells whose best scores are sought together, a class at a time.
const BLOCK: usize = 1024;

/// Decodes the output of a YOLOv8 detector, or of a later model with the same head, and suppresses duplicates.
pub struct Decoder {
    head: Head,
    thresholds: Thresholds,
    /// Each with its cell.
    candidates: Vec<(usize, Detection)>,
    kept: Vec<Detection>,
}

impl Decoder {
    /// A decoder for a graph with one image input, and one `f32`, `i8` or `u8` output.
    ///
    /// The output must be `[1, 4 + classes, cells]` or its transpose, with the cells of grids at strides 8 to 32, and
    /// perhaps 4 and 64. The file must vouch for the classes, with as many labels or with the metadata `task = detect`.
    pub fn new(graph: Graph<'_>, thresholds: Thresholds) -> Result<Self, Error> {
        thresholds.check()?;
        let head = Head::of(graph)?;
        let (candidates, kept) = (Vec::with_capacity(head.cells), Vec::with_capacity(head.cells.min(thresholds.count)));
        Ok(Self { head, thresholds, candidates, kept })
    }

    /// The objects in `output`, best first, in the pixels of the frame that `placement` is for. It never allocates.
    pub fn decode(&mut self, output: &[u8], placement: &Placement) -> Result<&[Detection], Error> {
        check_length(&self.head.ty, output)?;
        self.candidates.clear();
        self.kept.clear();
        let mapping = self.head.ty.quantization;
        let real = |stored: i32| mapping.map_or(stored as f32, |mapping| mapping.real(stored));
        match self.head.ty.element {
            ElementType::I8 => self.gather(output, |stored: i8| real(stored.into())),
            ElementType::U8 => self.gather(output, |stored: u8| real(stored.into())),
            _ => self.gather(output, |stored: f32| stored),
        }?;
        suppress(&mut self.candidates, &self.thresholds, &mut self.kept);
        self.kept.iter_mut().for_each(|found| found.bounds = placement.to_frame(found.bounds));
        self.kept.retain(|found| found.bounds.area() > 0.0);
        Ok(&self.kept)
    }

    /// Scores are compared as stored, so that only each cell's best is dequantised.
    fn gather<T>(&mut self, output: &[u8], real: impl Fn(T) -> f32) -> Result<(), Error>
    where
        T: Element + Default + PartialOrd,
    {
        let (head, elements) = (&self.head, T::encoded(output));
        let stored = |cell, value| T::from_le(elements[head.index(cell, value)]);
        let [x_unit, y_unit] = units(head, |cell, value| real(stored(cell, value)))?;
        let mut block = [T::default(); BLOCK];
        for first in (0..head.cells).step_by(BLOCK) {
            let bests = &mut block[..BLOCK.min(head.cells - first)];
            best_scores(head, elements, first, bests);
            for (cell, &best) in (first..).zip(&*bests) {
                let score = real(best);
                if !PROBABILITIES.contains(&score) {
                    return Err(Error::NotProbabilities(score));
                }
                if score > self.thresholds.score {
                    let class = (0..head.classes).take_while(|class| stored(cell, BOX_VALUES + class) != best).count();
                    let [x, y, width, height] = [0, 1, 2, 3].map(|value| real(stored(cell, value)));
                    let (left, right) = ((x - width / 2.0) * x_unit, (x + width / 2.0) * x_unit);
                    let (top, bottom) = ((y - height / 2.0) * y_unit, (y + height / 2.0) * y_unit);
                    let bounds = Bounds { left, top, right, bottom };
                    self.candidates.push((cell, Detection { class: class as u32, score, bounds }));
                }
            }
        }
        Ok(())
    }
}

/// The highest score of each cell from `first` on, read in the order of memory.
fn best_scores<T: Element + PartialOrd>(head: &Head, elements: &[T::Bytes], first: usize, bests: &mut [T]) {
    let higher = |best: T, score: &T::Bytes| if T::from_le(*score) > best { T::from_le(*score) } else { best };
    let run = |cell, class, len| &elements[head.index(cell, BOX_VALUES + class)..][..len];
    for (cell, best) in (first..).zip(bests.iter_mut()) {
        let scores = run(cell, 0, if head.has_cells_last { 1 } else { head.classes });
        *best = scores.iter().fold(T::from_le(scores[0]), higher);
    }
    if head.has_cells_last {
        for class in 1..head.classes {
            let scores = run(first, class, bests.len());
            bests.iter_mut().zip(scores).for_each(|(best, score)| *best = higher(*best, score));
        }
    }
}

/// The input pixels in one unit of x and of y. ONNX exports count in pixels and TFLite ones in fractions of the input,
/// and neither says so. But each cell's box is near that cell, so whatever the picture, the centres average about half
/// the input.
fn units(head: &Head, value: impl Fn(usize, usize) -> f32) -> Result<[f32; 2], Error> {
    let size = head.input_size.map(|side| side as f32);
    let centers = (0..head.cells).map(|cell| f64::from(value(cell, 0) + value(cell, 1)));
    let mean = (centers.sum::<f64>() / (2 * head.cells) as f64) as f32;
    let is_near_middle = |fraction: f32| (0.25..=1.0).contains(&fraction);
    match (is_near_middle(mean), is_near_middle(2.0 * mean / (size[0] + size[1]))) {
        (true, false) => Ok(size),
        (false, true) => Ok([1.0; 2]),
        _ => Err(Error::UnknownUnit(mean)),
    }
}
