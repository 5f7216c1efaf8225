//! Each method, on a model with the fault that it is for.

use super::onnx::{Noise, Onnx, even};
use super::{INT8, error_of, operators};
use crate::sandbox::Sandbox;

/// The models take this many rows at once, so that one run tests many inputs.
const ROWS: u64 = 64;

/// `shape` turns noise into one row of 32 inputs. Gives the error without the method over that with it.
fn gain_of(method: &str, command: &str, sandbox: &Sandbox, shape: impl Fn(&[f32]) -> Vec<f32>) -> f64 {
    for (name, seed, rows) in [("samples.npy", 2, 32 * ROWS as u32), ("test.npy", 3, ROWS as u32)] {
        let values: Vec<f32> = Noise(seed).take(rows as usize * 32).chunks(32).flat_map(&shape).collect();
        sandbox.write_array(name, [rows, 32], &values);
    }
    gain_in(sandbox, method, command)
}

fn gain_in(sandbox: &Sandbox, method: &str, command: &str) -> f64 {
    let [with, without] = [command.into(), format!("{command} --without {method}")].map(|command| {
        sandbox.ok(&command);
        error_of(sandbox, 0..16 * ROWS as usize)
    });
    without / with
}

fn one_layer() -> Sandbox {
    Onnx::new(&[("x", &[ROWS, 32])]).layer("y", "x", &[16, 32], even).in_sandbox("y")
}

#[test]
fn equalization_saves_quiet_channels_that_the_next_layer_relies_on() {
    let loudness = |channel: usize| if channel < 2 { 30.0 } else { 1.0 };
    let sandbox = Onnx::new(&[("x", &[ROWS, 32])])
        .layer("a", "x", &[32, 32], |output, _| loudness(output))
        .node("b", "Relu", &["a"])
        .layer("y", "b", &[16, 32], |_, input| 1.0 / loudness(input))
        .in_sandbox("y");
    let gain = gain_of("equalization", INT8, &sandbox, <[f32]>::to_vec);
    assert!(gain > 1.5, "{gain}");
}

#[test]
fn equalization_amplifies_no_channel_into_the_lower_limit_of_a_clip() {
    let loudness = |channel: usize| if channel < 2 { 10.0 } else { 1.0 };
    let sandbox = Onnx::new(&[("x", &[ROWS, 32])])
        .layer("a", "x", &[32, 32], |output, _| loudness(output))
        .constant("lowest", &[], &[-0.5])
        .node("b", "Clip", &["a", "lowest"])
        .layer("y", "b", &[16, 32], |_, input| 1.0 / loudness(input))
        .in_sandbox("y");
    let gain = gain_of("equalization", INT8, &sandbox, <[f32]>::to_vec);
    assert!(gain > 0.95, "{gain}");
}

#[test]
fn ranges_leave_out_what_the_activation_function_flattens() {
    let sandbox = Onnx::new(&[("x", &[ROWS, 32])])
        .layer("a", "x", &[32, 32], even)
        .constant("offsets", &[32], &[&[-80.0][..], &[0.0; 31]].concat())
        .node("b", "Add", &["a", "offsets"])
        .node("c", "HardSwish", &["b"])
        .layer("y", "c", &[16, 32], even)
        .in_sandbox("y");
    let gain = gain_of("ranges", INT8, &sandbox, <[f32]>::to_vec);
    assert!(gain > 3.0, "{gain}");
}

#[test]
fn equalization_lets_each_part_of_a_concatenation_fill_the_shared_grid() {
    // One quiet part comes from a table, and the other from a sum of two.
    let sandbox = Onnx::new(&[("x", &[ROWS, 32])])
        .layer("a", "x", &[16, 32], even)
        .node("table", "Tanh", &["a"])
        .layer("b", "table", &[16, 16], even)
        .node("other", "Tanh", &["b"])
        .node("sum", "Add", &["table", "other"])
        .layer("loud", "x", &[16, 32], |_, _| 3.0)
        .node_with("all", "Concat", &["table", "sum", "loud"], &[("axis", 1)])
        .layer("y", "all", &[16, 48], |_, input| if input < 32 { 1.0 } else { 0.05 })
        .in_sandbox("y");
    let gain = gain_of("equalization", INT8, &sandbox, <[f32]>::to_vec);
    assert!(gain > 1.5, "{gain}");
    assert!(!sandbox.ok(INT8).contains("Stayed float"));
    assert_eq!(operators(&sandbox).iter().filter(|name| *name == "Lookup").count(), 2);
}

/// `rest` leads to `y` from `b`, which is under 21 but for one value of 148 in the first row of the samples.
fn with_outlier(rest: impl Fn(Onnx) -> Onnx, test_rows: impl Fn(&[f32]) -> &[f32]) -> Sandbox {
    let sandbox = rest(Onnx::new(&[("x", &[ROWS, 32])]).node("b", "Exp", &["x"])).in_sandbox("y");
    let mut values = Noise(2).take(64 * 32 * ROWS as usize);
    values[0] = 5.0;
    sandbox.write_array("samples.npy", [64 * ROWS as u32, 32], &values);
    sandbox.write_array("test.npy", [ROWS as u32, 32], &test_rows(&values)[..32 * ROWS as usize]);
    sandbox
}

#[test]
fn ranges_clip_an_outlier_that_the_output_does_not_need() {
    let flattened = |model: Onnx| model.layer("c", "b", &[16, 32], |_, _| 0.3).node("y", "Tanh", &["c"]);
    let sandbox = with_outlier(flattened, |values| &values[32..]);
    let gain = gain_in(&sandbox, "ranges", INT8);
    assert!(gain > 2.0, "{gain}");
}

#[test]
fn ranges_keep_an_outlier_that_is_the_result() {
    let detector = |model: Onnx| {
        let identity = Vec::from_iter((0..32 * 32).map(|index| f32::from(index % 33 == 0)));
        (model.constant("identity", &[32, 32], &identity).constant("threshold", &[32], &[-30.0; 32]))
            .node("c", "Gemm", &["b", "identity", "threshold"])
            .node("y", "Relu", &["c"])
    };
    let sandbox = with_outlier(detector, |values| values);
    sandbox.ok(INT8);
    assert!(operators(&sandbox).contains(&"QDense".into()) && error_of(&sandbox, 0..32) < 0.02);
}

#[test]
fn compensation_cancels_the_errors_of_weights_whose_inputs_are_alike() {
    let alike = |noise: &[f32]| (0..32).map(|index| noise[index % 4] + 0.1 * noise[index]).collect();
    let gain = gain_of("compensation", &INT8.replace("int8", "int4"), &one_layer(), alike);
    assert!(gain > 2.0, "{gain}");
}

#[test]
fn bias_correction_cancels_the_error_that_the_mean_input_gives() {
    let offset = |noise: &[f32]| noise.iter().map(|value| value + 5.0).collect();
    let gain = gain_of("bias-correction", &INT8.replace("int8", "int4"), &one_layer(), offset);
    assert!(gain > 2.0, "{gain}");
}
