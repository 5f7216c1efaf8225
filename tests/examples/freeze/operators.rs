//! A case for each variant of the operators that move, map or reduce elements.

use cbm_format::op::*;
use cbm_format::{ElementType as T, Packing, TensorType};
use cbm_tests::RawFile;

use crate::cases::{Argument, Cases, constant, input, quantized};
use crate::values::{EDGES, random};

const NUMBERS: [T; 8] = [T::F32, T::I8, T::I16, T::I32, T::I64, T::U8, T::U16, T::U32];

pub(crate) fn file() -> RawFile {
    let mut cases = Cases::default();
    movement(&mut cases);
    conversions(&mut cases);
    functions(&mut cases);
    reductions(&mut cases);
    cases.file()
}

fn addressable() -> impl Iterator<Item = T> {
    T::KNOWN.iter().copied().filter(|&element| element != T::I4)
}

fn movement(cases: &mut Cases) {
    cases.add("", Op::Reshape(&[3.into(), 4.into()]), &[input(T::F32, [2, 3, 2])]);
    cases.add("to a scalar", Op::Reshape(&[]), &[input(T::I64, [1])]);
    for element in addressable() {
        cases.add(element, Op::Transpose(&[2, 0, 1]), &[input(element, [2, 3, 2])]);
    }
    cases.add("8 axes", Op::Transpose(&[7, 1, 5, 3, 0, 2, 6, 4]), &[input(T::U8, [2, 1, 3, 1, 2, 1, 1, 2])]);
    let spans = [Span::new(1, 0, 2), Span::new(3, -2, 2), Span::new(1, 2, 3)];
    cases.add("", Op::Slice(&spans), &[input(T::U8, [2, 4, 6])]);
    let parts = [input(T::I16, [2, 1, 2]), constant([2, 2, 2], 1..=8i16), input(T::I16, [2, 3, 2])];
    cases.add("", Op::Concat(Along { axis: 1 }), &parts);
    for &mode in PadMode::KNOWN {
        let value = if mode == PadMode::CONSTANT { 0x1234u64 } else { 0 }.to_le_bytes();
        let margins = [Margin::new(1, 2), Margin::new(7, 4)];
        cases.add(mode, Op::Pad(Pad { mode, value }, &margins), &[input(T::I16, [2, 3])]);
    }
    let (gather, x) = (Op::Gather(Along { axis: 1 }), input(T::F32, [2, 4, 2]));
    cases.add("i32", gather, &[x.clone(), constant([5], [2, -1, 0, 9, -9i32])]);
    cases.add("i64", gather, &[x, constant([4], [1, -2, 1 << 32, i64::MIN])]);
}

fn conversions(cases: &mut Cases) {
    for element in addressable() {
        cases.add(format!("f32 to {element}"), Op::Cast(Cast { to: element }), &[input(T::F32, [16])]);
        for to in [T::F32, T::I16].into_iter().filter(|_| element != T::F32) {
            cases.add(format!("{element} to {to}"), Op::Cast(Cast { to }), &[input(element, [16])]);
        }
    }
    for element in [T::I8, T::U8] {
        for &rounding in Rounding::KNOWN {
            let quantize = Op::Quantize(Quantize { to: element, rounding });
            cases.add(format!("{element} {rounding}"), quantize, &[input(T::F32, [40])]);
        }
        cases.add(element, Op::Dequantize, &[Argument::Input(TensorType::new(element, [16]).quantized(0.05, 9))]);
    }
    let table = TensorType::new(T::U8, [256]);
    cases.add("", Op::Lookup, &[quantized([70], 0), Argument::Constant(table, Packing::PLAIN, random(&table, 1))]);
}

fn functions(cases: &mut Cases) {
    for &function in UnaryFn::KNOWN {
        let (alpha, beta) = match function {
            UnaryFn::CLIP => (-0.75, 1.25),
            UnaryFn::LEAKY_RELU => (0.1, 0.0),
            UnaryFn::HARD_SIGMOID | UnaryFn::HARD_SWISH => (0.2, 0.5),
            UnaryFn::ELU => (1.67, 1.05),
            _ => (0.0, 0.0),
        };
        cases.add(function, Op::Unary(Activation::new(function, alpha, beta)), &[input(T::F32, [24])]);
    }
    // Broadcasting a column against a row pairs every edge case with every other.
    let pairs = |element| [input(element, [EDGES, 1]), input(element, [1, EDGES])];
    for &function in BinaryFn::KNOWN {
        let elements: &[T] = match function {
            BinaryFn::POW => &[T::F32],
            BinaryFn::DIV => &NUMBERS,
            BinaryFn::MIN | BinaryFn::MAX => &[T::F32, T::I32, T::BOOL],
            _ => &[T::F32, T::I32],
        };
        for &element in elements {
            cases.add(format!("{function} {element}"), Op::Binary(Binary::of(function)), &pairs(element));
        }
    }
    let fused = Op::Binary(Binary { function: BinaryFn::SUB, activation: Activation::RELU });
    cases.add("with an activation", fused, &[input(T::F32, [2, 16]), input(T::F32, [2, 16])]);
    for &comparison in Comparison::KNOWN {
        for element in [T::F32, T::I32, T::BOOL] {
            cases.add(format!("{comparison} {element}"), Op::Compare(comparison), &pairs(element));
        }
    }
    cases.add("", Op::Select, &[input(T::BOOL, [3, 6]), input(T::F16, [3, 1]), input(T::F16, [1, 6])]);
}

fn reductions(cases: &mut Cases) {
    for &function in ReduceFn::KNOWN {
        for element in [T::F32, T::I32] {
            let reduce = Op::Reduce(Reduce { function, axes: Axes { first: 1, count: 2 } });
            cases.add(format!("{function} {element}"), reduce, &[input(element, [2, 2, 3, 3])]);
        }
    }
    for (smallest, last) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let search = Op::ArgMax(ArgMax { axis: 1, smallest, last });
        let ties = constant([2, 5], [3.0, -1.0, 3.0, -1.0, 2.0, 0.5, 0.25, 4.0, 4.0, 0.25f32]);
        cases.add(format!("smallest={smallest} last={last}"), search, &[ties]);
    }
    cases.add("i8", Op::ArgMax(ArgMax { axis: 0, smallest: 0, last: 0 }), &[input(T::I8, [7, 5])]);
}
