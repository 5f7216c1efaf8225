//! `cbm run` on images.

use cbm_writer::format::wire::{Color, Layout, Normalization, Resize};
use cbm_writer::format::{ElementType, Shape, TensorType};
use cbm_writer::{Builder, Contract};
use image::codecs::jpeg::JpegEncoder;
use image::{ImageEncoder, Rgb, RgbImage};

use crate::models::{add_echo, echo, file_of};
use crate::sandbox::{Sandbox, assert_close, says};

/// With `photo.png`, one row of these pixels, and an `echo.cbm` that has no contract.
fn sandbox_with(shape: impl Into<Shape>, pixels: &[[u8; 3]]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("echo.cbm", echo(TensorType::new(ElementType::F32, shape)));
    RgbImage::from_raw(pixels.len() as u32, 1, pixels.concat()).unwrap().save(sandbox.path("photo.png")).unwrap();
    sandbox
}

fn input_of(sandbox: &Sandbox, flags: &str) -> Vec<f64> {
    sandbox.ok(&format!("run echo.cbm --input photo.png --output-dir . {flags}"));
    sandbox.numbers("output0.npy")
}

#[test]
fn the_contract_sets_layout_colour_mean_and_scale_and_flags_override_it() {
    let sandbox = sandbox_with([1, 3, 1, 2], &[[10, 20, 30], [40, 50, 60]]);
    let mut builder = Builder::new();
    let [input, _] = add_echo(&mut builder, "main", TensorType::new(ElementType::F32, [1, 3, 1, 2]));
    let normalization = &[(1.0, 1.0), (2.0, 0.5), (3.0, 2.0)].map(|(mean, scale)| Normalization::new(mean, scale));
    let (layout, color, resize) = (Layout::CHANNELS_FIRST, Color::BGR, Resize::STRETCH);
    builder.set_contract(input, &Contract { layout, color, resize, fill: 0, normalization });
    sandbox.write("echo.cbm", file_of(&builder));

    assert_eq!(input_of(&sandbox, ""), [29.0, 59.0, 9.0, 24.0, 14.0, 74.0]);
    assert_eq!(input_of(&sandbox, "--color RGB --scale 1/10"), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
}

#[test]
fn without_a_contract_the_scaling_is_asked_for_and_the_rest_is_announced() {
    let sandbox = sandbox_with([1, 2, 2, 3], &[[0, 51, 255]]);
    sandbox.refuses("run echo.cbm -i photo.png", &["--scale 1/255", "--mean 127.5"]);
    says(&sandbox.exits(0, "run echo.cbm -i photo.png --scale 1").stderr, &["assuming RGB", "stretched"]);
    sandbox.refuses("run digits.cbm -i three.npy --scale 1", &["do not apply to .npy"]);
    says(&sandbox.exits(0, "run digits.cbm -i three.png --scale 1").stderr, &["0.00 to 255.00", "0.00 to 1.00"]);
}

#[test]
fn a_plain_byte_input_takes_the_pixels_as_they_are() {
    let sandbox = sandbox_with([1, 2, 2, 3], &[[0, 51, 255]]);
    sandbox.write("echo.cbm", echo(TensorType::new(ElementType::U8, [1, 2, 2, 3])));
    assert_eq!(input_of(&sandbox, ""), [0.0, 51.0, 255.0].repeat(4));
}

#[test]
fn mean_and_std_work_in_either_unit_but_not_in_a_mixture() {
    let sandbox = sandbox_with([1, 2, 2, 3], &[[0, 51, 255]]);
    for flags in ["--mean 0.5 --std 0.5", "--mean 127.5 --std 127.5", "--mean [127.5,127.5,127.5] --scale 2/255"] {
        assert_close(&input_of(&sandbox, flags)[..3], &[-1.0, -0.6, 1.0]);
    }
    for flags in ["--mean 0.5 --std 127.5", "--mean 127.5 --std 0.5", "--mean 0.5 --scale 1/255", "--mean 0 --std 1"] {
        sandbox.refuses(&format!("run echo.cbm -i photo.png {flags}"), &["unclear"]);
    }
}

#[test]
fn each_resize_mode_fits_a_wide_image_its_own_way() {
    let pixels = [0, 60, 120, 240].map(|level| [level; 3]);
    assert_eq!(input_of(&sandbox_with([1, 2, 4, 1], &pixels), "--scale 1"), [0.0, 60.0, 120.0, 240.0].repeat(2));
    assert_eq!(input_of(&sandbox_with([1, 1, 2], &pixels), "--scale 1 --resize crop"), [60.0, 120.0]);
    let letterboxed = input_of(&sandbox_with([1, 3, 4], &pixels), "--scale 1 --resize letterbox");
    assert_eq!(letterboxed, [[114.0; 4], [0.0, 60.0, 120.0, 240.0], [114.0; 4]].concat());
}

#[test]
fn grey_has_the_weights_of_pillow() {
    let sandbox = sandbox_with([1, 1, 3], &[[255, 0, 0], [0, 255, 0], [0, 0, 255]]);
    assert_eq!(input_of(&sandbox, "--scale 1"), [76.0, 150.0, 29.0]);
}

#[test]
fn a_photo_is_turned_upright_as_its_exif_says() {
    const TURN_CLOCKWISE: &[u8] = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let (sandbox, mut jpeg) = (sandbox_with([1, 2, 2, 1], &[[0; 3]]), Vec::new());
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(TURN_CLOCKWISE.to_vec()).unwrap();
    encoder.encode_image(&RgbImage::from_fn(32, 32, |x, _| Rgb([if x < 16 { 255 } else { 0 }; 3]))).unwrap();
    sandbox.write("photo.png", jpeg);
    let is_bright: Vec<_> = input_of(&sandbox, "--scale 1").iter().map(|&level| level > 128.0).collect();
    assert_eq!(is_bright, [true, true, false, false]);
}

#[test]
fn unsuitable_shapes_and_broken_images_are_refused() {
    let refuses = |sandbox: Sandbox, words| sandbox.refuses("run echo.cbm -i photo.png --scale 1", words);
    refuses(sandbox_with([1, 3, 5, 3], &[[0; 3]]), &["--layout"]);
    refuses(sandbox_with([1, 640], &[[0; 3]]), &["f32[1, 640]", "not one image"]);
    let sandbox = sandbox_with([1, 2, 2, 3], &[[0; 3]]);
    sandbox.write("photo.png", &sandbox.read("three.png")[..60]);
    refuses(sandbox, &["photo.png", "cannot be decoded"]);
}
