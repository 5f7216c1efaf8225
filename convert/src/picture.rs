//! Turns a photo into an input.

use std::io::Cursor;
use std::path::Path;

use cbm_runtime::format::wire::{Color, Layout, Resize};
use cbm_runtime::format::{ElementType, TensorType};
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits, Rgb, RgbImage};

use crate::{Array, Error, ImageOptions, Preprocessing, files, npy};

/// An input file's content.
pub enum Sample {
    /// A `.npy` file.
    Array(Array),
    /// A JPEG, PNG or BMP file, turned upright.
    Picture(Picture),
}

/// A decoded image.
pub struct Picture(RgbImage);

impl Sample {
    /// Reads a file of either kind, as its content says. A decoded image may take up to 512 MiB.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = files::map(path)?;
        let sample = if image::guess_format(&file).is_ok() {
            decode(&file).map(|image| Self::Picture(Picture(image))).map_err(|cause| {
                Error::Invalid(format!("the image cannot be decoded ({cause}); save it as a JPEG or PNG file"))
            })
        } else if file.is_empty() || file.starts_with(npy::MAGIC) || file.starts_with(b"PK") {
            npy::parse(file).map(Self::Array)
        } else {
            Err(Error::Invalid("this is not a .npy, JPEG, PNG or BMP file; save an array with numpy.save".into()))
        };
        sample.map_err(|error| error.in_file(path))
    }

    /// The bytes of an input of type `ty`, with notes on what was assumed. Only a picture uses `options`.
    pub fn fit(&self, ty: &TensorType, options: &ImageOptions) -> Result<(Vec<u8>, Vec<String>), Error> {
        match self {
            Self::Array(array) => Ok((array.fit(ty)?, Vec::new())),
            Self::Picture(picture) => {
                let preprocessing = options.resolve(ty)?;
                Ok((preprocessing.apply(&picture.0).fit(ty)?, preprocessing.notes))
            }
        }
    }
}

fn decode(file: &[u8]) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

impl Preprocessing {
    fn apply(&self, image: &RgbImage) -> Array {
        let (contract, image) = (self.contract(), self.resized(image));
        let (pixels, channels) = (image.as_raw().as_chunks::<3>().0, contract.normalization.len());
        let value = |index: usize| {
            let (pixel, channel) = match contract.layout {
                Layout::CHANNELS_FIRST => (index % pixels.len(), index / pixels.len()),
                _ => (index / channels, index % channels),
            };
            let [red, green, blue] = pixels[pixel].map(f32::from);
            let level = match contract.color {
                // The weights of Pillow and OpenCV, which models are trained with. The image crate's differ.
                Color::GRAY => (0.299 * red + 0.587 * green + 0.114 * blue).round(),
                Color::BGR => [blue, green, red][channel],
                _ => [red, green, blue][channel],
            };
            let normalization = contract.normalization[channel];
            (level - normalization.mean.get()) * normalization.scale.get()
        };
        let data = (0..pixels.len() * channels).flat_map(|index| value(index).to_le_bytes()).collect();
        Array { ty: TensorType::new(ElementType::F32, self.ty.shape), data }
    }

    fn resized(&self, image: &RgbImage) -> RgbImage {
        let (contract, size) = (self.contract(), (self.width, self.height));
        let resize = |image: &RgbImage, (width, height)| imageops::resize(image, width, height, FilterType::Triangle);
        match contract.resize {
            Resize::CROP => {
                let (width, height) = largest_within(size, image.dimensions());
                let (left, top) = ((image.width() - width) / 2, (image.height() - height) / 2);
                resize(&imageops::crop_imm(image, left, top, width, height).to_image(), size)
            }
            Resize::LETTERBOX => {
                let inner = resize(image, largest_within(image.dimensions(), size));
                let (left, top) = ((self.width - inner.width()) / 2, (self.height - inner.height()) / 2);
                let mut canvas = RgbImage::from_pixel(self.width, self.height, Rgb([contract.fill; 3]));
                imageops::replace(&mut canvas, &inner, left.into(), top.into());
                canvas
            }
            _ => resize(image, size),
        }
    }
}

/// The largest size with the proportions of `shape` that fits in `bounds`.
fn largest_within(shape: (u32, u32), bounds: (u32, u32)) -> (u32, u32) {
    let ratio = (f64::from(bounds.0) / f64::from(shape.0)).min(f64::from(bounds.1) / f64::from(shape.1));
    let scaled = |side: u32, bound: u32| ((f64::from(side) * ratio).round() as u32).max(1).min(bound);
    (scaled(shape.0, bounds.0), scaled(shape.1, bounds.1))
}
