//! A case for each variant of the float layers and the quantised operators.

use cbm_format::op::*;
use cbm_format::{ElementType as T, Packing, Shape, TensorType};
use cbm_runtime::{Needs, needs, vector_needs};
use cbm_tests::RawFile;

use crate::cases::{Argument, Cases, constant, input, output_type, quantized};
use crate::values::random;

/// A way to pack a filter's weights and size its scratch.
type Tuning = fn(&Op<'_>, &[TensorType], &TensorType) -> Needs;

/// Besides two that no kernel asks for, those of the tuned kernels, which files in the field will hold.
const TUNINGS: [(&str, Tuning); 4] = [
    ("plain", |_, _, _| Needs::default()),
    ("odd tiles", |_, _, _| Needs { packing: Packing::blocked(3, 5), ..Needs::default() }),
    ("for microcontrollers", needs),
    ("for vectors", vector_needs),
];

const CLAMP: Clamp = Clamp { min: -100, max: 110 };

pub(crate) fn file() -> RawFile {
    let mut cases = Cases::default();
    for element in [T::F32, T::F16, T::I8, T::I4] {
        filters(&mut cases, element);
    }
    pools(&mut cases);
    floats(&mut cases);
    integers(&mut cases);
    cases.file()
}

fn window(stride: [u16; 2], dilation: [u16; 2], pad_before: [u16; 2], pad_after: [u16; 2]) -> Window {
    let [stride, dilation, pad_before, pad_after] =
        [stride, dilation, pad_before, pad_after].map(|pair| pair.map(Into::into));
    Window { stride, dilation, pad_before, pad_after }
}

/// The shapes of a filter. A fully-connected one has no window.
struct Filter {
    name: &'static str,
    x: Shape,
    weights: Shape,
    window: Option<Window>,
    /// Whether it also has every parameter that most filters leave at its default.
    is_unusual: bool,
}

fn filters(cases: &mut Cases, element: T) {
    let (same, uneven) = (window([1, 1], [1, 1], [1, 1], [1, 1]), window([2, 1], [1, 2], [1, 0], [2, 1]));
    let convolution = |name, x: [u32; 4], weights: [u32; 4], window| Filter {
        name,
        x: x.into(),
        weights: weights.into(),
        window: Some(window),
        is_unusual: window == uneven,
    };
    let dense = |name, x: Shape, is_unusual| Filter { name, x, weights: [7, 19].into(), window: None, is_unusual };
    let filters = [
        convolution("3x3", [1, 4, 4, 3], [5, 3, 3, 3], same),
        convolution("depthwise", [1, 3, 4, 6], [6, 3, 3, 1], same),
        convolution("pointwise", [1, 3, 3, 5], [6, 1, 1, 5], Window::default()),
        convolution("grouped", [2, 3, 4, 4], [6, 3, 2, 2], uneven),
        dense("vector", [1, 19].into(), false),
        dense("batch", [2, 2, 19].into(), true),
    ];
    filters.iter().for_each(|filter| add_filter(cases, filter, element));
}

fn add_filter(cases: &mut Cases, filter: &Filter, element: T) {
    let &Filter { name, x, weights, window, is_unusual } = filter;
    let (outputs, groups) = (weights[0], (x.row_len() / weights.row_len()).into());
    let weights = TensorType::new(element, weights);
    let weights = |packing| Argument::Constant(weights, packing, random(&weights, outputs.into()));
    let (activation, weight_zero_point, clamp, multipliers) = if is_unusual {
        (Activation::of(UnaryFn::SILU), 3, CLAMP, 1)
    } else {
        (Activation::NONE, 0, Clamp::default(), outputs)
    };
    let shift = if element == T::I4 { -4 } else { -8 };
    let shifts: Vec<i8> = (0..multipliers as i8).map(|channel| shift + channel % 2).collect();
    let op = match (element.is_float(), window) {
        (true, Some(window)) => Op::Conv(Conv { window, groups, activation }),
        (true, None) => Op::Dense(Dense { activation }),
        (false, Some(window)) => Op::QConv(QConv { window, groups, weight_zero_point, adds_pairs: 0, clamp }, &shifts),
        (false, None) => Op::QDense(QDense { weight_zero_point, adds_pairs: 0, clamp }, &shifts),
    };
    let mut arguments = if element.is_float() {
        let bias = constant([outputs], (0..outputs).map(|channel| channel as f32 / 4.0 - 0.5));
        vec![input(T::F32, x), weights(Packing::PLAIN), bias]
    } else {
        let bias = constant([outputs], (0..outputs as i32).map(|channel| 97 * channel - 200));
        let multipliers =
            constant([multipliers], (0..multipliers as i32).map(|channel| 1_100_000_000 + 77_777_777 * channel));
        vec![quantized(x, -7), weights(Packing::PLAIN), bias, multipliers]
    };
    let (types, output) = (arguments.iter().map(Argument::ty).collect::<Vec<_>>(), output_type(op, &arguments));
    let mut done = Vec::new();
    for (tuning, needs) in TUNINGS.map(|(tuning, needs)| (tuning, needs(&op, &types, &output))) {
        if !done.contains(&needs) {
            arguments[1] = weights(needs.packing);
            let op = if needs.adds_pairs { op.adding_pairs() } else { op };
            cases.add_with_scratch(format!("{name} {element} {tuning}"), op, &arguments, needs.ideal_scratch);
            done.push(needs);
        }
    }
}

fn pools(cases: &mut Cases) {
    // The top windows of the second hold only padding.
    let windows = [("", window([2, 2], [1, 1], [0, 1], [1, 0])), ("dilated", window([1, 2], [1, 2], [2, 1], [0, 2]))];
    for (name, window) in windows {
        let (pool, shape) = (Pool { window, size: [2.into(), 3.into()] }, [1, 3, 6, 3]);
        cases.add(name, Op::MaxPool(pool), &[input(T::F32, shape)]);
        cases.add(name, Op::AveragePool(pool), &[input(T::F32, shape)]);
        cases.add(name, Op::QMaxPool(pool), &[quantized(shape, 9)]);
        cases.add(name, Op::QAveragePool(pool), &[quantized(shape, 9)]);
    }
}

fn floats(cases: &mut Cases) {
    cases.add("", Op::MatMul, &[input(T::F32, [2, 1, 3, 4]), input(T::F32, [1, 2, 4, 5])]);
    cases.add("", Op::Softmax(Softmax { axis: 2, log: 0 }), &[input(T::F32, [2, 1, 9])]);
    cases.add("log", Op::Softmax(Softmax { axis: 1, log: 1 }), &[input(T::F32, [2, 4, 3])]);
    let indices = constant([4, 2], [-1, 0, 0, 1, 2, 1, 2, 7i32]);
    let weights = constant([4, 2], [0.25, 0.75, 0.5, 0.5, 1.125, -0.125, 0.875, 0.125f32]);
    cases.add("", Op::Interpolate(Along { axis: 1 }), &[input(T::F32, [2, 3, 2]), indices, weights]);
}

fn integers(cases: &mut Cases) {
    cases.add("", Op::QSoftmax(Rescale::new(1_717_986_918, 22)), &[quantized([4, 10], 0)]);
    cases.add("steep", Op::QSoftmax(Rescale::new(1 << 30, 25)), &[quantized([4, 10], 0)]);
    let (a, b, output) = (Rescale::new(1 << 30, 0), Rescale::new(1_518_500_250, -1), Rescale::new(1_234_567_890, -18));
    let add = |subtract| Op::QAdd(QAdd { a, b, output, clamp: CLAMP, subtract });
    let broadcast = [quantized([4, 12], -7), quantized([1, 12], 20)];
    cases.add("", add(0), &[quantized([4, 12], -7), quantized([4, 12], 20)]);
    cases.add("subtract", add(1), &broadcast);
    cases.add("", Op::QMul(QMul { output: Rescale::new(1_518_500_250, -6), clamp: CLAMP }), &broadcast);
    let sum = |first, count, shift| {
        Op::QSum(QSum { axes: Axes { first, count }, output: Rescale::new(1_431_655_765, shift) })
    };
    cases.add("", sum(1, 2, -2), &[quantized([2, 2, 3, 5], -7)]);
    cases.add("left shift", sum(1, 1, 1), &[quantized([20, 2], 4)]);
    let rows = constant([3, 3], [-1, 0, 300, 0, 1, 512, 1, 5, 2000i32]);
    let columns = constant([4, 3], [0, 1, -5, 0, 1, 683, 1, 2, 341, 2, 2, 0i32]);
    cases.add("", Op::QBilinear, &[quantized([1, 3, 3, 4], 0), rows, columns]);
}
