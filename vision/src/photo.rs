//! Decodes an image file.

use std::io::{BufRead, Cursor};

use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Limits, RgbImage};

use crate::image_stream::{self, JPEG_START};
use crate::{Error, Frame, FrameFormat, Pixels};

/// A decoded image, turned upright, with no alpha channel.
pub struct Photo {
    image: RgbImage,
    format: FrameFormat,
}

impl Photo {
    /// Whether `file` starts as some image format does.
    pub fn is_image(file: &[u8]) -> bool {
        image::guess_format(file).is_ok()
    }

    /// Decodes a JPEG, PNG or BMP file, which may take up to 512 MiB once decoded.
    pub fn decode(file: &[u8]) -> Result<Self, Error> {
        if file.starts_with(JPEG_START) {
            // The decoder would fill in the missing part of a file that is cut short.
            image_stream::next(file)?;
        }
        Self::decode_whole(file)
    }

    /// Decodes the next of the files that follow one another in `stream`, as in Motion JPEG, unless it has ended.
    /// Each may take up to 256 MiB, and zeros between them are skipped.
    pub fn read(stream: impl BufRead) -> Result<Option<Self>, Error> {
        image_stream::next(stream)?.map(|file| Self::decode_whole(&file)).transpose()
    }

    fn decode_whole(file: &[u8]) -> Result<Self, Error> {
        let image = upright(file).map_err(|cause| Error::BadImage(cause.to_string().trim().into()))?;
        Ok(Self { format: FrameFormat::new(Pixels::Rgb, image.width(), image.height())?, image })
    }

    /// Its pixels, for a [`Preprocessor`](crate::Preprocessor).
    pub fn frame(&self) -> Frame<'_> {
        Frame { format: self.format, bytes: self.image.as_raw() }
    }

    /// Its pixels, for the `image` crate.
    pub fn image(&self) -> &RgbImage {
        &self.image
    }
}

fn upright(file: &[u8]) -> ImageResult<RgbImage> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}
