//! Turns a photo into an input.

use std::path::Path;

use cbm_runtime::format::wire::Layout;
use cbm_runtime::format::{ElementType, TensorType};
use cbm_vision::{Photo, Placement, Preprocessor};

use crate::preprocess::Preprocessing;
use crate::{Array, Error, ImageOptions, files, npy};

/// An input file's content.
pub enum Sample {
    /// A `.npy` file.
    Array(Array),
    /// A JPEG, PNG or BMP file, turned upright.
    Picture(Picture),
}

/// A decoded image.
pub struct Picture(Photo);

impl Sample {
    /// Reads a file of either kind, as its content says. A decoded image may take up to 512 MiB.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = files::map(path)?;
        let sample = if Photo::is_image(&file) {
            Photo::decode(&file).map(|photo| Self::Picture(Picture(photo))).map_err(invalid)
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
                Ok((preprocessing.apply(&picture.0)?.fit(ty)?, preprocessing.notes))
            }
        }
    }
}

impl Picture {
    /// Its pixels.
    pub fn photo(&self) -> &Photo {
        &self.0
    }

    /// Where [`Sample::fit`] puts it in an input of type `ty`.
    pub fn placement(&self, ty: &TensorType, options: &ImageOptions) -> Result<Placement, Error> {
        let (recipe, size) = (options.resolve(ty)?, self.0.image().dimensions());
        Placement::new(size.into(), [recipe.width, recipe.height], recipe.contract().resize).map_err(invalid)
    }
}

impl Preprocessing {
    /// The input's real values. An input may be of any type, and [`Array::fit`] knows them all.
    fn apply(&self, photo: &Photo) -> Result<Array, Error> {
        let contract = self.contract();
        let channels = contract.normalization.len() as u32;
        let shape = match contract.layout {
            Layout::CHANNELS_FIRST => [1, channels, self.height, self.width],
            _ => [1, self.height, self.width, channels],
        };
        let ty = TensorType::new(ElementType::F32, shape);
        let mut preprocessor = Preprocessor::new(&ty, &contract).map_err(invalid)?;
        let mut data = vec![0; ty.bytes() as usize];
        preprocessor.write(photo.frame(), &mut data).map_err(invalid)?;
        Ok(Array { ty: ty.with_shape(self.ty.shape), data: data.into() })
    }
}

fn invalid(error: cbm_vision::Error) -> Error {
    Error::Invalid(error.to_string())
}
