//! Class names: reading them, and finding the output that they name.

use std::path::Path;

use cbm_runtime::format::Shape;

use super::{MAX_TEXT_BYTES, literal};
use crate::{Error, files};

const MAX_LABELS: usize = 1 << 18;

/// What may stand between an index and a name. A spreadsheet also leaves these in its empty rows and columns.
const SEPARATORS: [char; 5] = [' ', '\t', ':', ',', ';'];

/// The names of a model's classes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels {
    /// Each way to read the text, the likeliest first. The model's number of classes decides among them.
    readings: Vec<Vec<String>>,
}

impl From<Vec<String>> for Labels {
    fn from(names: Vec<String>) -> Self {
        Self { readings: vec![names] }
    }
}

impl Labels {
    /// Reads a file by the rules of [`parse`](Self::parse).
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&files::map(path)?).map_err(|error| error.in_file(path))
    }

    /// Reads up to 4 MiB of UTF-8 or UTF-16: one name to a line, perhaps after its index, or a JSON or Python list or
    /// dict.
    pub fn parse(file: &[u8]) -> Result<Self, Error> {
        let refuse =
            |cause: &str| Err(Error::Invalid(format!("{cause}; save the labels as UTF-8 text, one to a line")));
        if file.len() as u64 > MAX_TEXT_BYTES {
            return refuse("the file is over the limit of 4 MiB");
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(file);
        let text = text.replace("\r\n", "\n");
        let lines: Vec<&str> = text.trim_end().split(['\n', '\r']).map(str::trim).take(MAX_LABELS + 1).collect();
        if lines.len() > MAX_LABELS {
            return refuse(&format!("the file is over the limit of {MAX_LABELS} lines"));
        }
        let is_unreadable = |line: &&str| line.contains('\0') || (is_malformed && line.contains('\u{FFFD}'));
        if let Some(line) = lines.iter().position(is_unreadable) {
            return refuse(&format!("line {} is not UTF-8 text", line + 1));
        }
        let filled: Vec<&str> =
            lines.iter().copied().filter(|line| !line.trim_matches(SEPARATORS).is_empty()).collect();
        match filled.first() {
            None => return refuse("the file has no labels"),
            Some(first) if first.starts_with(['{', '[']) => match literal::parse(&text) {
                Some(value) => match literal::class_names(&value) {
                    Some(names) => return Ok(names.into()),
                    None => return refuse("the file is neither a list of names nor a map from indices to names"),
                },
                None if first.starts_with('{') => {
                    return refuse("the file is not valid JSON, nor a Python dict of up to 256 KiB");
                }
                None => {}
            },
            Some(_) => {}
        }
        let numbered = filled.iter().map(|line| split_index(line)).collect::<Option<_>>().and_then(in_order_of_index);
        // In a list of characters, a blank or a comma is a name like any other.
        let verbatim = lines.into_iter().map(str::to_owned).collect();
        Ok(Self {
            readings: numbered.into_iter().chain([filled.into_iter().map(unquoted).collect(), verbatim]).collect(),
        })
    }

    /// The output that has an axis with one entry for each name, with those names.
    pub(super) fn matching(&self, outputs: &[Shape]) -> Option<(usize, &[String])> {
        self.readings.iter().find_map(|names| {
            let output = outputs.iter().position(|shape| shape.iter().any(|&dim| dim as usize == names.len()))?;
            Some((output, &names[..]))
        })
    }

    pub(super) fn likeliest(&self) -> &[String] {
        &self.readings[0]
    }
}

/// Splits `3 cat`, `3: cat`, `3,cat` and the like.
fn split_index(line: &str) -> Option<(usize, String)> {
    let (index, name) = line.split_once(SEPARATORS)?;
    Some((unquoted(index).parse().ok()?, unquoted(name.trim_matches(SEPARATORS))))
}

/// A cell without the quotes that a spreadsheet puts around it.
fn unquoted(cell: &str) -> String {
    let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    inner.map_or(cell.to_owned(), |inner| inner.replace("\"\"", "\""))
}

/// The names by index, with empty ones in the gaps, if the indices are distinct and start at zero.
pub(super) fn in_order_of_index(mut entries: Vec<(usize, String)>) -> Option<Vec<String>> {
    entries.sort_by_key(|&(index, _)| index);
    let (&(first, _), &(last, _)) = entries.first().zip(entries.last())?;
    if first != 0 || last >= MAX_LABELS || entries.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return None;
    }
    let mut names = vec![String::new(); last + 1];
    entries.into_iter().for_each(|(index, name)| names[index] = name);
    Some(names)
}
