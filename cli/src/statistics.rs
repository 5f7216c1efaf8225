//! A summary of a tensor's values.

use std::fmt;

use serde::Serialize;

use crate::wording::{grouped, number};

/// Infinities and NaNs are counted, and left out of the rest.
#[derive(Serialize)]
pub(crate) struct Statistics {
    min: f64,
    max: f64,
    mean: f64,
    std: f64,
    zeros: u64,
    not_finite: u64,
}

impl Statistics {
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        let (mut min, mut max, mut zeros, mut not_finite) = (f64::NAN, f64::NAN, 0, 0);
        // Sums about the first value keep their precision when the spread is small beside the mean.
        let (mut origin, mut finite, mut sum, mut squares) = (None, 0.0, 0.0, 0.0);
        for value in values {
            if !value.is_finite() {
                not_finite += 1;
                continue;
            }
            let offset = value - *origin.get_or_insert(value);
            (min, max, zeros) = (min.min(value), max.max(value), zeros + u64::from(value == 0.0));
            (finite, sum, squares) = (finite + 1.0, sum + offset, squares + offset * offset);
        }
        let (shift, origin) = (sum / finite, origin.unwrap_or(f64::NAN));
        let std = (squares / finite - shift * shift).abs().sqrt();
        Self { min, max, mean: origin + shift, std, zeros, not_finite }
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [min, max, mean, std] = [self.min, self.max, self.mean, self.std].map(number);
        write!(f, "min {min}, max {max}, mean {mean}, std {std}, zeros {}", grouped(self.zeros))?;
        if self.not_finite > 0 {
            write!(f, ", infinite or NaN {}", grouped(self.not_finite))?;
        }
        Ok(())
    }
}
