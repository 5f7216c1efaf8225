//! Labels and contracts from a TFLite file's metadata buffer, and from the archive appended to it.

use serde_json::{Value, json};
use zip::CompressionMethod::Deflated;

use self::Field::{Absent, Numbers, Scalar, Table, Tables, Text};
use crate::sandbox::{Sandbox, says, zipped};

/// A FlatBuffers value. A table lists its fields in the order of its schema.
enum Field {
    Absent,
    Scalar(u32),
    Text(Vec<u8>),
    Numbers(Vec<u32>),
    Table(Vec<Field>),
    Tables(Vec<Field>),
}

impl Field {
    fn finish(&self, identifier: &[u8; 4]) -> Vec<u8> {
        let mut buffer = [&[0; 4][..], identifier].concat();
        self.fill(0, &mut buffer);
        buffer
    }

    /// Makes the word at `slot` hold this value, or point to it at the end of the buffer.
    fn fill(&self, slot: usize, buffer: &mut Vec<u8>) {
        let align = |buffer: &mut Vec<u8>| buffer.resize(buffer.len().next_multiple_of(4), 0);
        let start = buffer.len();
        if let Table(fields) = self {
            let places = fields.iter().enumerate().map(|(i, field)| if let Absent = field { 0 } else { 4 + 4 * i });
            let vtable = [4 + 2 * fields.len(), 4 + 4 * fields.len()].into_iter().chain(places);
            buffer.extend(vtable.flat_map(|entry| (entry as u16).to_le_bytes()));
            align(buffer);
        }
        let position = buffer.len();
        let (first_word, body, children): (_, Vec<u8>, &[Field]) = match self {
            Absent => return,
            Scalar(value) => return buffer[slot..slot + 4].copy_from_slice(&value.to_le_bytes()),
            Text(text) => (text.len(), [text, &[0][..]].concat(), &[]),
            Numbers(numbers) => (numbers.len(), numbers.iter().flat_map(|number| number.to_le_bytes()).collect(), &[]),
            Table(fields) => (position - start, vec![0; 4 * fields.len()], fields),
            Tables(tables) => (tables.len(), vec![0; 4 * tables.len()], tables),
        };
        buffer[slot..slot + 4].copy_from_slice(&((position - slot) as u32).to_le_bytes());
        buffer.extend((first_word as u32).to_le_bytes().into_iter().chain(body));
        align(buffer);
        children.iter().enumerate().for_each(|(i, child)| child.fill(position + 4 + 4 * i, buffer));
    }
}

fn one(fields: Vec<Field>) -> Field {
    Tables(vec![Table(fields)])
}

/// An RGB input with means 10, 20 and 30 and a deviation of 4, and an output whose labels are in `label_file`.
fn metadata(label_file: &str) -> Vec<u8> {
    let floats = |values: &[f32]| Numbers(values.iter().map(|value| value.to_bits()).collect());
    let image = Table(vec![Scalar(2), Table(vec![Scalar(1)])]);
    let normalization = one(vec![Scalar(1), Table(vec![floats(&[10.0, 20.0, 30.0]), floats(&[4.0])])]);
    let input = one(vec![Absent, Absent, Absent, image, normalization]);
    let labels = one(vec![Text(label_file.into()), Absent, Scalar(2)]);
    let output = one(vec![Absent, Absent, Absent, Absent, Absent, Absent, labels]);
    Table(vec![Absent, Absent, Absent, one(vec![Absent, Absent, input, output]), Text("somebody".into())])
        .finish(b"M001")
}

/// Converts a ReLU of `f32[1, 2, 2, 3]`. Gives the report on the result, and the notes.
fn convert(metadata: &[u8], files: &[(&str, &[u8])]) -> (Value, String) {
    const RELU: u32 = 19;
    let tensor = |name: &str| Table(vec![Numbers(vec![1, 2, 2, 3]), Scalar(0), Scalar(0), Text(name.into())]);
    let operators = one(vec![Scalar(0), Numbers(vec![0]), Numbers(vec![1])]);
    let graph = one(vec![Tables(vec![tensor("x"), tensor("y")]), Numbers(vec![0]), Numbers(vec![1]), operators]);
    let buffers = Tables(vec![Table(vec![]), Table(vec![Text(metadata.into())])]);
    let named = if metadata.is_empty() { Absent } else { one(vec![Text("TFLITE_METADATA".into()), Scalar(1)]) };
    let model = Table(vec![Scalar(3), one(vec![Scalar(RELU)]), graph, Absent, buffers, Absent, named]);

    let sandbox = Sandbox::new();
    sandbox.write("model.tflite", [model.finish(b"TFL3"), zipped(Deflated, files)].concat());
    let notes = sandbox.exits(0, "convert model.tflite -o out.cbm").stderr;
    (sandbox.json("inspect out.cbm"), notes)
}

#[test]
fn the_metadata_buffer_gives_the_contract_and_names_the_label_file() {
    let (report, _) = convert(&metadata("en.txt"), &[("fr.txt", b"r\nv\nb\n"), ("en.txt", b"red\ngreen\nblue\n")]);
    let contract = &report["graphs"][0]["inputs"][0]["contract"];
    assert_eq!([&contract["layout"], &contract["color"]], ["nhwc", "rgb"]);
    assert_eq!([&contract["mean"], &contract["scale"]], [&json!([10.0, 20.0, 30.0]), &json!([0.25, 0.25, 0.25])]);
    assert_eq!(report["graphs"][0]["outputs"][0]["labels"], json!(["red", "green", "blue"]));
    assert_eq!(report["metadata"]["author"], "somebody");
}

#[test]
fn ultralytics_metadata_is_read_in_its_old_and_new_form() {
    let new = br#"{"author": "Ultralytics", "task": "detect", "names": {"1": "dog", "0": "cat"}}"#;
    let old =
        b"{'author': 'Ultralytics', 'task': 'detect', 'imgsz': [2, 2], 'half': False, 'names': {0: 'cat', 1: 'dog'}}";
    for (report, notes) in
        [convert(&[], &[("metadata.json", new)]), convert(&metadata("temp_meta.txt"), &[("temp_meta.txt", old)])]
    {
        assert_eq!(report["graphs"][0]["inputs"][0]["contract"]["resize"], "letterbox");
        assert_eq!(report["graphs"][0]["outputs"][0]["labels"], json!(["cat", "dog"]));
        assert_eq!(notes, "");
    }
}

#[test]
fn faulty_metadata_is_a_note_and_not_an_error() {
    let buffer = metadata("labels.txt");
    says(&convert(&buffer[..buffer.len() / 2], &[]).1, &["metadata is left out"]);
    says(&convert(&buffer, &[]).1, &["no `labels.txt`"]);
    says(&convert(&buffer, &[("labels.txt", &vec![b'a'; 5 << 20])]).1, &["4 MiB"]);
}
