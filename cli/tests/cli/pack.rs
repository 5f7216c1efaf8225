//! `cbm pack`.

use cbm_runtime::{MappedFile, Model};
use cbm_writer::Expected;

use crate::models::{chain, file_of};
use crate::sandbox::{Sandbox, says};

#[test]
fn packed_graphs_give_their_own_results_and_share_equal_weights() {
    let sandbox = Sandbox::new();
    sandbox.write("double.cbm", file_of(&chain(&[2.0]).0));
    sandbox.write("sixfold.cbm", file_of(&chain(&[2.0, 3.0]).0));
    sandbox.write_array("x.npy", [1, 2], &[1f32, -2.0]);
    says(&sandbox.ok("pack sixfold.cbm double.cbm -o both.cbm"), &["double", "sixfold"]);

    for (graph, expected) in [("double", [2.0, -4.0]), ("sixfold", [6.0, -12.0])] {
        sandbox.ok(&format!("run both.cbm --graph {graph} --input x.npy --output-dir {graph}"));
        assert_eq!(sandbox.numbers(&format!("{graph}/output0.npy")), expected);
    }
    let file = MappedFile::open(sandbox.path("both.cbm")).unwrap();
    let model = Model::open(&file).unwrap();
    assert_eq!((model.constant_count(), model.blobs().len()), (5, 3));
    assert!(model.tensor_named("sixfold/layer1").is_some());
}

#[test]
fn self_tests_labels_and_contracts_follow_their_graphs_into_a_pack_of_packs() {
    let sandbox = Sandbox::new();
    sandbox.ok("pack digits.cbm digits.cbm --name b --name a -o two.cbm");
    sandbox.ok("pack two.cbm digits.cbm -o three.cbm");
    says(&sandbox.ok("validate three.cbm"), &["passed in 3 of 3"]);
    let alone = sandbox.ok("run digits.cbm --input seven.png");
    assert_eq!(sandbox.ok("run three.cbm --graph a --input seven.png").replace("two/a/", ""), alone);
}

#[test]
fn clashes_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.refuses("pack digits.cbm digits.cbm -o out.cbm", &["used twice", "--name"]);
    sandbox.refuses("pack digits.cbm digits.cbm --name a -o out.cbm", &["once for each"]);
    sandbox.refuses("pack digits.cbm -o digits.cbm", &["destroy"]);

    let (mut builder, output) = chain(&[2.0]);
    builder.set_self_test_seed(99);
    builder.expect(output, Expected::Checksum(0));
    sandbox.write("seeded.cbm", file_of(&builder));
    sandbox.refuses("pack digits.cbm seeded.cbm -o out.cbm", &["seeded.cbm", "different seeds"]);
    assert!(!sandbox.path("out.cbm").exists());
}
