//! What a TFLite model's metadata says: its `TFLITE_METADATA` buffer, and the zip archive appended to the file.

use bytes::Bytes;
use cbm_runtime::format::wire::Color;

use super::{Hints, Labels, MAX_TEXT_BYTES, literal, ultralytics};
use crate::archive::Archive;
use crate::network::tflite::flatbuffer::Table;
use crate::{Error, ImageOptions};

/// Slots and codes of `metadata_schema.fbs`, version `M001`.
mod schema {
    pub(super) const MODEL_TEXTS: [(usize, &str); 5] =
        [(0, "name"), (1, "description"), (2, "version"), (4, "author"), (5, "license")];
    pub(super) const MODEL_SUBGRAPHS: usize = 3;
    pub(super) const SUBGRAPH_INPUTS: usize = 2;
    pub(super) const SUBGRAPH_OUTPUTS: usize = 3;
    pub(super) const TENSOR_CONTENT: usize = 3;
    pub(super) const TENSOR_PROCESS_UNITS: usize = 4;
    pub(super) const TENSOR_FILES: usize = 6;
    pub(super) const IMAGE_PROPERTIES: u8 = 2;
    pub(super) const IMAGE_COLOR_SPACE: usize = 0;
    pub(super) const RGB: u8 = 1;
    pub(super) const GRAYSCALE: u8 = 2;
    pub(super) const NORMALIZATION_OPTIONS: u8 = 1;
    pub(super) const NORMALIZATION_MEAN: usize = 0;
    pub(super) const NORMALIZATION_STD: usize = 1;
    pub(super) const FILE_NAME: usize = 0;
    pub(super) const FILE_TYPE: usize = 2;
    pub(super) const TENSOR_AXIS_LABELS: u8 = 2;
    pub(super) const TENSOR_VALUE_LABELS: u8 = 3;
}

/// Ultralytics writes JSON now. It used to write a Python dict, and to declare that as the output's labels.
const ULTRALYTICS_FILES: [&str; 2] = ["metadata.json", "temp_meta.txt"];

/// Tables can be shared, so a small buffer can describe any number of tensors.
const MAX_TENSORS: usize = 64;
const MAX_LABEL_FILES: usize = 8;

pub(super) fn read(file: &Bytes, buffers: &[(String, Bytes)], hints: &mut Hints) -> Result<(), Error> {
    let mut archive = Archive::appended_to(file)?;
    if let Some(archive) = &mut archive {
        for name in archive.names()?.iter().filter(|name| ULTRALYTICS_FILES.contains(&name.as_str())) {
            let keys = literal::parse(&String::from_utf8_lossy(&read_text(archive, name)?));
            ultralytics::read(&keys.ok_or_else(|| Error::Invalid(format!("`{name}` cannot be parsed")))?, hints);
        }
    }
    let Some((_, buffer)) = buffers.iter().find(|(name, _)| name == "TFLITE_METADATA") else { return Ok(()) };
    if buffer.get(4..8) != Some(b"M001") {
        return Err(Error::Invalid("TFLITE_METADATA is of an unknown version".into()));
    }
    let model = Table::root(buffer)?;
    for (slot, key) in schema::MODEL_TEXTS {
        let text = Some(model.string(slot)?).filter(|text| !text.is_empty());
        hints.metadata.extend(text.map(|text| (key.to_owned(), text.to_owned())));
    }
    let Some(&graph) = model.tables(schema::MODEL_SUBGRAPHS)?.first() else { return Ok(()) };
    for (index, input) in graph.tables(schema::SUBGRAPH_INPUTS)?.into_iter().take(MAX_TENSORS).enumerate() {
        hints.add_image(index, image_options(input)?);
    }
    for (index, output) in graph.tables(schema::SUBGRAPH_OUTPUTS)?.into_iter().take(MAX_TENSORS).enumerate() {
        if let Some((name, archive)) = label_file(output)?.zip(archive.as_mut()) {
            if hints.labels.len() == MAX_LABEL_FILES {
                return Err(Error::Invalid(format!("over {MAX_LABEL_FILES} outputs have labels")));
            }
            hints.labels.push((Some(index), Labels::parse(&read_text(archive, name)?)?));
        }
    }
    Ok(())
}

fn read_text(archive: &mut Archive, name: &str) -> Result<Bytes, Error> {
    if archive.size_of(name)? > MAX_TEXT_BYTES {
        return Err(Error::Invalid(format!("`{name}` is over the limit of 4 MiB")));
    }
    archive.read(name)
}

fn image_options(input: Table<'_>) -> Result<ImageOptions, Error> {
    let content = input.table(schema::TENSOR_CONTENT)?;
    let Some(image) = content.map(|content| union_of(content, schema::IMAGE_PROPERTIES)).transpose()?.flatten() else {
        return Ok(ImageOptions::default());
    };
    let color = match image.scalar(schema::IMAGE_COLOR_SPACE, 0u8)? {
        schema::RGB => Some(Color::RGB),
        schema::GRAYSCALE => Some(Color::GRAY),
        _ => None,
    };
    let mut options = ImageOptions { color, ..ImageOptions::default() };
    for unit in input.tables(schema::TENSOR_PROCESS_UNITS)? {
        if let Some(normalization) = union_of(unit, schema::NORMALIZATION_OPTIONS)? {
            options.mean = Some(normalization.numbers(schema::NORMALIZATION_MEAN)?.collect());
            options.scale = Some(normalization.numbers(schema::NORMALIZATION_STD)?.map(f32::recip).collect());
            break;
        }
    }
    Ok(options)
}

/// The union in a table's first two slots, if it is of this kind.
fn union_of(table: Table<'_>, kind: u8) -> Result<Option<Table<'_>>, Error> {
    Ok(if table.scalar(0, 0u8)? == kind { table.table(1)? } else { None })
}

/// Further label files are translations of the first.
fn label_file(output: Table<'_>) -> Result<Option<&str>, Error> {
    for file in output.tables(schema::TENSOR_FILES)? {
        if matches!(file.scalar(schema::FILE_TYPE, 0u8)?, schema::TENSOR_AXIS_LABELS | schema::TENSOR_VALUE_LABELS) {
            return Ok(Some(file.string(schema::FILE_NAME)?).filter(|name| !ULTRALYTICS_FILES.contains(name)));
        }
    }
    Ok(None)
}
