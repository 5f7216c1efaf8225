//! `cbm run` on a photo and a detector.

#[path = "../../../vision/tests/common/mod.rs"]
mod toy;

use image::{Rgb, RgbImage};

use self::toy::toy_detector;
use crate::sandbox::{Sandbox, says};

const RED: Rgb<u8> = Rgb([255, 0, 0]);

/// With `toy.cbm`, and a `photo.png` of 20 pixels to each of its input's.
pub(crate) fn sandbox_with(labels: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("toy.cbm", toy_detector(labels));
    RgbImage::from_pixel(640, 320, RED).save(sandbox.path("photo.png")).unwrap();
    sandbox
}

#[test]
fn boxes_are_listed_in_the_pixels_of_the_photo() {
    let sandbox = sandbox_with(&["cat", "d\u{1b}[2Jog"]);
    let expected = "output 0: f32[1, 6, 21]\n2 objects in the photo's 640x320 pixels\n\
        class score left top right bottom label\n\
        1 0.900 80.0 80.0 240.0 240.0 d\\u{1b}[2Jog\n\
        0 0.500 400.0 120.0 640.0 200.0 cat\n";
    assert_eq!(sandbox.ok("run toy.cbm -i photo.png"), expected);
    says(&sandbox.ok("run toy.cbm -i photo.png --resize stretch"), &["1 0.900 80.0 120.0 240.0 200.0"]);
}

#[test]
fn flags_choose_which_boxes_stay() {
    let sandbox = sandbox_with(&["cat", "dog"]);
    for (flag, count) in [("--iou 0.9", "3 objects"), ("--score 0.95", "0 objects"), ("--max-boxes 1", "1 object ")] {
        says(&sandbox.ok(&format!("run toy.cbm -i photo.png {flag}")), &[count]);
    }
    says(&sandbox.exits(2, "run toy.cbm -i photo.png --score 25").stderr, &["from 0 to 1"]);
}

#[test]
fn a_drawing_has_outlines_and_captions_and_is_otherwise_the_photo() {
    let sandbox = sandbox_with(&["cat", "dog"]);
    says(&sandbox.ok("run toy.cbm -i photo.png --draw out.png"), &["drawn in out.png"]);
    let drawing = image::open(sandbox.path("out.png")).unwrap().into_rgb8();
    assert_eq!(drawing.dimensions(), (640, 320));
    for (x, y) in [(80, 160), (239, 160), (160, 80), (160, 239), (639, 160)] {
        assert_ne!(drawing[(x, y)], RED, "the edge at {x}, {y}");
    }
    for (x, y) in [(76, 160), (160, 160), (244, 160), (160, 244)] {
        assert_eq!(drawing[(x, y)], RED, "the photo at {x}, {y}");
    }
    assert!((80..150).any(|x| drawing[(x, 72)] == Rgb([0; 3])), "there are letters above the box");

    RgbImage::from_pixel(3000, 1, RED).save(sandbox.path("sliver.png")).unwrap();
    says(&sandbox.ok("run toy.cbm -i sliver.png --draw out.jpg"), &["3000x1 pixels, drawn in out.jpg"]);
}

#[test]
fn a_drawing_that_cannot_be_made_is_refused_and_harms_nothing() {
    let sandbox = sandbox_with(&["cat", "dog"]);
    let photo = sandbox.read("photo.png");
    sandbox.refuses("run toy.cbm -i photo.png --draw photo.png", &["would destroy it"]);
    sandbox.refuses("run toy.cbm -i photo.png --draw out.gif", &["out.gif", ".png"]);
    sandbox.refuses("run digits.cbm -i three.png --draw photo.png", &["not a box detector"]);
    sandbox.refuses("run digits.cbm -i three.npy --draw photo.png", &["one photo"]);
    assert_eq!(sandbox.read("photo.png"), photo);
}

#[test]
fn an_ambiguous_output_is_shown_as_numbers_with_a_note() {
    let sandbox = sandbox_with(&[]);
    let outcome = sandbox.exits(0, "run toy.cbm -i photo.png");
    says(&outcome.stdout, &["8, 28, 9, 16"]);
    says(&outcome.stderr, &["boxes are not decoded", "--labels"]);
    sandbox.refuses("run toy.cbm -i photo.png --draw out.png", &["--labels"]);
}

#[test]
fn box_flags_are_refused_with_classes() {
    let refusal = Sandbox::new().exits(2, "run digits.cbm --input three.npy --classes three.npy --draw out.png");
    says(&refusal.stderr, &["--classes", "--draw"]);
}
