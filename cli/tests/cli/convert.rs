//! `cbm convert`: what it accepts, what it says of the rest, and what it leaves alone.

use std::fs;

use cbm_convert::{Options, convert_bytes};
use zip::CompressionMethod::Stored;

use crate::sandbox::{Sandbox, says, zipped};

#[test]
fn the_summary_has_the_figures_of_the_file() {
    let sandbox = Sandbox::new();
    let summary = sandbox.ok("convert digits-int8.onnx -o out.cbm --io int8 --target stm32f103");
    let report = sandbox.json("inspect out.cbm");
    assert_eq!(report["macs"], 8 * 64 * 9 + 16 * 16 * 72 + 10 * 256);
    says(&summary, &["i8[1, 1, 8, 8]", "i8[1, 10]", "MACs 25,600", "self-test passed", "of 65536", "of 20480"]);
    says(&summary, &[&format!("flash {} bytes", sandbox.read("out.cbm").len())]);
    says(&summary, &[&format!("RAM {} bytes", report["arena_bytes"])]);
}

#[test]
fn the_content_decides_the_format_and_the_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("model.tflite", sandbox.read("digits.onnx"));
    sandbox.ok("convert model.tflite -o out.cbm");
    let in_memory = convert_bytes(sandbox.read("digits.onnx"), &Options::default()).unwrap().into_bytes().unwrap();
    assert_eq!(sandbox.read("out.cbm"), *in_memory);
}

#[test]
fn files_that_do_not_convert_are_named_and_harm_no_output() {
    let sandbox = Sandbox::new();
    let zip = |name| zipped(Stored, &[(name, b"content")]);
    let cases: [(&[u8], &[&str]); 15] = [
        (b"", &["empty"]),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", &["Git LFS", "git lfs pull"]),
        (b"\n\n<!DOCTYPE html>\n<html lang=\"en\">", &["HTML page", "download"]),
        (b"{\"modelTopology\": {}}", &["text file", "ONNX"]),
        (&zip("archive/data.pkl"), &["PyTorch", "torch.onnx.export"]),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20", &["PyTorch", "torch.onnx.export"]),
        (&zip("model.weights.h5"), &["Keras", "from_keras_model"]),
        (b"\x89HDF\r\n\x1a\n\0\0\0", &["Keras", "from_keras_model"]),
        (b"\x0a\x0e\x0a\x01x\x12\x05Const", &["frozen graph", "from_frozen_graph"]),
        (&zip("model.onnx"), &["archive", "unpack"]),
        (&zip("a.npy")[..40], &["cut short"]),
        (b"\x1f\x8b\x08\0\0\0", &["archive", "unpack"]),
        (&sandbox.read("digits.cbm"), &["already a .cbm"]),
        (&sandbox.read("digits.onnx")[..5000], &["cut short"]),
        (&sandbox.read("three.png"), &["not those of a model"]),
    ];
    sandbox.write("out.cbm", "precious");
    for (content, words) in cases {
        sandbox.write("model.onnx", content);
        let before = fs::read_dir(sandbox.path("")).unwrap().count();
        sandbox.refuses("convert model.onnx -o out.cbm", &[&["model.onnx: "], words].concat());
        assert_eq!(sandbox.read("out.cbm"), b"precious");
        assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), before);
    }
}

#[test]
fn folders_and_absent_paths_are_named() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("saved")).unwrap();
    sandbox.refuses("convert saved -o out.cbm", &["folder"]);
    sandbox.write("saved/saved_model.pb", b"\x08\x01\x12\x00");
    sandbox.refuses("convert saved -o out.cbm", &["SavedModel", "from_saved_model"]);
    sandbox.refuses("convert saved/saved_model.pb -o out.cbm", &["SavedModel"]);
    sandbox.refuses("convert absent.onnx -o out.cbm", &["absent.onnx: cannot be read"]);
    sandbox.refuses("convert digits.onnx -o saved", &["is a folder"]);
    sandbox.refuses("convert digits.onnx -o absent/out.cbm", &["absent does not exist"]);
}

#[test]
fn the_output_may_not_be_a_file_that_is_read() {
    let sandbox = Sandbox::new();
    let before = sandbox.read("digits.onnx");
    sandbox.refuses("convert digits.onnx -o ./digits.onnx", &["would destroy"]);
    sandbox.refuses("convert digits.onnx --labels labels.txt -o labels.txt", &["would destroy"]);
    sandbox.refuses("inspect digits.cbm --html digits.cbm", &["would destroy"]);
    sandbox.refuses("inspect --html other.cbm digits.cbm", &["named like a model"]);
    assert_eq!(sandbox.read("digits.onnx"), before);
}

#[test]
fn ram_is_read_as_people_type_it() {
    let sandbox = Sandbox::new();
    for (typed, bytes) in [("47000", 47000), ("46K", 47104), ("46KiB", 47104), ("46kb", 47104), ("0.5M", 524_288)] {
        says(&sandbox.ok(&format!("convert digits.onnx -o out.cbm --ram {typed}")), &[&format!("% of {bytes}\n")]);
    }
    let before = sandbox.read("out.cbm");
    sandbox.refuses("convert digits.onnx -o out.cbm --ram 100", &["100"]);
    assert_eq!(sandbox.read("out.cbm"), before);
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    let flags =
        ["--ram 47.000", "--ram 46X", "--target z80", "--io int4", "--input-shape 1x0", "--mean 1,2", "--scale 1/0"];
    let converts = flags.map(|flag| format!("convert digits.onnx -o out.cbm {flag}"));
    let others = [
        "",
        "frobnicate",
        "validate",
        "inspect --html",
        "convert digits.onnx",
        "run digits.cbm --input",
        "export digits.cbm -o x.onnx",
    ];
    for line in converts.iter().map(String::as_str).chain(others) {
        let outcome = sandbox.exits(2, line);
        assert!(outcome.stdout.is_empty() && !outcome.stderr.is_empty(), "{line}");
    }
}
