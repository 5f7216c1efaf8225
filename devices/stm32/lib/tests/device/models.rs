//! Small models with self-tests.

use cbm_runtime::format::Checksum;
use cbm_runtime::format::op::{Activation, Dense, Op, Softmax};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::{Arena, Model, Session};
use cbm_writer::{AlignedBytes, Builder, Constant, Expected, Handle};

/// A model of two inputs and one output, which tests vary one field of.
#[derive(Clone, Copy)]
pub(crate) struct Recipe {
    pub(crate) gain: f32,
    /// The width of the hidden layer, which decides the arena.
    pub(crate) hidden: u32,
    pub(crate) outputs: u32,
    pub(crate) ends_in_softmax: bool,
    /// Bytes that only make the file longer.
    pub(crate) ballast: u32,
    /// Added to the checksum that the self-test expects; `None` for no self-test.
    pub(crate) self_test_error: Option<u32>,
}

impl Recipe {
    pub(crate) const fn gain(gain: f32) -> Self {
        Self { gain, hidden: 2, outputs: 1, ends_in_softmax: false, ballast: 0, self_test_error: Some(0) }
    }

    pub(crate) fn builder(self) -> Builder<'static> {
        let mut builder = Builder::new();
        if self.ballast > 0 {
            builder.constant(Constant::collect([self.ballast], (0..self.ballast).map(|at| at as u8))).unwrap();
        }
        let mut layer = |outputs: u32, inputs: u32| -> [Handle; 2] {
            let weights = Constant::collect([outputs, inputs], (0..outputs * inputs).map(|_| self.gain));
            [weights, Constant::collect([outputs], (0..outputs).map(|_| 0f32))]
                .map(|data| builder.constant(data).unwrap())
        };
        let layers = [layer(self.hidden, 2), layer(self.outputs, self.hidden)];
        let mut graph = builder.graph("main");
        let mut result = graph.input(TensorType::new(ElementType::F32, [1, 2])).unwrap();
        for [weights, bias] in layers {
            result = graph.node(Op::Dense(Dense { activation: Activation::NONE }), &[result, weights, bias]).unwrap();
        }
        if self.ends_in_softmax {
            result = graph.node(Op::Softmax(Softmax { axis: 1, log: 0 }), &[result]).unwrap();
        }
        graph.finish(&[result]).unwrap();

        if let Some(error) = self.self_test_error {
            let output = output_of(&Model::open(&builder.encode().unwrap().to_bytes()).unwrap());
            builder.expect(result, Expected::Checksum(Checksum::of(&output).wrapping_add(error)));
        }
        builder
    }

    pub(crate) fn file(self) -> AlignedBytes {
        self.builder().encode().unwrap().to_bytes()
    }
}

/// The output for the inputs of seed 0.
pub(crate) fn output_of(model: &Model<'_>) -> Vec<u8> {
    let mut arena = Arena::<8192>::new();
    let mut session = Session::new(model.only_graph().unwrap(), &mut arena).unwrap();
    session.generate_inputs(0).unwrap();
    session.run().unwrap();
    session.output_bytes(0).unwrap().to_vec()
}
