//! The forms that samples come in, and what is wrong with some.

use std::fs;

use image::{GrayImage, Luma, Rgb, RgbImage, Rgba, RgbaImage};
use zip::CompressionMethod::{Deflated, Stored};

use super::INT8;
use super::onnx::{Noise, Onnx, even};
use crate::sandbox::{Sandbox, npy_file, raw_npy, says, zipped};

fn file_from(sandbox: &Sandbox, samples: &str) -> Vec<u8> {
    sandbox.ok(&INT8.replace("samples.npy", samples));
    sandbox.read("out.cbm")
}

fn dense() -> Sandbox {
    Onnx::new(&[("x", &[1, 6])]).layer("y", "x", &[4, 6], even).in_sandbox("y")
}

#[test]
fn the_same_samples_give_the_same_file_however_they_are_stored() {
    let (sandbox, values) = (dense(), Noise(2).take(12 * 6));
    let (stack, labels) = (npy_file([12, 6], &values), npy_file([12], &[0u8; 12]));
    sandbox.write("samples.npy", &stack);
    let expected = file_from(&sandbox, "samples.npy");

    let by_column = (0..72).flat_map(|index| values[index % 12 * 6 + index / 12].to_be_bytes());
    let forms = [
        npy_file([12, 1, 6], &values),
        npy_file([12, 6], &Vec::from_iter(values.iter().map(|&value| f64::from(value)))),
        raw_npy(">f4", true, "(12, 6)", &by_column.collect::<Vec<_>>()),
        zipped(Stored, &[("arr_0.npy", &stack)]),
        zipped(Deflated, &[("labels.npy", &labels), ("pixels.npy", &stack)]),
        zipped(Stored, &[("other.npy", &Noise(9).file([12, 6])), ("x.npy", &stack)]),
    ];
    for (index, form) in forms.iter().enumerate() {
        sandbox.write("form", form);
        assert!(file_from(&sandbox, "form") == expected, "form {index}");
    }
    fs::create_dir(sandbox.path("each")).unwrap();
    values
        .chunks(6)
        .enumerate()
        .for_each(|(index, row)| sandbox.write_array(&format!("each/{index:02}.npy"), [6], row));
    assert!(file_from(&sandbox, "each") == expected);
}

#[test]
fn several_inputs_take_a_file_each_or_one_archive() {
    let sandbox = Onnx::new(&[("a", &[1, 6]), ("b", &[1, 6])])
        .layer("c", "a", &[6, 6], even)
        .node("y", "Add", &["c", "b"])
        .in_sandbox("y");
    let (a, b) = (Noise(2).file([12, 6]), Noise(3).file([12, 6]));
    sandbox.write("a.npy", &a);
    sandbox.write("b.npy", &b);
    let expected = file_from(&sandbox, "a.npy --calibrate b.npy");
    assert!(file_from(&sandbox, "b.npy --calibrate a.npy") != expected);
    for entries in [[("b.npy", &b[..]), ("a.npy", &a)], [("arr_0.npy", &a), ("arr_1.npy", &b)]] {
        sandbox.write("both.npz", zipped(Deflated, &entries));
        assert!(file_from(&sandbox, "both.npz") == expected);
    }

    let refuses = |samples: &str, words| sandbox.refuses(&INT8.replace("samples.npy", samples), words);
    refuses("a.npy", &["once for each", "f32[1, 6] b"]);
    sandbox.write("one.npz", zipped(Stored, &[("a.npy", &a)]));
    refuses("one.npz", &["called `b`"]);
    sandbox.write("b.npy", Noise(3).file([11, 6]));
    refuses("a.npy --calibrate b.npy", &["[12, 11] samples"]);
}

#[test]
fn bad_samples_are_refused_with_their_place_and_harm_no_file() {
    let sandbox = dense();
    sandbox.write("out.cbm", "the last good model");
    let with = |index: usize, value: f32| {
        npy_file([3, 6], &Vec::from_iter((0..18).map(|at| if at == index { value } else { 1.0 })))
    };
    let mut flipped = zipped(Stored, &[("x.npy", &with(0, 1.0))]);
    flipped[200] ^= 1;
    let cases: [(Vec<u8>, &[&str]); 8] = [
        (with(13, f32::NAN), &["sample 2", "element 1 is NaN"]),
        (with(0, f32::INFINITY), &["sample 0", "inf"]),
        (npy_file::<f32>([0, 6], &[]), &["no samples"]),
        (Noise(2).file([3, 7]), &["f32[3, 7]", "[1, 6]"]),
        (with(0, 1.0)[..150].to_vec(), &["cut short"]),
        (flipped, &["damaged"]),
        (Vec::new(), &["empty"]),
        (b"1, 2, 3".to_vec(), &["not a .npy file"]),
    ];
    for (content, words) in cases {
        sandbox.write("samples.npy", content);
        sandbox.refuses(INT8, &[words, &["samples.npy"]].concat());
    }
    sandbox.refuses(&INT8.replace("samples.npy", "missing"), &["missing", "cannot be read"]);
    fs::create_dir(sandbox.path("nothing")).unwrap();
    sandbox.refuses(&INT8.replace("samples.npy", "nothing"), &["nothing", "no samples"]);
    assert_eq!(sandbox.read("out.cbm"), b"the last good model");
}

#[test]
fn a_folder_is_preprocessed_by_the_contract_and_its_strays_are_skipped() {
    let sandbox = Onnx::new(&[("x", &[1, 3, 4, 4])]).layer("y", "x", &[4, 3, 3, 3], even).in_sandbox("y");
    fs::create_dir_all(sandbox.path("photos/more")).unwrap();
    GrayImage::from_pixel(9, 5, Luma([40])).save(sandbox.path("photos/a.PNG")).unwrap();
    RgbaImage::from_pixel(4, 4, Rgba([0, 100, 250, 255])).save(sandbox.path("photos/b.png")).unwrap();
    RgbImage::from_pixel(2, 7, Rgb([200, 10, 30])).save(sandbox.path("photos/more/c.bmp")).unwrap();
    sandbox.write("photos/notes.txt", "taken in May");
    sandbox.write("photos/.DS_Store", "");
    sandbox.write("photos/cut.png", &sandbox.read("photos/b.png")[..40]);

    let from_photos = INT8.replace("samples.npy", "photos");
    sandbox.refuses(&from_photos, &["photos", "--scale 1/255"]);
    let flags = "--mean 100 --scale 1/2 --color bgr";
    let outcome = sandbox.exits(0, &format!("{from_photos} {flags}"));
    says(&outcome.stdout, &["the 3 calibration samples"]);
    says(&outcome.stderr, &["notes.txt, cut.png\n", "under 10 samples"]);

    let expected = sandbox.read("out.cbm");
    let planes = [40.0, 40.0, 40.0, 250.0, 100.0, 0.0, 30.0, 10.0, 200.0].map(|level: f32| [(level - 100.0) / 2.0; 16]);
    sandbox.write_array("samples.npy", [3, 3, 4, 4], planes.as_flattened());
    assert!(file_from(&sandbox, &format!("samples.npy {flags}")) == expected);
    says(&sandbox.exits(0, &format!("{INT8} --scale 1/255")).stderr, &["pixels become 0.00 to 1.00", "check --mean"]);
}
