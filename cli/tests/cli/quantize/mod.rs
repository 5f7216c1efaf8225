//! `cbm convert --quantize` and `cbm run --classes`.

mod methods;
mod mixed;
mod onnx;
mod samples;

use std::ops::Range;

use cbm_convert::{Converted, Options, convert};

use self::onnx::{Noise, Onnx, even};
use crate::sandbox::{Sandbox, says};

const INT8: &str = "convert model.onnx -o out.cbm --quantize int8 --calibrate samples.npy";

/// The digits example as `model.onnx`, with 100 digits in `samples.npy`, and 260 others in `test.npy` and `classes.npy`.
fn digits() -> Sandbox {
    let sandbox = Sandbox::new();
    let Converted::Weights(data) = convert(sandbox.path("held-out.npz"), &Options::default()).unwrap() else {
        panic!()
    };
    let [(_, pixels), (_, labels)] = &data.tensors[..] else { panic!() };
    let pixels: Vec<f32> = pixels.numbers().map(|level| level as f32 / 255.0).collect();
    sandbox.write_array("samples.npy", [100, 1, 8, 8], &pixels[..100 * 64]);
    sandbox.write_array("test.npy", [260, 1, 8, 8], &pixels[100 * 64..]);
    sandbox.write_array("classes.npy", [260], &labels.data[100..]);
    sandbox.write("model.onnx", sandbox.read("digits.onnx"));
    sandbox.ok("convert model.onnx -o float.cbm");
    sandbox
}

fn right_answers(sandbox: &Sandbox, model: &str) -> usize {
    sandbox.ok(&format!("run {model} -i test.npy --classes classes.npy")).split(' ').nth(2).unwrap().parse().unwrap()
}

/// The relative error of these elements of `out.cbm`'s output, against `float.cbm`'s, on `test.npy`.
fn error_of(sandbox: &Sandbox, elements: Range<usize>) -> f64 {
    let [found, wanted] = ["out", "float"].map(|model| {
        sandbox.ok(&format!("run {model}.cbm -i test.npy --output-dir {model}"));
        sandbox.numbers(&format!("{model}/output0.npy"))[elements.clone()].to_vec()
    });
    let errors: f64 = found.iter().zip(&wanted).map(|(found, wanted)| (found - wanted).powi(2)).sum();
    (errors / wanted.iter().map(|wanted| wanted * wanted).sum::<f64>()).sqrt()
}

fn operators(sandbox: &Sandbox) -> Vec<String> {
    let layers = sandbox.json("inspect out.cbm")["graphs"][0]["layers"].as_array().unwrap().clone();
    layers.iter().map(|layer| layer["operator"].as_str().unwrap().into()).collect()
}

fn constants_of_type(sandbox: &Sandbox, element: &str) -> usize {
    let constants = sandbox.json("inspect out.cbm")["constants"].as_array().unwrap().clone();
    constants.iter().filter(|constant| constant["type"] == element).count()
}

#[test]
fn each_precision_keeps_the_accuracy_on_other_digits_and_shrinks_the_weights() {
    let sandbox = digits();
    let float = right_answers(&sandbox, "float.cbm");
    assert!(float > 230);
    for (precision, element, layers, bytes, lost) in
        [("int8", "i8", 3, "3,784", 1), ("int4", "i4", 2, "1,928", 3), ("f16", "f16", 3, "7,568", 0)]
    {
        let report = sandbox.ok(&INT8.replace("int8", precision));
        says(&report, &["file", "RAM", "relative L2", "100 calibration samples", "same top class", "Worst layers"]);
        assert!(right_answers(&sandbox, "out.cbm") + lost >= float, "{precision}");
        says(&report, &[&format!("weights 15,136 {bytes} ")]);
        assert_eq!(constants_of_type(&sandbox, element), layers);
        says(&sandbox.ok("validate out.cbm"), &["self-test passed"]);
    }
}

#[test]
fn with_int8_edges_no_float_is_left_and_without_them_a_chip_with_no_fpu_is_told() {
    let sandbox = digits();
    says(&sandbox.exits(0, &format!("{INT8} --target stm32f103")).stderr, &["no FPU", "--io int8"]);
    assert!(!sandbox.exits(0, &format!("{INT8} --target stm32f103 --io int8")).stderr.contains("FPU"));
    assert!(!sandbox.ok("inspect out.cbm").contains("f32"));
    assert!(right_answers(&sandbox, "out.cbm") + 1 >= right_answers(&sandbox, "float.cbm"));
}

#[test]
fn the_file_is_the_same_each_time_and_every_target_gives_the_same_bytes() {
    let sandbox = digits();
    for command in [INT8.into(), INT8.replace("int8", "int4")] {
        let convert = |target: &str| {
            sandbox.ok(&format!("{command} --target {target}"));
            sandbox.ok("run out.cbm -i three.npy --output-dir .");
            (sandbox.read("out.cbm"), sandbox.read("output0.npy"))
        };
        let generic = convert("generic");
        assert!(convert("generic") == generic);
        ["cortex-m4", "aarch64", "x86-64"].into_iter().for_each(|target| assert_eq!(convert(target).1, generic.1));
    }
}

#[test]
fn residuals_gates_and_smooth_activations_become_integer() {
    let sandbox = Onnx::new(&[("x", &[1, 4, 8, 8])])
        .layer("a", "x", &[8, 4, 3, 3], even)
        .node("swish", "HardSwish", &["a"])
        .layer("b", "swish", &[8, 8, 1, 1], even)
        .node("sum", "Add", &["b", "swish"])
        .node("mean", "GlobalAveragePool", &["sum"])
        .layer("c", "mean", &[8, 8, 1, 1], even)
        .node("gate", "Sigmoid", &["c"])
        .node("gated", "Mul", &["sum", "gate"])
        .node_with("both", "Concat", &["gated", "b"], &[("axis", 1)])
        .layer("y", "both", &[4, 16, 1, 1], even)
        .in_sandbox("y");
    sandbox.write("samples.npy", Noise(2).file([64, 4, 8, 8]));
    sandbox.write("test.npy", Noise(3).file([1, 4, 8, 8]));
    assert!(!sandbox.ok(INT8).contains("Stayed float"));
    let conversions = operators(&sandbox).into_iter().filter(|name| name.to_lowercase().ends_with("quantize"));
    assert_eq!(conversions.count(), 2);
    assert!(error_of(&sandbox, 0..144) < 0.05);
}

#[test]
fn a_pointwise_convolution_of_an_upsampled_image_runs_before_the_upsampling() {
    let pyramid = |joined: &[&str], width: u64| {
        Onnx::new(&[("x", &[1, 4, 8, 8])])
            .layer("fine", "x", &[8, 4, 1, 1], even)
            .layer("coarse", "x", &[128, 4, 5, 5], even)
            .constant("scales", &[4], &[1.0, 1.0, 2.0, 2.0])
            .node("up", "Resize", &["coarse", "", "scales"])
            .node_with("joined", "Concat", joined, &[("axis", 1)])
            .layer("mixed", "joined", &[8, width, 1, 1], even)
            .node("y", "HardSwish", &["mixed"])
            .in_sandbox("y")
    };
    for (sandbox, fine_macs) in [(pyramid(&["fine", "up"], 136), 64 * 8 * (4 + 8)), (pyramid(&["up"], 128), 0)] {
        sandbox.write("samples.npy", Noise(2).file([64, 4, 8, 8]));
        sandbox.write("test.npy", Noise(3).file([1, 4, 8, 8]));
        assert!(!sandbox.ok(INT8).contains("Stayed float"));
        assert_eq!(sandbox.json("inspect out.cbm")["graphs"][0]["macs"], 16 * 128 * (100 + 8) + fine_macs);
        assert!(error_of(&sandbox, 0..512) < 0.05);
    }
}

#[test]
fn what_has_no_safe_integer_form_stays_float_and_is_named() {
    let sandbox = Onnx::new(&[("x", &[1, 16])])
        .layer("a", "x", &[16, 16], even)
        .node("logs", "LogSoftmax", &["a"])
        .layer("y", "logs", &[16, 16], even)
        .in_sandbox("y");
    sandbox.write("samples.npy", Noise(2).file([64, 16]));
    let outcome = sandbox.exits(0, &format!("{INT8} --target cortex-m3"));
    says(&outcome.stdout, &["Stayed float: 1 node", "logs"]);
    says(&outcome.stderr, &["no FPU", "Softmax"]);

    sandbox.ok(&format!("{INT8} --keep-float y"));
    assert_eq!(operators(&sandbox).iter().filter(|name| *name == "Dense").count(), 1);
    sandbox.refuses(&format!("{INT8} --keep-float z"), &["`z`", "`a`"]);
}

#[test]
fn f16_needs_no_samples_and_leaves_weights_that_it_cannot_hold() {
    let sandbox = Onnx::new(&[("x", &[1, 16])])
        .layer("huge", "x", &[8, 16], |_, _| 1e6)
        .node("a", "Relu", &["huge"])
        .layer("y", "a", &[4, 8], even)
        .in_sandbox("y");
    says(&sandbox.ok("convert model.onnx -o out.cbm --quantize f16"), &["1 layer with f16", "random inputs"]);
    assert_eq!(constants_of_type(&sandbox, "f16"), 1);
    sandbox.write("test.npy", Noise(3).file([1, 16]));
    assert!(error_of(&sandbox, 0..4) < 1e-3);
}

#[test]
fn flags_that_cannot_apply_are_refused() {
    let sandbox = digits();
    sandbox.refuses("convert model.onnx -o out.cbm --quantize int4", &["--calibrate"]);
    sandbox.refuses(&INT8.replace("model", "digits-int8"), &["quantised already"]);
    sandbox.refuses(&INT8.replace("model.onnx", "held-out.npz"), &["no graph", "--quantize"]);
    sandbox.refuses("convert model.onnx -o out.cbm --quantize f16 --io int8", &["--io int8"]);
    sandbox.refuses(&INT8.replace("out.cbm", "samples.npy"), &["would destroy it"]);
    says(&sandbox.exits(2, "convert model.onnx -o out.cbm --calibrate samples.npy").stderr, &["--quantize"]);
    assert!(!sandbox.path("out.cbm").exists());
}

#[test]
fn accuracy_takes_numbers_or_one_hot_rows_and_refuses_classes_that_do_not_match() {
    let sandbox = digits();
    let (classes, right) = (sandbox.numbers("classes.npy"), right_answers(&sandbox, "float.cbm"));
    let run = "run float.cbm -i test.npy --classes classes.npy";
    assert_eq!(sandbox.ok(run), format!("accuracy {:.2}%: {right} of 260 right\n", right as f64 / 2.6));

    let one_hot = classes.iter().flat_map(|&class| (0..10).map(move |index| f32::from(f64::from(index) == class)));
    sandbox.write_array("classes.npy", [260, 10], &one_hot.collect::<Vec<_>>());
    assert_eq!(right_answers(&sandbox, "float.cbm"), right);
    sandbox.write_array("classes.npy", [260], &Vec::from_iter(classes.iter().map(|class| (class + 1.0) % 10.0)));
    assert!(right_answers(&sandbox, "float.cbm") <= 260 - right);

    sandbox.write_array("classes.npy", [259], &classes[1..]);
    sandbox.refuses(run, &["260 samples but 259 classes"]);
    sandbox.write_array("classes.npy", [260], &[10i64; 260]);
    sandbox.refuses(run, &["sample 0 is 10", "from 0"]);
}
