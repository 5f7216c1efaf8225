//! Damaged files, and files from other versions.

use std::mem::offset_of;

use cbm_runtime::reader::Container;
use cbm_writer::Expected;
use cbm_writer::format::wire::{Header, RecordHead};
use cbm_writer::format::{Checksum, RecordFlags, RecordKind};
use serde_json::Value;

use crate::models::{chain, file_of};
use crate::sandbox::{Sandbox, says};

fn small_file() -> Vec<u8> {
    let (mut builder, output) = chain(&[2.0]);
    builder.set_labels(output, ["no", "yes"]);
    builder.record(RecordKind::new(0x8001), RecordFlags::NONE, &b"extra"[..]).unwrap();
    file_of(&builder)
}

/// The file with one byte changed, and its checksum made to match.
fn edited(mut file: Vec<u8>, offset: usize, value: u8) -> Vec<u8> {
    file[offset] = value;
    let data_offset = Container::new(&small_file()).unwrap().data_offset().unwrap() as usize;
    let checksum = Checksum::of(&file[Header::CHECKED_FROM..data_offset]);
    file[offset_of!(Header, checksum)..Header::CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    file
}

fn assert_all_refused(files: impl Iterator<Item = Vec<u8>>) {
    let sandbox = Sandbox::new();
    let names: Vec<_> = files.enumerate().map(|(index, file)| (index.to_string(), file)).collect();
    names.iter().for_each(|(name, file)| sandbox.write(name, file));
    for batch in names.chunks(2000) {
        let names: Vec<_> = batch.iter().map(|(name, _)| name.as_str()).collect();
        let outcome = sandbox.exits(1, &format!("validate {}", names.join(" ")));
        assert_eq!(outcome.stdout, "");
        assert_eq!(outcome.stderr.lines().count(), names.len() + 1);
        for (name, line) in names.iter().zip(outcome.stderr.lines()) {
            let (cause, rest) =
                line.strip_prefix(&format!("error: {name}: ")).unwrap().split_once(", at offset ").unwrap();
            let (offset, remedy) = rest.split_once("; ").unwrap();
            assert!(!cause.is_empty() && offset.contains("0x") && !remedy.is_empty(), "{line}");
        }
    }
}

#[test]
fn every_truncation_is_refused_with_cause_and_offset() {
    let file = small_file();
    assert_all_refused((0..file.len()).map(|len| file[..len].to_vec()));
}

#[test]
fn every_bit_flip_is_refused_with_cause_and_offset() {
    let file = small_file();
    assert_all_refused((0..file.len() * 8).map(|bit| {
        let mut flipped = file.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        flipped
    }));
}

#[test]
fn an_unknown_optional_record_and_a_newer_minor_version_load() {
    let sandbox = Sandbox::new();
    sandbox.write("newer.cbm", edited(small_file(), offset_of!(Header, minor), 7));
    sandbox.write_array("x.npy", [2], &[1f32, 3.0]);
    says(&sandbox.ok("validate newer.cbm"), &["newer.cbm: valid"]);
    says(&sandbox.ok("inspect newer.cbm"), &["CBM 1.7", "0x8001 unknown, optional"]);
    says(&sandbox.ok("run newer.cbm --input x.npy"), &["1 6 yes"]);
}

#[test]
fn an_unknown_required_record_and_a_newer_major_version_are_refused_by_name() {
    let (sandbox, file) = (Sandbox::new(), small_file());
    let record = Container::new(&file).unwrap().records().last().unwrap().unwrap().offset() as usize;
    sandbox.write("record.cbm", edited(file.clone(), record + offset_of!(RecordHead, flags), 1));
    sandbox.write("major.cbm", edited(file, offset_of!(Header, major), 2));
    sandbox
        .refuses("validate record.cbm", &["unknown required record 0x8001", &format!("offset {record}"), "newer CBM"]);
    sandbox.refuses("validate major.cbm", &["version 2.0", "implements 1.0", "newer CBM"]);
}

#[test]
fn validate_goes_on_after_a_bad_file() {
    let outcome = Sandbox::new().exits(1, "validate digits.onnx absent.cbm digits.cbm");
    assert_eq!(outcome.stdout, "digits.cbm: valid; self-test passed\n");
    says(
        &outcome.stderr,
        &["digits.onnx: not a CBM file", "cbm convert", "absent.cbm: cannot be read", "2 of 3 files"],
    );
}

#[test]
fn validate_names_the_layer_that_fails_the_self_test() {
    let (sandbox, (mut builder, output)) = (Sandbox::new(), chain(&[2.0]));
    builder.expect(output, Expected::Checksum(1));
    sandbox.write("wrong.cbm", file_of(&builder));
    sandbox.refuses("validate wrong.cbm", &["self-test failed", "`layer0`"]);
}

#[test]
fn validate_holds_a_file_to_its_target() {
    let sandbox = Sandbox::new();
    sandbox.write_array("large.npy", [70_000], &vec![1u8; 70_000]);
    sandbox.ok("convert large.npy -o large.cbm");
    says(&sandbox.ok("validate large.cbm --target stm32f405"), &["fits an stm32f405"]);
    sandbox.refuses("validate large.cbm --target stm32f103", &["does not fit", "65536"]);
}

#[test]
fn no_command_uses_damaged_weights() {
    let (sandbox, mut file) = (Sandbox::new(), small_file());
    *file.last_mut().unwrap() ^= 1;
    sandbox.write("bad.cbm", file);
    sandbox.write_array("x.npy", [2], &[1f32, 3.0]);
    for line in ["run bad.cbm -i x.npy", "bench bad.cbm", "export bad.cbm -o bad.npz", "inspect bad.cbm --tensor 1"] {
        sandbox.refuses(line, &["bad.cbm", "does not match its checksum", "offset", "copy or convert it again"]);
    }
}

#[test]
fn inspect_shows_what_it_can_of_a_damaged_file() {
    let (sandbox, file) = (Sandbox::new(), small_file());
    let flipped = |offset: usize| [&file[..offset], &[file[offset] ^ 1], &file[offset + 1..]].concat();
    let label = file.windows(3).position(|window| window == b"yes").unwrap();
    let cases = [
        (flipped(file.len() - 1), "does not match its checksum", &["Dense", "damaged"][..]),
        (file[..file.len() - 1].to_vec(), "cut short", &["Dense", "missing"]),
        (flipped(label), "metadata does not match", &["Dense", "no; xes"]),
        (file[..label].to_vec(), "cut short", &["tensors", "nodes", "unreadable"]),
    ];
    for (damaged, cause, shown) in cases {
        sandbox.write("bad.cbm", damaged);
        let outcome = sandbox.exits(1, "inspect bad.cbm");
        says(&outcome.stdout, &["INVALID", "the error's offset is here"]);
        says(&outcome.stdout, shown);
        says(&outcome.stderr, &[cause, "at offset"]);

        let report: Value = serde_json::from_str(&sandbox.exits(1, "inspect bad.cbm --json").stdout).unwrap();
        assert_eq!(report["valid"], false);
        says(report["error"]["message"].as_str().unwrap(), &[cause]);
    }
}
