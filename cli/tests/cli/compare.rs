//! `cbm compare`.

use cbm_writer::Builder;
use cbm_writer::format::op::Op;
use cbm_writer::format::{ElementType, TensorType};
use zip::CompressionMethod::Stored;

use crate::models::{chain, echo, file_of};
use crate::sandbox::{Sandbox, npy_file, says, zipped};

/// With `a.cbm`, whose layers give `[6, 8]`, `[18, 24]` and `[18, 24]` for `x.npy`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.cbm", file_of(&chain(&[2.0, 3.0, 1.0]).0));
    sandbox.write_array("x.npy", [2], &[3f32, 4.0]);
    sandbox
}

#[test]
fn the_first_layer_to_depart_is_named() {
    let sandbox = sandbox();
    sandbox.write("b.cbm", file_of(&chain(&[2.0, 4.0, 1.0]).0));
    let printed = sandbox.ok("compare a.cbm b.cbm --input x.npy");
    says(&printed, &["0 0 0 0 of 2 layer0", "1 0.25 8 2 of 2 layer1", "first to depart is 1, Dense `layer1`"]);
    assert_eq!(sandbox.json("compare a.cbm b.cbm -i x.npy")["first_departure"], "layer1");
    says(&sandbox.ok("compare a.cbm a.cbm -i x.npy --tolerance 0"), &["None of the 3 layers compared departs"]);

    sandbox.ok("compare a.cbm b.cbm -i x.npy --tolerance 0.3");
    says(&sandbox.exits(1, "compare a.cbm b.cbm -i x.npy --tolerance 0.2").stderr, &["output 0 departs"]);
}

#[test]
fn references_may_be_arrays_of_outputs_or_of_layers() {
    let sandbox = sandbox();
    sandbox.write_array("y.npy", [1, 2], &[18f64, 25.0]);
    assert_eq!(sandbox.json("compare a.cbm y.npy -i x.npy")["outputs"][0]["max_error"], 1.0);
    let layers = [("layer0.npy", npy_file([2], &[6f32, 8.0])), ("layer2.npy", sandbox.read("y.npy"))];
    sandbox.write("layers.npz", zipped(Stored, &layers.each_ref().map(|(name, file)| (*name, &file[..]))));
    assert_eq!(sandbox.json("compare a.cbm layers.npz -i x.npy")["first_departure"], "layer2");

    sandbox.refuses("compare a.cbm y.npy y.npy -i x.npy", &["1 output", "has 2"]);
    sandbox.refuses("compare a.cbm three.npy -i x.npy", &["reference for output 0", "[1, 1, 8, 8]"]);
    sandbox.refuses("compare a.cbm held-out.npz -i x.npy", &["nothing has a reference"]);
}

#[test]
fn a_nan_on_one_side_departs() {
    let sandbox = sandbox();
    sandbox.write_array("y.npy", [2], &[18f32, f32::NAN]);
    says(&sandbox.exits(1, "compare a.cbm y.npy -i x.npy --tolerance 100").stdout, &["inf"]);
}

#[test]
fn stored_values_mean_the_same_to_a_float_model() {
    let sandbox = Sandbox::new();
    sandbox.write("int8.cbm", echo(TensorType::new(ElementType::I8, [2]).quantized(0.5, 3)));
    sandbox.write("float.cbm", echo(TensorType::new(ElementType::F32, [2])));
    sandbox.write_array("x.npy", [2], &[-7i8, 100]);
    for pair in ["int8.cbm float.cbm", "float.cbm int8.cbm", "int8.cbm x.npy"] {
        assert_eq!(sandbox.json(&format!("compare {pair} -i x.npy"))["outputs"][0]["differing"], 0);
    }
}

#[test]
fn a_reference_layer_may_be_channels_first() {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new());
    let mut graph = builder.graph("main");
    let input = graph.input(TensorType::new(ElementType::F32, [1, 2, 2])).unwrap();
    let moved = graph.node(Op::Transpose(&[0, 2, 1]), &[input]).unwrap();
    graph.finish(&[moved]).unwrap();
    builder.set_name(moved, "moved").unwrap();
    sandbox.write("a.cbm", file_of(&builder));
    sandbox.write_array("x.npy", [1, 2, 2], &[1f32, 2.0, 3.0, 4.0]);
    sandbox.write("layers.npz", zipped(Stored, &[("moved.npy", &sandbox.read("x.npy"))]));
    let report = sandbox.json("compare a.cbm layers.npz -i x.npy");
    assert_eq!(report["layers"][0]["differing"], 0);
    assert_eq!(report["outputs"][0]["differing"], 2, "an output's layout is part of the answer");
}

#[test]
fn the_int8_example_stays_close_to_the_float_one() {
    let sandbox = Sandbox::new();
    sandbox.ok("convert digits.onnx -o float.cbm");
    let report = sandbox.json("compare digits.cbm float.cbm -i three.png --tolerance 0.05");
    assert!(report["outputs"][0]["relative_error"].as_f64().unwrap() > 0.0);
    assert!(report["first_departure"].is_null());
    assert_eq!(sandbox.json("compare digits.cbm float.cbm -i three.png")["first_departure"], "conv1");
}
