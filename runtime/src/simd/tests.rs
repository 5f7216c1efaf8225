//! Every vector kernel that this processor can run, against the reference kernels.
#![allow(clippy::indexing_slicing, clippy::panic)]

use std::collections::BTreeMap;
use std::vec::Vec;

use cbm_kernel_cases::{describe, wide_model};
use cbm_reader::{Graph, Node};
use cbm_writer::{Builder, Constant};

use crate::format::op::{Activation, Op, Pool, QAdd, Quantize, Rescale, Rounding, Softmax, UnaryFn};
use crate::format::{Element, ElementType, Packing, Quantization, TensorType};
use crate::{HeapArena, InstructionSet, Kernel, Model, Observation, Observer, Session, Threads, kernels};

type Outputs = Vec<(TensorType, Vec<u8>)>;

impl Observer for Outputs {
    fn observe(&mut self, seen: &Observation<'_>) {
        assert!(seen.guards_held, "{:?} wrote outside its output", seen.node);
        self.push((seen.output.ty(), seen.output.rows().collect::<Vec<_>>().concat()));
    }
}

/// Each node's output in a dirty arena, or `None` if a kernel declined.
fn outputs(graph: Graph<'_>, kernels: &[Kernel], prepare: impl FnOnce(&mut Session<'_>)) -> Option<Outputs> {
    outputs_on(None, graph, kernels, prepare)
}

fn outputs_on(
    threads: Option<&Threads>,
    graph: Graph<'_>,
    kernels: &[Kernel],
    prepare: impl FnOnce(&mut Session<'_>),
) -> Option<Outputs> {
    let (mut arena, mut outputs) = (HeapArena::new(graph.arena_len()).unwrap(), Outputs::new());
    let mut session = session(threads, graph, &mut arena, kernels);
    prepare(&mut session);
    session.run_observed(&mut outputs).ok().map(|()| outputs)
}

fn session<'a>(
    threads: Option<&'a Threads>,
    graph: Graph<'a>,
    arena: &'a mut [u8],
    kernels: &'a [Kernel],
) -> Session<'a> {
    arena.fill(0xFF);
    let mut session = Session::skipping_weight_checksums(graph, arena, kernels).unwrap();
    session.generate_inputs(7).unwrap();
    // The generator's floats are all positive.
    for (index, _) in graph.inputs().enumerate().filter(|(_, input)| input.element() == ElementType::F32) {
        session.input_mut::<f32>(index).unwrap().iter_mut().step_by(3).for_each(|x| *x = -*x);
    }
    // These graphs are small, so the threads are made to share even the least work.
    (session.engine.threads, session.engine.least_work) = (threads, 1);
    session
}

/// The graph's output from a whole run, which may fuse nodes where an observed one never does.
fn fused_output(threads: Option<&Threads>, graph: Graph<'_>, set: InstructionSet) -> Vec<u8> {
    let mut arena = HeapArena::new(graph.arena_len()).unwrap();
    let mut session = session(threads, graph, &mut arena, kernels::ALL);
    session.set_instruction_set(set);
    session.run().unwrap();
    session.output_bytes(0).unwrap().to_vec()
}

fn vector_sets() -> impl Iterator<Item = InstructionSet> {
    InstructionSet::detected().filter(|&set| set != InstructionSet::PORTABLE)
}

/// Kernels that fail, so that only what the vector kernels take is run.
fn no_fallback() -> Vec<Kernel> {
    let fail = |mut kernel: Kernel| {
        kernel.run = |_| None;
        kernel
    };
    kernels::ALL.iter().copied().map(fail).collect()
}

/// Integers must be equal. Floats may differ by `absolute`, and by `relative` of themselves.
fn assert_close(
    found: &(TensorType, Vec<u8>),
    wanted: &[u8],
    [absolute, relative]: [f32; 2],
    case: &dyn Fn() -> std::string::String,
) {
    if found.0.element != ElementType::F32 {
        let difference = found.1.iter().zip(wanted).enumerate().find(|(_, (found, wanted))| found != wanted);
        return assert_eq!(difference, None, "{}", case());
    }
    for (index, (found, wanted)) in f32::decode(&found.1).zip(f32::decode(wanted)).enumerate() {
        let is_close = wanted.is_finite() && (found - wanted).abs() <= absolute + relative * wanted.abs();
        assert!(
            found == wanted || is_close || (found.is_nan() && wanted.is_nan()),
            "{found} for {wanted} at {index}: {}",
            case()
        );
    }
}

/// How far a node's floats may stray, when its inputs and weights are below one.
fn rounding_error(model: &Model<'_>, node: &Node<'_>) -> f32 {
    let terms = node.macs() / model.tensor(node.output()).unwrap().shape().elements();
    // Winograd's transforms work with values tens of times as large as the result.
    let may_be_winograd = node.input(1).is_some_and(|weights| matches!(*weights.shape(), [_, 3, 3, 16 | 32]));
    2e-6 + terms as f32 * if may_be_winograd { 1e-6 } else { 1e-7 }
}

#[test]
fn each_kernel_matches_the_reference_on_any_number_of_threads() {
    let cases = std::env::var("CBM_KERNEL_CASES").map_or(2000, |count| count.parse().unwrap());
    let (file, threads) = (wide_model(1, cases), Threads::new(3.try_into().unwrap()));
    let (model, no_fallback, mut taken) = (Model::open(&file).unwrap(), no_fallback(), BTreeMap::new());
    for graph in model.graphs() {
        let wanted = outputs(graph, kernels::REFERENCE, |_| {}).unwrap();
        let absolute = graph.nodes().map(|node| rounding_error(&model, &node)).sum();
        for set in InstructionSet::detected() {
            let (choose, case) = (
                |session: &mut Session<'_>| session.set_instruction_set(set),
                || std::format!("{set}, {}", describe(graph)),
            );
            let unaided = outputs(graph, &no_fallback, choose);
            for node in graph.nodes().filter(|node| !node.is_view() && set != InstructionSet::PORTABLE) {
                let [yes, all] = taken.entry((set.name(), node.op().code().code())).or_insert([0; 2]);
                (*yes, *all) = (*yes + usize::from(unaided.is_some()), *all + 1);
            }
            let found = unaided.or_else(|| outputs(graph, kernels::ALL, choose)).unwrap();
            for (found, (_, wanted)) in found.iter().zip(&wanted) {
                assert_close(found, wanted, [absolute, 4e-6], &case);
            }
            for threads in [None, Some(&threads)].into_iter().filter(|_| set != InstructionSet::PORTABLE) {
                assert!(fused_output(threads, graph, set) == found.last().unwrap().1, "fused: {}", case());
            }
            assert!(outputs_on(Some(&threads), graph, kernels::ALL, choose) == Some(found), "threads: {}", case());
        }
    }
    assert_eq!(taken.len(), 28 * vector_sets().count());
    assert!(taken.values().all(|[yes, all]| 2 * yes > *all), "a vector kernel declines most of its cases: {taken:?}");
}

/// Compares one node on chosen inputs.
fn compare<T: Element>(op: Op<'_>, ty: TensorType, inputs: &[T], tolerance: [f32; 2]) {
    let mut builder = Builder::new();
    let mut graph = builder.graph("main");
    let x = graph.input(ty).unwrap();
    let y = graph.quantized_node(op, &[x], Some(Quantization::new(0.25, -3))).unwrap();
    graph.finish(&[y]).unwrap();
    let file = builder.encode().unwrap().to_bytes();
    let model = Model::open(&file).unwrap();
    let run = |kernels: &[Kernel], set| {
        let prepare = |session: &mut Session<'_>| {
            session.set_instruction_set(set);
            session.set_input(0, inputs).unwrap();
        };
        outputs(model.only_graph().unwrap(), kernels, prepare).unwrap().remove(0)
    };
    let (_, wanted) = run(kernels::REFERENCE, InstructionSet::PORTABLE);
    for set in vector_sets() {
        assert_close(&run(&no_fallback(), set), &wanted, tolerance, &|| std::format!("{set}, {op:?}"));
    }
}

/// Every eighth from -100 to 100 with its neighbours, then each power of two, and what is not a number.
fn awkward_floats() -> Vec<f32> {
    let eighths = (-800..=800).map(|eighths| eighths as f32 / 8.0).flat_map(|x| [x.next_down(), x, x.next_up()]);
    let powers = (-126..128).map(|power| libm::exp2f(power as f32)).flat_map(|x| [x, -x]);
    eighths.chain(powers).chain([f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]).collect()
}

#[test]
fn functions_are_accurate_everywhere() {
    let inputs = awkward_floats();
    for &function in UnaryFn::KNOWN {
        // The reference's own GELU by `tanh` cancels below zero, and `erf` is only as good as its formula.
        let absolute = if matches!(function, UnaryFn::GELU | UnaryFn::GELU_TANH) { 4e-7 } else { 1e-35 };
        let ty = TensorType::new(ElementType::F32, [inputs.len() as u32]);
        compare(Op::Unary(Activation::new(function, 0.2, 0.5)), ty, &inputs, [absolute, 1e-6]);
    }
}

#[test]
fn quantizing_rounds_each_tie_as_the_reference_does() {
    let inputs = awkward_floats();
    for &rounding in Rounding::KNOWN {
        let op = Op::Quantize(Quantize { to: ElementType::I8, rounding });
        compare(op, TensorType::new(ElementType::F32, [inputs.len() as u32]), &inputs, [0.0; 2]);
    }
}

#[test]
fn softmax_and_max_pool_pass_on_what_is_not_a_number() {
    let row = |odd: f32| (0..20).map(move |index| if index == 17 { odd } else { index as f32 * -7.0 });
    let inputs: Vec<f32> = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e30].into_iter().flat_map(row).collect();
    let ty = TensorType::new(ElementType::F32, [1, 4, 1, 20]);
    compare(Op::MaxPool(Pool { window: Default::default(), size: [2.into(), 1.into()] }), ty, &inputs, [0.0; 2]);
    for log in [0, 1] {
        compare(Op::Softmax(Softmax { axis: 3, log }), ty, &inputs, [2e-7, 1e-6]);
    }
}

#[test]
fn the_exponential_of_zero_is_exactly_one() {
    let ty = |row_len| TensorType::new(ElementType::F32, [40 / row_len, row_len]);
    for log in [0, 1] {
        compare(Op::Softmax(Softmax { axis: 1, log }), ty(1), &[3.5f32; 40], [0.0; 2]);
        let one_certain = Vec::from_iter((0..40).map(|index| if index % 20 == 7 { 500f32 } else { 0.0 }));
        compare(Op::Softmax(Softmax { axis: 1, log }), ty(20), &one_certain, [0.0; 2]);
    }
    compare(Op::Unary(Activation::of(UnaryFn::SIGMOID)), ty(20), &[0f32; 40], [0.0; 2]);
}

#[test]
fn the_planes_of_a_photo_become_pixels() {
    for width in [1, 5, 16, 33, 200] {
        let (op, shape, indices) = (Op::Transpose(&[0, 2, 3, 1]), [2, 3, 3, width], 0..18 * width);
        let bytes = Vec::from_iter(indices.clone().map(|index| (index % 251) as i8));
        compare(op, TensorType::new(ElementType::I8, shape), &bytes, [0.0; 2]);
        let floats = Vec::from_iter(indices.map(|index| index as f32));
        compare(op, TensorType::new(ElementType::F32, shape), &floats, [0.0; 2]);
    }
}

#[test]
fn large_averages_are_exact() {
    for size in [[180, 182], [182, 182]] {
        let pixels = usize::from(size[0]) * usize::from(size[1]);
        // The means are just under, at and just over -127.5.
        let pixel =
            |index: usize| [pixels / 2 - 1, pixels / 2, pixels / 2 + 1].map(|ones| -128 + i8::from(index < ones));
        let ty = TensorType::new(ElementType::I8, [1, size[0].into(), size[1].into(), 3]).quantized(1.0, 0);
        let op = Op::QAveragePool(Pool { window: Default::default(), size: size.map(Into::into) });
        compare(op, ty, &(0..pixels).flat_map(pixel).collect::<Vec<i8>>(), [0.0; 2]);
    }
}

/// Runs the one graph of `builder` on the reference kernels and on each instruction set, which must all agree.
fn assert_all_agree(builder: Builder<'_>, inputs: &[&[i8]], case: &dyn Fn() -> std::string::String) {
    let file = builder.encode().unwrap().to_bytes();
    let model = Model::open(&file).unwrap();
    let run = |kernels: &[Kernel], set| {
        let prepare = |session: &mut Session<'_>| {
            session.set_instruction_set(set);
            inputs.iter().enumerate().for_each(|(index, input)| session.set_input(index, input).unwrap());
        };
        outputs(model.only_graph().unwrap(), kernels, prepare).unwrap().remove(0)
    };
    let (_, wanted) = run(kernels::REFERENCE, InstructionSet::PORTABLE);
    vector_sets().for_each(|set| assert_close(&run(&no_fallback(), set), &wanted, [0.0; 2], case));
}

#[test]
fn additions_are_exact_for_every_pair_of_inputs() {
    let (a, b): (Vec<_>, Vec<_>) = (0..=u16::MAX).map(|pair| (pair as i8, (pair >> 8) as i8)).unzip();
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..60 {
        // Powers of two make many sums exact ties.
        let mut rescale =
            |shifts| Rescale::new(if rng.u8(..4) == 0 { 1 << 30 } else { rng.i32(1 << 30..) }, rng.i8(shifts));
        let (by_a, by_b, output) = (rescale(-1..1), rescale(-6..1), rescale(-22..-13));
        let add = QAdd { a: by_a, b: by_b, output, clamp: Default::default(), subtract: rng.u8(..2) };
        let [a_type, b_type, sum_type] =
            [(); 3].map(|()| TensorType::new(ElementType::I8, [1 << 16]).quantized(1.0, rng.i8(..).into()));
        let mut builder = Builder::new();
        let mut graph = builder.graph("main");
        let inputs = [a_type, b_type].map(|ty| graph.input(ty).unwrap());
        let sum = graph.quantized_node(Op::QAdd(add), &inputs, sum_type.quantization).unwrap();
        graph.finish(&[sum]).unwrap();
        assert_all_agree(builder, &[&a, &b], &|| std::format!("{add:?}"));
    }
}

/// Winograd's transform has 26 bits for a sum. These are the largest that fit, and the smallest that do not.
#[test]
fn the_largest_sums_of_a_3x3_layer_are_exact() {
    for (channels, weight) in [(224, -128i8), (240, -121), (240, -122), (240, 127)] {
        let x = TensorType::new(ElementType::I8, [1, 18, 18, channels]).quantized(1.0, 0);
        let mut builder = Builder::new();
        let weights = Constant::collect([16, 3, 3, channels], (0..16 * 9 * channels).map(|_| weight));
        let constants = [
            weights.packed(Packing::blocked(16, 4)).unwrap(),
            Constant::new([16], &[0i32; 16]),
            Constant::new([1], &[1i32 << 30]),
        ];
        let [weights, bias, multipliers] = constants.map(|constant| builder.constant(constant).unwrap());
        let mut graph = builder.graph("main");
        let inputs = [graph.input(x).unwrap(), weights, bias, multipliers];
        let y = graph.quantized_node(Op::QConv(Default::default(), &[-19]), &inputs, x.quantization).unwrap();
        graph.set_scratch(y, 1 << 20).unwrap();
        graph.finish(&[y]).unwrap();
        assert_all_agree(builder, &[&std::vec![-128; 18 * 18 * channels as usize]], &|| {
            std::format!("{channels}, {weight}")
        });
    }
}
