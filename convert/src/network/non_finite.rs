//! Infinities and NaNs in sums, where correct runtimes may disagree: by the order of the terms, by multiplying
//! weights with padding, and by transforms that mix neighbouring windows.

use cbm_writer::format::Element;
use cbm_writer::format::op::Op;

use super::ir::{Graph, Id};
use super::problem::Result;

/// Refuses a convolution that would give other results on each kind of device, whatever its input.
pub(super) fn check_weights(graph: &Graph) -> Result<()> {
    for (id, _) in graph.used_values() {
        if let Some((Op::Conv(_), &[_, weights, ..])) = graph.producer(id) {
            let are_finite = graph.elements::<f32>(weights).is_none_or(|mut all| all.all(f32::is_finite));
            require!(
                are_finite,
                "the weights of the convolution {:?} hold NaN or infinity; export a checkpoint from before its \
                 training diverged",
                graph.name(id)
            );
        }
    }
    Ok(())
}

/// Whether other runtimes may get something else from the floats `data`, which are the values of `id`.
pub(super) fn unsettles(graph: &Graph, id: Id, data: &[u8]) -> bool {
    matches!(graph.producer(id), Some((Op::Conv(_) | Op::Dense(_) | Op::MatMul, _)))
        && !f32::decode(data).all(f32::is_finite)
}

#[cfg(test)]
mod tests {
    use cbm_writer::format::op::{UnaryFn, Window};
    use cbm_writer::format::{ElementType, TensorType};

    use super::*;
    use crate::network::random_cnn::Cnn;
    use crate::network::{Format, Imported, Network};

    #[test]
    fn a_convolution_with_a_weight_that_is_not_finite_is_refused() {
        for (weight, is_refused) in [(f32::MAX, false), (f32::NAN, true), (f32::NEG_INFINITY, true)] {
            let mut cnn = Cnn::new(1);
            let x = cnn.input(ElementType::F32, [1, 4, 4, 2]).unwrap();
            let bytes = [1.0, weight].map(f32::to_le_bytes).concat();
            let weights = cnn.graph.constant(TensorType::new(ElementType::F32, [1, 1, 1, 2]), bytes.into()).unwrap();
            let y = cnn.graph.conv(x, weights, None, Window::default()).unwrap();
            let problem = check_weights(&cnn.finish(&[y])).err();
            assert_eq!(problem.is_some_and(|problem| problem.0.contains("NaN or infinity")), is_refused);
        }
    }

    #[test]
    fn a_model_converts_though_the_self_tests_noise_makes_a_few_nans() {
        let mut cnn = Cnn::new(1);
        let x = cnn.input(ElementType::F32, [1, 40, 40, 32]).unwrap();
        let shifted = cnn.graph.binary_scalar(cbm_writer::format::op::BinaryFn::SUB, x, 0.0627).unwrap();
        let root = cnn.graph.unary(UnaryFn::SQRT, shifted).unwrap();
        let y = cnn.same_conv(root, 32, 1, 3).unwrap();
        let imported = Imported { graph: cnn.finish(&[y]), metadata: Vec::new(), producer: String::new() };
        let file = Network { imported, format: Format::Onnx }.build(&crate::Options::default(), |_, _, _| Ok(()));
        assert_eq!(file.err().map(|error| error.to_string()), None);
    }
}
