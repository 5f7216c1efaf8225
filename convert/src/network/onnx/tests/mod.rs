//! What the importer does with whole files. The arithmetic is compared with ONNX Runtime by `oracles/`.

mod values;

use std::fs;
use std::path::Path;

use prost::Message;

use super::proto::{
    Attribute, Dimension, Entry, Graph, Model, Node, OperatorSet, Shape, Tensor, TensorType, Type, ValueInfo,
};
use crate::network::tests::refusal;
use crate::{Error, Options, convert, convert_bytes};

fn node(operator: &str, inputs: &[&str], output: &str, attribute: Vec<Attribute>) -> Node {
    let (input, output) = (inputs.iter().map(|&name| name.into()).collect(), vec![output.into()]);
    Node { op_type: operator.into(), input, output, attribute, ..Node::default() }
}

fn word(name: &str, value: &'static str) -> Attribute {
    Attribute { name: name.into(), s: value.into(), kind: Attribute::STRING, ..Attribute::default() }
}

fn integers(name: &str, values: &[i64]) -> Tensor {
    Tensor {
        name: name.into(),
        dims: vec![values.len() as i64],
        data_type: 7,
        int64_data: values.to_vec(),
        ..Tensor::default()
    }
}

fn outputs(name: &str) -> Vec<ValueInfo> {
    vec![ValueInfo { name: name.into(), ty: None }]
}

/// A model from the float input `x`, whose sizes are numbers or names, to `y`.
fn model(dims: &[&str], node: Vec<Node>, initializer: Vec<Tensor>) -> Vec<u8> {
    model_of_opset(17, dims, node, initializer)
}

fn model_of_opset(version: i64, dims: &[&str], node: Vec<Node>, initializer: Vec<Tensor>) -> Vec<u8> {
    let dim = dims.iter().map(|&dim| Dimension { dim_value: dim.parse().ok(), dim_param: dim.into() }).collect();
    let ty = Some(Type { tensor_type: Some(TensorType { elem_type: 1, shape: Some(Shape { dim }) }) });
    let input = vec![ValueInfo { name: "x".into(), ty }];
    let graph = Some(Graph { node, initializer, input, output: outputs("y"), ..Graph::default() });
    let opset_import = vec![OperatorSet { domain: String::new(), version }];
    // The first field, the IR version, is how the format is recognised.
    [vec![8, 8], Model { graph, opset_import, ..Model::default() }.encode_to_vec()].concat()
}

fn run(converted: Result<crate::Converted, Error>, x: &[f32]) -> Vec<f32> {
    crate::network::tests::run(converted, x)
}

#[test]
fn a_refusal_lists_every_unsupported_operator_and_attribute_of_the_needed_nodes() {
    let nodes = vec![
        node("LSTM", &["x"], "first", vec![]),
        node("Resize", &["first"], "second", vec![word("mode", "lanczos"), word("flavour", "mint")]),
        node("NonZero", &["x"], "unused", vec![]),
        node("GridSample", &["second"], "y", vec![]),
    ];
    let Err(Error::Unsupported(refusals)) = convert_bytes(model(&["1"], nodes, vec![]), &Options::default()) else {
        panic!("the model is not refused for its operators")
    };
    let listed: Vec<_> = refusals.iter().map(|r| format!("{} {} {}", r.node, r.operator, r.reason)).collect();
    let expected = [
        "first LSTM the operator is not supported; unroll the recurrence when exporting, as Keras does with unroll=True",
        "second Resize mode = lanczos is not supported, only nearest, linear, cubic",
        "second Resize attribute flavour is not supported",
        "y GridSample the operator is not supported",
    ];
    assert_eq!(listed, expected);
}

#[test]
fn only_known_opsets_convert() {
    for (version, is_known) in [(6, false), (7, true), (29, true), (30, false)] {
        let file = model_of_opset(version, &["1"], vec![node("Relu", &["x"], "y", vec![])], vec![]);
        let refusal = convert_bytes(file, &Options::default()).err().map(|error| error.to_string());
        assert_eq!(refusal.is_some_and(|refusal| refusal.contains("from 7 to 29")), !is_known, "{version}");
    }
}

#[test]
fn an_open_batch_becomes_one_and_other_open_sizes_must_be_chosen() {
    let relu = |dims| model(dims, vec![node("Relu", &["x"], "y", vec![])], vec![]);
    let shaped = |shape: &str| Options { input_shapes: vec![shape.parse().unwrap()], ..Options::default() };
    assert_eq!(run(convert_bytes(relu(&["N", "2"]), &Options::default()), &[-1.0, 2.0]), [0.0, 2.0]);
    assert_eq!(run(convert_bytes(relu(&["-1", "width"]), &shaped("x=1x3")), &[1.0; 3]), [1.0; 3]);
    assert!(refusal(convert_bytes(relu(&["1", "width"]), &Options::default())).contains("--input-shape x=1x<width>"));
    assert!(refusal(convert_bytes(relu(&["1", "2"]), &shaped("1x3"))).contains("only open sizes"));
    assert!(refusal(convert_bytes(relu(&["1", "2"]), &shaped("z=1x2"))).contains("inputs: `x`"));
}

#[test]
fn a_branch_that_a_shape_rules_out_may_hold_anything() {
    let branch = |name: &str, operator, output| {
        let graph =
            Graph { node: vec![node(operator, &["x"], output, vec![])], output: outputs(output), ..Graph::default() };
        Attribute { name: name.into(), g: Some(graph.into()), kind: Attribute::GRAPH, ..Attribute::default() }
    };
    let with_len = |len| {
        let nodes = vec![
            node("Shape", &["x"], "shape", vec![]),
            node("Equal", &["shape", "two"], "is_pair", vec![]),
            node("If", &["is_pair"], "y", vec![branch("then_branch", "Neg", "a"), branch("else_branch", "GRU", "b")]),
        ];
        convert_bytes(model(&[len], nodes, vec![integers("two", &[2])]), &Options::default())
    };
    assert_eq!(run(with_len("2"), &[1.0, -3.0]), [-1.0, 3.0]);
    assert!(refusal(with_len("3")).contains("in its else_branch, GRU"));
}

#[test]
fn a_small_file_cannot_ask_for_huge_constants_or_endless_work() {
    let huge = |operator, inputs, dims: &[i64]| {
        let nodes = vec![node(operator, inputs, "big", vec![]), node("MatMul", &["big", "big"], "y", vec![])];
        refusal(convert_bytes(model(&["1"], nodes, vec![integers("shape", dims)]), &Options::default()))
    };
    assert!(huge("ConstantOfShape", &["shape"], &[20_000, 20_000]).contains("too much memory"));
    assert!(huge("Expand", &["x", "shape"], &[10_000, 10_000]).contains("bytes at once"));
    assert!(huge("Expand", &["x", "shape"], &[4000, 4000]).contains("operations, and the limit"));
    assert!(huge("Expand", &["x", "shape"], &[1 << 20, 1 << 20]).contains("too large"));

    let window = Attribute { name: "kernel_shape".into(), ints: vec![200, 200], ..Attribute::default() };
    let pool = model(&["1", "1", "1000", "1000"], vec![node("MaxPool", &["x"], "y", vec![window])], vec![]);
    assert!(refusal(convert_bytes(pool, &Options::default())).contains("operations, and the limit is"));
}

#[test]
fn every_truncation_is_refused() {
    let file = model(&["1"], vec![node("Relu", &["x"], "y", vec![])], vec![]);
    (0..file.len()).for_each(|len| assert!(convert_bytes(file[..len].to_vec(), &Options::default()).is_err(), "{len}"));
    assert!(refusal(convert_bytes(file[..file.len() - 9].to_vec(), &Options::default())).contains("cut short"));
}

/// Writes a model that adds the second float of the side file at `location`.
fn write_with_side_file(path: &Path, location: &str) {
    let entry = |key: &str, value: &str| Entry { key: key.into(), value: value.to_owned().into() };
    let external_data = vec![entry("location", location), entry("offset", "4")];
    let weight = Tensor { name: "w".into(), data_type: 1, data_location: 1, external_data, ..Tensor::default() };
    fs::write(path, model(&["1"], vec![node("Add", &["x", "w"], "y", vec![])], vec![weight])).unwrap();
}

fn side_file() -> Vec<u8> {
    [0f32, 5.0].map(f32::to_le_bytes).concat()
}

#[test]
fn side_files_are_read_from_the_models_folder_and_from_nowhere_else() {
    let root = tempfile::tempdir().unwrap();
    let (folder, secret) = (root.path().join("model"), root.path().join("secret"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("weights"), side_file()).unwrap();
    fs::write(folder.join("short"), [0; 7]).unwrap();
    fs::write(&secret, side_file()).unwrap();
    let with = |location: &str| {
        write_with_side_file(&folder.join("model.onnx"), location);
        convert(folder.join("model.onnx"), &Options::default())
    };

    assert_eq!(run(with("weights"), &[1.0]), [6.0]);
    assert!(refusal(with("absent")).contains("the side file `absent` cannot be read"));
    assert!(refusal(with("short")).contains("cut short"));
    assert!(refusal(with("../secret")).contains("outside the model's folder"));
    assert!(refusal(with(secret.to_str().unwrap())).contains("outside the model's folder"));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&secret, folder.join("link")).unwrap();
        assert!(refusal(with("link")).contains("outside the model's folder"));
    }
}

#[cfg(unix)]
#[test]
fn a_download_caches_links_lead_to_its_side_files() {
    let cache = tempfile::tempdir().unwrap();
    let (blobs, snapshot) = (cache.path().join("blobs"), cache.path().join("snapshots/main"));
    [&blobs, &snapshot].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    write_with_side_file(&blobs.join("3f2a"), "model.data");
    fs::write(blobs.join("9c41"), side_file()).unwrap();
    std::os::unix::fs::symlink("../../blobs/3f2a", snapshot.join("model.onnx")).unwrap();
    std::os::unix::fs::symlink("../../blobs/9c41", snapshot.join("model.data")).unwrap();
    assert_eq!(run(convert(snapshot.join("model.onnx"), &Options::default()), &[1.0]), [6.0]);
}
