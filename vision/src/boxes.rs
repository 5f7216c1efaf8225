//! Boxes, and non-maximum suppression.

use crate::Error;

/// A box's edges in pixels, from the top left corner of the top left pixel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The least x.
    pub left: f32,
    /// The least y.
    pub top: f32,
    /// The greatest x.
    pub right: f32,
    /// The greatest y.
    pub bottom: f32,
}

impl Bounds {
    pub(crate) fn area(&self) -> f32 {
        (self.right - self.left).max(0.0) * (self.bottom - self.top).max(0.0)
    }

    /// Intersection over union.
    fn overlap(&self, other: &Self) -> f32 {
        let (left, top) = (self.left.max(other.left), self.top.max(other.top));
        let shared = Self { left, top, right: self.right.min(other.right), bottom: self.bottom.min(other.bottom) };
        shared.area() / (self.area() + other.area() - shared.area())
    }
}

/// One object that was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// Its likeliest class, counted from 0.
    pub class: u32,
    /// That class's score.
    pub score: f32,
    /// Where it is.
    pub bounds: Bounds,
}

/// Which boxes to keep.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Thresholds {
    /// A box needs a score above this. The default is 0.25.
    pub score: f32,
    /// A box is dropped if its intersection over union with a better one of its class is above this: 0.45.
    pub overlap: f32,
    /// The most boxes to keep: 300.
    pub count: usize,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { score: 0.25, overlap: 0.45, count: 300 }
    }
}

impl Thresholds {
    /// Checks that the score and the overlap are from 0 to 1.
    pub fn check(&self) -> Result<(), Error> {
        let stray = [self.score, self.overlap].into_iter().find(|value| !(0.0..=1.0).contains(value));
        stray.map_or(Ok(()), |value| Err(Error::Threshold(value)))
    }
}

/// Moves the candidates that no better one suppresses to `kept`, best first. Of equals, the lower number wins.
pub(crate) fn suppress(candidates: &mut Vec<(usize, Detection)>, thresholds: &Thresholds, kept: &mut Vec<Detection>) {
    candidates.sort_unstable_by(|(i, a), (j, b)| b.score.total_cmp(&a.score).then(i.cmp(j)));
    for (_, found) in candidates.drain(..) {
        if kept.len() == thresholds.count {
            break;
        }
        let hides = |better: &Detection| {
            better.class == found.class && better.bounds.overlap(&found.bounds) > thresholds.overlap
        };
        if !kept.iter().any(hides) {
            kept.push(found);
        }
    }
}
