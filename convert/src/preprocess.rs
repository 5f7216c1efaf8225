//! How an image becomes an input, pieced together from flags, metadata and the input's shape.

use cbm_runtime::format::wire::{Color, Layout, Normalization, Resize};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::reader::Contract;

use crate::Error;

/// The border that YOLO models, for which letterboxing is mostly done, are trained with.
const USUAL_FILL: u8 = 114;

/// What one source knows of an image input. The real input is `(pixel - mean) * scale`, for pixels from 0 to 255.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImageOptions {
    /// Which axis holds the colour channels.
    pub layout: Option<Layout>,
    /// Their order.
    pub color: Option<Color>,
    /// How an image of another size is fitted.
    pub resize: Option<Resize>,
    /// The pixel value of letterbox borders.
    pub fill: Option<u8>,
    /// One mean for all channels, or one for each.
    pub mean: Option<Vec<f32>>,
    /// One scale for all channels, or one for each.
    pub scale: Option<Vec<f32>>,
}

/// A complete recipe for one image input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Preprocessing {
    pub(crate) ty: TensorType,
    pub(crate) height: u32,
    pub(crate) width: u32,
    layout: Layout,
    color: Color,
    resize: Resize,
    fill: u8,
    normalization: Vec<Normalization>,
    /// What had to be assumed, or looks wrong, for the user to see.
    pub(crate) notes: Vec<String>,
}

impl From<Contract<'_>> for ImageOptions {
    fn from(Contract { layout, color, resize, fill, normalization }: Contract<'_>) -> Self {
        Self {
            layout: Some(layout),
            color: Some(color),
            resize: Some(resize),
            fill: (resize == Resize::LETTERBOX).then_some(fill),
            mean: Some(normalization.iter().map(|channel| channel.mean.get()).collect()),
            scale: Some(normalization.iter().map(|channel| channel.scale.get()).collect()),
        }
    }
}

impl ImageOptions {
    /// Whether nothing is known.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These options, with the gaps filled from `other`. Mean and scale make sense only together, so they go as a pair.
    pub fn or(self, other: Self) -> Self {
        let (mean, scale) = if self.has_values() { (self.mean, self.scale) } else { (other.mean, other.scale) };
        Self {
            layout: self.layout.or(other.layout),
            color: self.color.or(other.color),
            resize: self.resize.or(other.resize),
            fill: self.fill.or(other.fill),
            mean,
            scale,
        }
    }

    /// Completes the options for an input of type `ty`. No scaling is assumed, unless it is plain `u8` pixels.
    pub(crate) fn resolve(&self, ty: &TensorType) -> Result<Preprocessing, Error> {
        let (layout, [height, width, channels]) = self.geometry(ty)?;
        let takes_pixels = ty.element == ElementType::U8 && ty.quantization.is_none();
        if !self.has_values() && !takes_pixels {
            return Err(unknown_scaling(ty));
        }
        let mut notes = Vec::new();
        let color = match (self.color, channels) {
            (None | Some(Color::GRAY), 1) => Color::GRAY,
            (Some(color @ (Color::RGB | Color::BGR)), 3) => color,
            (Some(color), _) => {
                return Err(Error::Invalid(format!("the colour order {color} does not suit {ty}; change --color")));
            }
            (None, _) => {
                notes.push("assuming RGB; give --color bgr if the model was trained on OpenCV's order".into());
                Color::RGB
            }
        };
        let resize = self.resize.unwrap_or_else(|| {
            notes.push("assuming that images are stretched to fit; --resize also takes crop and letterbox".into());
            Resize::STRETCH
        });
        if !resize.is_known() {
            return Err(Error::Invalid(format!("the resize mode {resize} is from a newer CBM; give --resize")));
        }
        let fill = if resize == Resize::LETTERBOX { self.fill.unwrap_or(USUAL_FILL) } else { 0 };
        let means = per_channel("mean", self.mean.as_deref().unwrap_or(&[0.0]), channels)?;
        let scales = per_channel("scale", self.scale.as_deref().unwrap_or(&[1.0]), channels)?;
        let normalization: Vec<_> = means.zip(scales).map(|(mean, scale)| Normalization::new(mean, scale)).collect();
        notes.extend(range_mismatch(ty, &normalization));
        Ok(Preprocessing { ty: *ty, height, width, layout, color, resize, fill, normalization, notes })
    }

    pub(crate) fn has_values(&self) -> bool {
        self.mean.is_some() || self.scale.is_some()
    }

    /// The layout, with the height, width and channels.
    fn geometry(&self, ty: &TensorType) -> Result<(Layout, [u32; 3]), Error> {
        let (last, first) = match *ty.shape {
            [1, height, width] => ([height, width, 1], [height, width, 1]),
            [1, a, b, c] | [a, b, c] => ([a, b, c], [b, c, a]),
            _ => Default::default(),
        };
        let mut readings = [(Layout::CHANNELS_LAST, last), (Layout::CHANNELS_FIRST, first)]
            .into_iter()
            .filter(|&(layout, [_, _, channels])| matches!(channels, 1 | 3) && self.layout.is_none_or(|l| l == layout));
        match (readings.next(), readings.next()) {
            (Some(reading), None) => Ok(reading),
            (Some(reading), _) if last == first && last[2] == 1 => Ok(reading),
            (Some(_), _) => Err(Error::Invalid(format!("{ty} could have either layout; give --layout nhwc or nchw"))),
            (None, _) => Err(Error::Invalid(format!(
                "the input is {ty}, which is not one image with 1 or 3 channels{}; prepare it in NumPy, as a .npy file",
                self.layout.map(|layout| format!(" in {layout} layout")).unwrap_or_default()
            ))),
        }
    }
}

impl Preprocessing {
    /// The recipe as a file stores it.
    pub(crate) fn contract(&self) -> Contract<'_> {
        let Self { layout, color, resize, fill, .. } = *self;
        Contract { layout, color, resize, fill, normalization: &self.normalization }
    }
}

fn per_channel(what: &str, values: &[f32], channels: u32) -> Result<impl Iterator<Item = f32>, Error> {
    if (values.len() != 1 && values.len() != channels as usize) || !values.iter().all(|value| value.is_finite()) {
        return Err(Error::Invalid(format!(
            "the {what} is {values:?}; give one finite number, or one for each channel (the input has {channels})"
        )));
    }
    Ok(values.iter().copied().cycle().take(channels as usize))
}

/// The lowest and highest real value that a quantised input can hold.
fn real_range(ty: &TensorType) -> Option<(f32, f32)> {
    let (quantization, (lowest, highest)) = ty.quantization.zip(ty.element.zero_point_range())?;
    Some((quantization.real(lowest), quantization.real(highest)))
}

fn unknown_scaling(ty: &TensorType) -> Error {
    let hint = real_range(ty).map(|(low, high)| format!("\nThis input's quantisation spans {low:.2} to {high:.2}."));
    Error::Invalid(format!(
        "the model does not say how its pixels are scaled, and a wrong guess gives wrong answers. Give the flags that \
         match its training, to `cbm run` or once to `cbm convert`:\n  \
         0 to 1:    --scale 1/255\n  \
         -1 to 1:   --mean 127.5 --std 127.5\n  \
         0 to 255:  --scale 1\n  \
         ImageNet:  --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --resize crop{}",
        hint.unwrap_or_default()
    ))
}

/// Calibration fits a quantised input to its data, so a very different range betrays a wrong scale.
pub(crate) fn range_mismatch(ty: &TensorType, normalization: &[Normalization]) -> Option<String> {
    let (low, high) = real_range(ty)?;
    let ends = normalization.iter().flat_map(|n| [0.0, 255.0].map(|pixel| (pixel - n.mean.get()) * n.scale.get()));
    let (black, white) = (ends.clone().reduce(f32::min)?, ends.reduce(f32::max)?);
    let slack = (high - low) / 4.0;
    ((black - low).abs() > slack || (white - high).abs() > slack).then(|| {
        format!(
            "pixels become {black:.2} to {white:.2}, but the input's quantisation spans {low:.2} to {high:.2}; check \
             --mean and --scale"
        )
    })
}
