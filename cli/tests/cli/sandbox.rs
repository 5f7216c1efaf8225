//! A temporary folder to run `cbm` in, which starts with the digits example.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use cbm_convert::{Array, npy};
use cbm_writer::format::{Element, Shape, TensorType};
use serde_json::Value;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub(crate) struct Sandbox(TempDir);

pub(crate) struct Outcome {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/digits")).unwrap() {
            let path = entry.unwrap().path();
            if path.is_file() {
                fs::copy(&path, sandbox.0.path().join(path.file_name().unwrap())).unwrap();
            }
        }
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn write_array<T: Element>(&self, name: &str, shape: impl Into<Shape>, values: &[T]) {
        self.write(name, npy_file(shape, values));
    }

    pub(crate) fn array(&self, name: &str) -> Array {
        npy::parse(self.read(name).into()).unwrap()
    }

    pub(crate) fn numbers(&self, name: &str) -> Vec<f64> {
        self.array(name).numbers().collect()
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cbm"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub(crate) fn exits(&self, status: i32, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "cbm {line}\n{stdout}{stderr}");
        Outcome { stdout, stderr }
    }

    /// Standard output, with each run of spaces made one, so that tests do not depend on column widths.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        self.exits(0, line).stdout.lines().map(squeezed).collect()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("{line} --json")).stdout).unwrap()
    }

    /// The command must exit with 1, print no result, and say all of `words`.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, words: &[&str]) {
        let outcome = self.exits(1, line);
        assert_eq!(outcome.stdout, "", "cbm {line}");
        says(&outcome.stderr, words);
    }
}

#[track_caller]
pub(crate) fn says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}

#[track_caller]
pub(crate) fn assert_close(found: &[f64], expected: &[f64]) {
    let is_close = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4);
    assert!(is_close, "{found:?} is not {expected:?}");
}

pub(crate) fn npy_file<T: Element>(shape: impl Into<Shape>, values: &[T]) -> Vec<u8> {
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_le().as_ref().to_vec()).collect();
    let mut file = Vec::new();
    npy::write(&mut file, &TensorType::new(T::TYPE, shape), &data).unwrap();
    file
}

/// A `.npy` file as NumPy's documentation lays it out, written with none of the code under test.
pub(crate) fn raw_npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{:117}\n", format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}"));
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

pub(crate) fn zipped(method: CompressionMethod, entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
