//! Cases that random graphs do not reach. The expected values are ONNX Runtime's.

use super::*;

const FLOAT: i32 = 1;
const INT8: i32 = 3;

fn tensor(name: &str, data_type: i32, dims: &[i64], values: &[f32]) -> Tensor {
    let mut tensor = Tensor { name: name.into(), dims: dims.to_vec(), data_type, ..Tensor::default() };
    match data_type {
        FLOAT => tensor.float_data = values.to_vec(),
        _ => tensor.int32_data = values.iter().map(|&value| value as i32).collect(),
    }
    tensor
}

fn list(name: &str, ints: &[i64]) -> Attribute {
    Attribute { name: name.into(), ints: ints.to_vec(), kind: Attribute::INTS, ..Attribute::default() }
}

fn zero(name: &str, kind: i32) -> Attribute {
    Attribute { name: name.into(), kind, ..Attribute::default() }
}

fn with_outputs(node: Node, names: &[&str]) -> Node {
    Node { output: names.iter().map(|&name| name.into()).collect(), ..node }
}

fn converted(dims: &[&str], nodes: Vec<Node>, constants: Vec<Tensor>) -> Result<crate::Converted, Error> {
    convert_bytes(model(dims, nodes, constants), &Options::default())
}

#[test]
fn a_backward_slice_to_the_largest_integer_reaches_the_start() {
    let nodes = vec![node("Slice", &["x", "back", "end", "", "back"], "y", vec![])];
    let constants = vec![integers("back", &[-1]), integers("end", &[i64::MAX])];
    assert_eq!(run(converted(&["3"], nodes, constants), &[1.0, 2.0, 3.0]), [3.0, 2.0, 1.0]);
}

#[test]
fn a_resize_that_keeps_the_shape_keeps_the_values() {
    let nodes = vec![node("Resize", &["x", "", "scales"], "y", vec![word("mode", "linear")])];
    let constants = vec![tensor("scales", FLOAT, &[2], &[1.0, 1.25])];
    assert_eq!(run(converted(&["1", "3"], nodes, constants), &[1.0, 2.0, 4.0]), [1.0, 2.0, 4.0]);
}

#[test]
fn gemm_with_a_beta_of_zero_does_not_read_its_offset() {
    let nodes = vec![node("Gemm", &["x", "x", "offset"], "y", vec![zero("beta", Attribute::FLOAT)])];
    let constants = vec![tensor("offset", FLOAT, &[1], &[f32::INFINITY])];
    assert_eq!(run(converted(&["1", "1"], nodes, constants), &[3.0]), [9.0]);
}

/// ONNX Runtime lacks opset 29, so these values are those of ONNX's reference.
#[test]
fn gemm_takes_a_first_operand_of_any_rank() {
    let product = |dims: &[&str], x: &[f32]| {
        let transposed = Attribute { i: 1, ..zero("transA", Attribute::INT) };
        let nodes = vec![node("Gemm", &["x", "b"], "y", vec![transposed])];
        let file = model_of_opset(29, dims, nodes, vec![tensor("b", FLOAT, &[2, 1], &[1.0, 10.0])]);
        run(convert_bytes(file, &Options::default()), x)
    };
    assert_eq!(product(&["2"], &[1.0, 2.0]), [21.0]);
    assert_eq!(product(&["1", "2", "2"], &[1.0, 2.0, 3.0, 4.0]), [31.0, 42.0]);
}

#[test]
fn a_vector_whose_squares_vanish_is_not_magnified() {
    let found = run(converted(&["2"], vec![node("LpNormalization", &["x"], "y", vec![])], vec![]), &[1e-30, 0.0]);
    assert!(found.iter().all(|y| y.abs() < 1e-6), "{found:?}");
}

#[test]
fn a_range_of_floats_is_counted_in_double_precision() {
    let bounds =
        [("start", 0.0), ("limit", 0.3), ("step", 0.1)].map(|(name, bound)| tensor(name, FLOAT, &[], &[bound]));
    let nodes = vec![node("Range", &["start", "limit", "step"], "y", vec![])];
    assert_eq!(run(converted(&["1"], nodes, bounds.into()), &[0.0]).len(), 4);
}

#[test]
fn pads_beside_auto_pad_must_agree_with_it() {
    let pooled = |auto_pad, pads| {
        let attributes = vec![list("kernel_shape", &[2]), word("auto_pad", auto_pad), list("pads", pads)];
        converted(&["1", "1", "2"], vec![node("MaxPool", &["x"], "y", attributes)], vec![])
    };
    assert_eq!(run(pooled("SAME_UPPER", &[0, 0]), &[2.0, 1.0]), [2.0, 1.0]);
    assert_eq!(run(pooled("SAME_LOWER", &[1, 0]), &[2.0, 1.0]), [2.0, 2.0]);
    assert!(refusal(pooled("SAME_UPPER", &[1, 0])).contains("contradict"));
    assert!(refusal(pooled("VALID", &[1, 1])).contains("contradict"));
}

#[test]
fn an_output_that_nothing_reads_matters_only_where_it_means_training() {
    let pool = node("MaxPool", &["x"], "y", vec![list("kernel_shape", &[2])]);
    assert_eq!(run(converted(&["1", "1", "2"], vec![with_outputs(pool, &["y", "at"])], vec![]), &[1.0, 2.0]), [2.0]);
    let norm = with_outputs(node("BatchNormalization", &["x"; 5], "y", vec![]), &["y", "mean", "variance"]);
    assert!(refusal(converted(&["1"], vec![norm], vec![])).contains("training mode"));
}

#[test]
fn batch_normalization_may_have_statistics_for_each_element() {
    let attributes = vec![zero("spatial", Attribute::INT), zero("epsilon", Attribute::FLOAT)];
    let nodes = vec![node("BatchNormalization", &["x", "c", "c", "c", "c"], "y", attributes)];
    let constants = vec![tensor("c", FLOAT, &[1, 2], &[1.0, 4.0])];
    assert_eq!(run(converted(&["1", "1", "2"], nodes, constants), &[3.0, 5.0]), [3.0, 6.0]);
}

#[test]
fn top_k_never_picks_an_element_twice() {
    let nodes = vec![
        with_outputs(node("TopK", &["x", "k"], "", vec![]), &["values", "indices"]),
        node("CastLike", &["indices", "x"], "y", vec![]),
    ];
    let x = [f32::NEG_INFINITY, 2.0, f32::NEG_INFINITY, 2.0];
    assert_eq!(run(converted(&["4"], nodes, vec![integers("k", &[4])]), &x), [1.0, 3.0, 0.0, 2.0]);
}

#[test]
fn a_constant_index_outside_its_axis_is_refused() {
    let nodes = vec![node("GatherElements", &["x", "at"], "y", vec![])];
    assert!(refusal(converted(&["3"], nodes, vec![integers("at", &[3])])).contains("index 3 is outside"));
}

#[test]
fn quantised_integers_can_be_clipped_and_joined_with_plain_ones() {
    let nodes = vec![
        node("QuantizeLinear", &["x", "scale", "zero"], "q", vec![]),
        node("Clip", &["q", "", "seven"], "clipped", vec![]),
        node("Concat", &["clipped", "seven"], "joined", vec![zero("axis", Attribute::INT)]),
        node("DequantizeLinear", &["joined", "scale", "zero"], "y", vec![]),
    ];
    let constants = vec![
        tensor("scale", FLOAT, &[], &[0.5]),
        tensor("zero", INT8, &[], &[1.0]),
        tensor("seven", INT8, &[1], &[7.0]),
    ];
    assert_eq!(run(converted(&["2"], nodes, constants), &[-2.0, 9.0]), [-2.0, 3.0, 3.0]);
}

/// A QDQ layer from one input to one output, in steps of 1 but for the output, with a bias that is stored as a float.
fn quantized_layer(weight: f32, bias: f32, output_scale: f32, x: f32) -> f32 {
    let nodes = vec![
        node("QuantizeLinear", &["x", "one", "zero"], "q", vec![]),
        node("DequantizeLinear", &["q", "one", "zero"], "real", vec![]),
        node("DequantizeLinear", &["stored", "one", "zero"], "weight", vec![]),
        node("Gemm", &["real", "weight", "bias"], "sum", vec![]),
        node("QuantizeLinear", &["sum", "scale", "zero"], "result", vec![]),
        node("DequantizeLinear", &["result", "scale", "zero"], "y", vec![]),
    ];
    let constants = vec![
        tensor("one", FLOAT, &[], &[1.0]),
        tensor("zero", INT8, &[], &[0.0]),
        tensor("stored", INT8, &[1, 1], &[weight]),
        tensor("bias", FLOAT, &[1], &[bias]),
        tensor("scale", FLOAT, &[], &[output_scale]),
    ];
    run(converted(&["1", "1"], nodes, constants), &[x])[0] / output_scale
}

#[test]
fn a_qdq_layer_with_a_very_fine_output_saturates() {
    assert_eq!(quantized_layer(96.0, 0.0, f32::EPSILON, 2.0), 127.0);
    assert_eq!(quantized_layer(96.0, 0.0, f32::EPSILON, -2.0), -128.0);
}

#[test]
fn a_qdq_layer_keeps_a_bias_that_is_finer_than_its_sums() {
    assert_eq!(quantized_layer(1.0, 0.375, 1.0 / 16.0, 2.0), 38.0);
}
