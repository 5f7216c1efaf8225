//! Tensors whose parts have very different ranges, and outputs that collapse.

use super::onnx::{Noise, Onnx, even};
use super::{INT8, error_of, operators};
use crate::sandbox::{Sandbox, says};

fn with_samples(sandbox: Sandbox) -> Sandbox {
    sandbox.write("samples.npy", Noise(2).file([200, 16]));
    sandbox.write("test.npy", Noise(3).file([1, 16]));
    sandbox
}

/// `both` is four large numbers, and then twelve from 0 to 1.
fn boxes_and_scores() -> Onnx {
    Onnx::new(&[("x", &[1, 16])])
        .layer("boxes", "x", &[4, 16], |_, _| 600.0)
        .layer("logits", "x", &[12, 16], even)
        .node("scores", "Sigmoid", &["logits"])
        .node_with("both", "Concat", &["boxes", "scores"], &[("axis", 1)])
}

#[test]
fn the_parts_of_a_concatenated_output_are_kept_apart_and_reported_apart() {
    let sandbox = with_samples(boxes_and_scores().in_sandbox("both"));
    says(&sandbox.ok(INT8), &["both[:, 0:4]", "both[:, 4:16]", "2 layers with i8"]);
    assert!(error_of(&sandbox, 0..4) < 0.05 && error_of(&sandbox, 4..16) < 0.02);
}

#[test]
fn a_collapsed_output_writes_nothing_unless_that_is_allowed() {
    let sandbox = with_samples(boxes_and_scores().in_sandbox("both"));
    sandbox.write("out.cbm", "the last good model");
    sandbox.refuses(
        &format!("{INT8} --io int8"),
        &["`both`[:, 4:16] has collapsed", "leave out --io int8", "--allow-collapse"],
    );
    assert_eq!(sandbox.read("out.cbm"), b"the last good model");

    let outcome = sandbox.exits(0, &format!("{INT8} --io int8 --allow-collapse"));
    says(&outcome.stdout, &["collapsed"]);
    says(&outcome.stderr, &["has collapsed"]);
    sandbox.ok("validate out.cbm");
}

#[test]
fn a_layer_whose_own_channels_are_far_apart_stays_float() {
    let model = Onnx::new(&[("x", &[1, 16])]).layer("a", "x", &[16, 16], even).node("b", "Relu", &["a"]).layer(
        "y",
        "b",
        &[16, 16],
        |output, _| if output < 4 { 1000.0 } else { 1.0 },
    );
    let sandbox = with_samples(model.in_sandbox("y"));
    says(&sandbox.ok(INT8), &["y[:, 0:4]", "y[:, 4:16]", "Stayed float: 1 node"]);
    assert!(error_of(&sandbox, 4..16) < 0.05);
}

#[test]
fn a_layer_that_reads_a_mixed_tensor_still_hears_its_quiet_part() {
    let model = boxes_and_scores().layer("y", "both", &[16, 16], |_, input| if input < 4 { 1e-4 } else { 1.0 });
    let sandbox = with_samples(model.in_sandbox("y"));
    sandbox.ok(INT8);
    assert!(error_of(&sandbox, 0..16) < 0.03);
}

#[test]
fn inputs_in_very_different_units_keep_the_first_layer_float() {
    let unit = |input: usize| if input == 0 { 1e4 } else { 1.0 };
    let sandbox = Onnx::new(&[("x", &[1, 16])])
        .layer("a", "x", &[16, 16], |_, input| 1.0 / unit(input))
        .node("b", "Relu", &["a"])
        .layer("y", "b", &[16, 16], even)
        .in_sandbox("y");
    for (name, rows) in [("samples.npy", 200), ("test.npy", 1)] {
        let values = Noise(rows.into()).take(rows as usize * 16).into_iter().enumerate();
        sandbox.write_array(name, [rows, 16], &Vec::from_iter(values.map(|(index, value)| value * unit(index % 16))));
    }
    sandbox.ok(INT8);
    assert_eq!(operators(&sandbox), ["Dense", "Quantize", "QDense", "Dequantize"]);
    assert!(error_of(&sandbox, 0..16) < 0.03);
}

#[test]
fn a_small_signal_on_a_large_offset_is_not_rounded_away() {
    let model = Onnx::new(&[("x", &[1, 16])])
        .layer("a", "x", &[16, 16], even)
        .node("b", "Relu", &["a"])
        .layer("c", "b", &[16, 16], even)
        .constant("offset", &[1], &[5000.0])
        .node("y", "Add", &["c", "offset"]);
    let sandbox = with_samples(model.in_sandbox("y"));
    sandbox.ok(INT8);
    assert!(error_of(&sandbox, 0..16) < 0.05 / 5000.0);
}
