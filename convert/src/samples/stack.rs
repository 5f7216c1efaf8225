//! An array of samples in a `.npy` or `.npz` file. It is streamed, since mapped pages would count as memory in use.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cbm_runtime::format::{Shape, TensorType};
use flate2::bufread::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::{Input, Reader, require_finite};
use crate::archive::damaged;
use crate::npy::{self, Header, Headers};
use crate::{Array, Error};

/// Where a `.npy` file's bytes lie.
#[derive(Clone)]
struct Place {
    path: PathBuf,
    /// Its name in an archive, without `.npy`.
    name: Option<String>,
    offset: u64,
    len: u64,
    is_deflated: bool,
}

pub(super) struct Stack {
    place: Place,
    /// The part of the array that fills the input once.
    sample: TensorType,
    count: usize,
    /// Samples at the end that do not fill a batch.
    left_over: u32,
}

pub(super) fn is_archive(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"PK"
}

impl Stack {
    /// One stack for each of `inputs`, of which only an archive may have several.
    pub(super) fn open(path: &Path, inputs: &[Input], notes: &mut Vec<String>) -> Result<Vec<Self>, Error> {
        let places = Place::all_in(path).map_err(|error| error.in_file(path))?;
        let stacks = Self::assign(&places, inputs).map_err(|error| error.in_file(path))?;
        for Self { place, left_over, .. } in stacks.iter().filter(|stack| stack.left_over > 0) {
            notes.push(format!("{place}: the last {left_over} samples do not fill a batch, and are left out"));
        }
        Ok(stacks)
    }

    /// An archive's arrays go by the inputs' names; failing that by their shapes, and then by their order.
    fn assign(places: &[Place], inputs: &[Input]) -> Result<Vec<Self>, Error> {
        let is_for = |place: &Place, input: &Input| place.name.as_ref() == Some(&input.name);
        let unnamed: Vec<_> = places.iter().filter(|place| !inputs.iter().any(|input| is_for(place, input))).collect();
        let stack = |(position, input): (usize, &Input)| {
            let suits = |place: &&&Place| Self::new(place, &input.ty).is_ok();
            let suitable: Vec<_> = unnamed.iter().filter(suits).collect();
            let place = match (places.iter().find(|place| is_for(place, input)), &suitable[..]) {
                (Some(named), _) => named,
                (None, [only]) if places.len() >= inputs.len() => only,
                (None, _) if unnamed.len() == inputs.len() && places.len() == inputs.len() => unnamed[position],
                (None, _) => {
                    let names: Vec<_> = places.iter().filter_map(|place| place.name.as_deref()).take(8).collect();
                    return Err(Error::Invalid(format!(
                        "no one array of {names:?} suits the input {}; stack its samples in an array called `{}`",
                        input.ty, input.name
                    )));
                }
            };
            Self::new(place, &input.ty).map_err(|error| error.within(format_args!("for input `{}`", input.name)))
        };
        inputs.iter().enumerate().map(stack).collect()
    }

    fn new(place: &Place, input: &TensorType) -> Result<Self, Error> {
        let whole = place.open()?.0.ty;
        let (rows, row) = whole.shape.split_first().map_or((1, &[][..]), |(&rows, row)| (rows, row));
        let stacked = |rows: u32| whole.with_shape(Shape::new([rows].iter().chain(row).copied()).unwrap_or_default());
        let check = |ty: TensorType| Array { ty, data: Default::default() }.check_shape(input);
        let batch = input.shape.first().copied().unwrap_or(1);
        let Some(taken) = [1, batch, rows].into_iter().find(|&taken| check(stacked(taken)).is_ok()) else {
            let cause = check(stacked(batch)).err().map(|error| error.to_string()).unwrap_or_default();
            return Err(Error::Invalid(format!("{whole} is no stack of samples: taking one batch of it, {cause}")));
        };
        if rows < taken.max(1) {
            return Err(Error::Invalid(format!(
                "{whole} has no samples for an input of {input}; give at least {batch}"
            )));
        }
        Ok(Self {
            place: place.clone(),
            sample: stacked(taken),
            count: (rows / taken) as usize,
            left_over: rows % taken,
        })
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn reader(&self, input: TensorType) -> Result<Reader<'_>, Error> {
        let (mut data, mut next, len) = (self.place.data()?, 0, self.sample.bytes());
        let mut read = move |index: usize| {
            let mut bytes = vec![0; len as usize];
            let skipped = io::copy(&mut data.by_ref().take((index - next) as u64 * len), &mut io::sink());
            skipped.and_then(|_| data.read_exact(&mut bytes)).map_err(|cause| {
                Error::Invalid(format!("the array is cut short or damaged ({cause}); save or copy it again"))
            })?;
            next = index + 1;
            require_finite(Array { ty: self.sample, data: bytes.into() }.fit(&input)?, &input)
        };
        Ok(Box::new(move |index| {
            read(index).map_err(|error| error.within(format_args!("{}: sample {index}", self.place)))
        }))
    }
}

impl Place {
    fn all_in(path: &Path) -> Result<Vec<Self>, Error> {
        let file = File::open(path).map_err(unreadable)?;
        let whole = Self { path: path.into(), name: None, offset: 0, len: u64::MAX, is_deflated: false };
        if !file.metadata().map_err(unreadable)?.is_file() {
            return Err(Error::Invalid("samples are read several times, so they must be in a file".into()));
        } else if !is_archive(path) {
            return Ok(vec![whole]);
        }
        let mut zip = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
        let entries = 0..zip.len();
        let place = |index| {
            let mut entry = zip.by_index(index).map_err(damaged)?;
            // Reading to the end checks the entry's checksum.
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?;
            Ok(Self {
                name: Some(name.strip_suffix(".npy").unwrap_or(&name).into()),
                offset: entry.data_start().unwrap_or(0),
                len: entry.compressed_size(),
                is_deflated: entry.compression() != CompressionMethod::Stored,
                ..whole.clone()
            })
        };
        entries.map(place).collect()
    }

    /// The header, and all the bytes from the start.
    fn open(&self) -> Result<(Header, impl Read + use<>), Error> {
        let mut file = File::open(&self.path).map_err(unreadable)?;
        file.seek(SeekFrom::Start(self.offset)).map_err(unreadable)?;
        let stored = BufReader::new(file.take(self.len));
        let mut bytes: Box<dyn Read> =
            if self.is_deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        let mut start = Vec::new();
        bytes.by_ref().take(Header::MAX_LEN).read_to_end(&mut start).map_err(unreadable)?;
        Ok((Headers::default().of(&start)?, Cursor::new(start).chain(bytes)))
    }

    /// The elements, little-endian and row-major. An array in another order has to be read whole.
    fn data(&self) -> Result<Box<dyn Read>, Error> {
        let (header, mut bytes) = self.open()?;
        if header.is_big_endian || header.is_column_major {
            let mut file = Vec::new();
            bytes
                .take(header.ty.bytes().saturating_add(header.len as u64))
                .read_to_end(&mut file)
                .map_err(unreadable)?;
            return Ok(Box::new(Cursor::new(npy::parse(file.into()).map_err(|error| error.within(self))?.data)));
        }
        bytes.read_exact(&mut vec![0; header.len]).map_err(unreadable)?;
        Ok(Box::new(bytes))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.name.iter().try_for_each(|name| write!(f, ": `{name}`"))
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::Invalid(format!("cannot be read: {cause}"))
}
