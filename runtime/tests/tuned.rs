//! The tuned kernels' drivers and portable inner loops, against the reference kernels.

use cbm_kernel_cases::{describe, model, trace};
use cbm_runtime::format::op::{Op, QConv, QDense};
use cbm_runtime::format::{ElementType, Packing, TensorType};
use cbm_runtime::{Model, Needs, kernels, needs};

#[test]
fn tuned_kernels_give_the_reference_bytes_and_write_nothing_else() {
    for seed in 0..4 {
        let file = model(seed, 1000);
        let model = Model::open(&file).unwrap();
        assert_eq!(model.graph_count(), 1000);
        for graph in model.graphs() {
            let expected = trace(graph, kernels::REFERENCE, None).unwrap();
            assert!(expected.iter().all(|node| node.guards_held), "seed {seed}, {}", describe(graph));
            assert_eq!(trace(graph, kernels::ALL, None), Ok(expected), "seed {seed}, {}", describe(graph));
        }
    }
}

fn needs_of<const RANK: usize>(op: Op<'_>, [x, weights, output]: [[u32; RANK]; 3]) -> Needs {
    let bytes = |shape| TensorType::new(ElementType::I8, shape);
    needs(&op, &[bytes(x), bytes(weights)], &bytes(output))
}

#[test]
fn each_kind_of_filter_gets_its_packing() {
    let conv = |groups: u32| Op::QConv(QConv { groups: groups.into(), ..QConv::default() }, &[]);
    let full = needs_of(conv(1), [[1, 9, 9, 8], [16, 3, 3, 8], [1, 7, 7, 16]]);
    assert_eq!(
        full,
        Needs {
            packing: Packing::blocked(2, 1),
            adds_pairs: false,
            least_scratch: 8 * 72 + 24,
            ideal_scratch: 8 * 72 + 12 * 16
        }
    );
    assert_eq!(needs_of(conv(8), [[1, 9, 9, 8], [8, 3, 3, 1], [1, 7, 7, 8]]).packing, Packing::blocked(4, 1));
    assert_eq!(needs_of(conv(2), [[1, 9, 9, 8], [8, 3, 3, 4], [1, 7, 7, 8]]), Needs::default());

    let dense = |weight_zero_point| Op::QDense(QDense { weight_zero_point, ..QDense::default() }, &[]);
    assert_eq!(needs_of(dense(0), [[1, 30], [10, 30], [1, 10]]).packing, Packing::blocked(4, 4));
    assert_eq!(needs_of(dense(0), [[4, 30], [10, 30], [4, 10]]).packing, Packing::blocked(2, 1));
    assert_eq!(needs_of(dense(3), [[4, 30], [10, 30], [4, 10]]), Needs::default());
}

#[test]
fn a_classifier_with_few_classes_is_not_packed_as_one_with_sixteen() {
    let ty = |shape: [u32; 2]| TensorType::new(ElementType::I8, shape);
    let op = Op::QDense(Default::default(), &[-7]);
    let needs = cbm_runtime::vector_needs(&op, &[ty([1, 4000]), ty([4, 4000])], &ty([1, 4]));
    assert_eq!(needs.packing, Packing::blocked(4, 4));
}
