//! `cbm run` on arrays, and `cbm bench`.

use cbm_writer::Builder;
use cbm_writer::format::{ElementType, TensorType};

use crate::models::{add_echo, echo, file_of};
use crate::sandbox::{Sandbox, npy_file, raw_npy, says};

fn sandbox_with(ty: TensorType, input: &[u8]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("echo.cbm", echo(ty));
    sandbox.write("x.npy", input);
    sandbox
}

fn echoed(ty: TensorType, input: &[u8]) -> Vec<f64> {
    let sandbox = sandbox_with(ty, input);
    sandbox.ok("run echo.cbm --input x.npy --output-dir new/folder");
    assert_eq!(sandbox.array("new/folder/output0.npy").ty.element, ty.element);
    sandbox.numbers("new/folder/output0.npy")
}

#[test]
fn arrays_work_as_numpy_writes_them() {
    let (ty, values) = (TensorType::new(ElementType::F32, [1, 2, 3]), [1f64, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let by_column = [1f64, 4.0, 2.0, 5.0, 3.0, 6.0];
    let files = [
        raw_npy("<f4", false, "(1, 2, 3)", &values.map(|value| (value as f32).to_le_bytes()).concat()),
        raw_npy("<f8", false, "(2, 3)", &values.map(f64::to_le_bytes).concat()),
        raw_npy(">f8", true, "(1, 2, 3)", &by_column.map(f64::to_be_bytes).concat()),
        raw_npy(">i2", false, "(2, 3, 1)", &values.map(|value| (value as i16).to_be_bytes()).concat()),
        raw_npy("|u1", true, "(2, 3)", &by_column.map(|value| value as u8)),
    ];
    files.iter().for_each(|file| assert_eq!(echoed(ty, file), values));
    assert_eq!(echoed(ty.with_shape([1, 1]), &raw_npy("<f8", false, "()", &2.5f64.to_le_bytes())), [2.5]);
}

#[test]
fn a_quantised_input_takes_real_floats_or_stored_integers() {
    let ty = TensorType::new(ElementType::I8, [1, 4]).quantized(0.5, -10);
    assert_eq!(echoed(ty, &npy_file([4], &[0f64, 1.1, -2.0, 1000.0])), [-10.0, -8.0, -14.0, 127.0]);
    assert_eq!(echoed(ty, &npy_file([4], &[0i8, 1, -2, 100])), [0.0, 1.0, -2.0, 100.0]);
    says(
        &sandbox_with(ty, &npy_file([4], &[0i8, 1, -2, 100])).ok("run echo.cbm -i x.npy"),
        &["5, 5.5, 4, 55\n", "3 55\n"],
    );
}

#[test]
fn lossy_ambiguous_and_broken_arrays_are_refused() {
    let float = TensorType::new(ElementType::F32, [1, 2, 3]);
    let integer = TensorType::new(ElementType::U8, [2]);
    let quantized = TensorType::new(ElementType::I8, [2]).quantized(0.5, 0);
    let nested = format!("{}1{}", "(".repeat(3000), ")".repeat(3000));
    let cases: [(_, _, &[&str]); 16] = [
        (float, npy_file([3, 2], &[0f32; 6]), &["[3, 2]", "[1, 2, 3]", "numpy.transpose"]),
        (float, npy_file([6], &[0f32; 6]), &["numpy.reshape"]),
        (float, npy_file([2, 2, 3], &[0f32; 12]), &["one sample at a time"]),
        (float, npy_file([2, 3], &[1e300f64; 6]), &["element 0 is 1e300"]),
        (integer, npy_file([2], &[1i32, 256]), &["element 1 is 256"]),
        (integer, npy_file([2], &[0.5f32, 1.0]), &["element 0 is 0.5", "round"]),
        (quantized, npy_file([2], &[1u8, 2]), &["real or stored"]),
        (quantized, npy_file([2], &[1i64, 200]), &["element 1 is 200", "float32"]),
        (quantized, npy_file([2], &[1f32, f32::NAN]), &["element 1 is NaN"]),
        (integer, raw_npy("|u1", false, "(2,)", &[1]), &["cut short"]),
        (integer, raw_npy("|u1", false, "(2,)", &[1, 2, 3]), &["one array"]),
        (integer, raw_npy("<c8", false, "(2,)", &[0; 16]), &["<c8", "astype"]),
        (integer, raw_npy("|O", false, "(2,)", &[0; 16]), &["not real numbers"]),
        (integer, raw_npy("|u1", false, "(99999999999, 99999999999)", &[]), &["header is damaged"]),
        (integer, raw_npy("|u1", false, &nested, &[]), &["header is damaged"]),
        (integer, b"1, 2\n".to_vec(), &["numpy.save"]),
    ];
    for (ty, file, words) in cases {
        let sandbox = sandbox_with(ty, &file);
        sandbox.refuses("run echo.cbm --input x.npy --output-dir out", &[&["x.npy: "], words].concat());
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn the_wrong_number_of_inputs_lists_the_right_ones() {
    Sandbox::new().refuses("run digits.cbm", &["has 1 input, not 0", "i8[1, 1, 8, 8]"]);
    Sandbox::new().refuses("run digits.cbm -i three.npy -i seven.npy", &["has 1 input, not 2", "i8[1, 1, 8, 8]"]);
}

#[test]
fn one_of_several_graphs_is_chosen_by_name() {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new());
    add_echo(&mut builder, "small", TensorType::new(ElementType::F32, [1, 2]));
    add_echo(&mut builder, "large", TensorType::new(ElementType::F32, [1, 100]));
    sandbox.write("two.cbm", file_of(&builder));
    sandbox.write_array("x.npy", [2], &[1f32, 2.0]);
    sandbox.refuses("run two.cbm -i x.npy", &["--graph", "`large`, `small`"]);
    sandbox.refuses("bench two.cbm --graph medium", &["`medium`", "`large`, `small`"]);
    says(&sandbox.ok("run two.cbm -i x.npy --graph small"), &["1, 2\n"]);
    assert_eq!(sandbox.json("inspect two.cbm")["arena_bytes"], 400);
    assert_eq!(sandbox.json("inspect two.cbm --graph small")["graphs"].as_array().unwrap().len(), 1);
}

#[test]
fn bench_makes_the_runs_that_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let timings = sandbox.json("bench digits.cbm --runs 7");
    let time = |key: &str| timings[key].as_f64().unwrap();
    assert_eq!(timings["runs"], 7);
    assert!(time("load_ms") <= time("first_result_ms"));
    assert!((time("fastest_ms")..=time("slowest_ms")).contains(&time("latency_ms")));
    assert!(sandbox.json("bench digits.cbm --runs 0")["latency_ms"].is_null());
}
