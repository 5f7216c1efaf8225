//! Cases that random graphs do not reach. The expected values are TFLite Micro's, or LiteRT's where only that runs them.

use cbm_writer::format::Element;
use flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};

use super::schema::{self, buffer, model, operator, operator_code, quantization_parameters, sub_graph, tensor};
use crate::network::tests::{refusal, run};
use crate::{Converted, Error, Options, convert_bytes};

type Table = WIPOffset<TableFinishedWIPOffset>;

/// An operator's options: their tag, and some slots with their 32 bits.
type Fields<'f> = (u8, &'f [(usize, u32)]);

const PLAIN: Fields<'_> = (0, &[]);
const UNIT_STRIDES: &[(usize, u32)] = &[(1, 1), (2, 1)];

#[derive(Clone)]
struct Tensor {
    code: i8,
    shape: Vec<i32>,
    data: Vec<u8>,
    scales: Vec<f32>,
    zero_point: i64,
}

fn constant<T: Element>(shape: &[i32], values: &[T]) -> Tensor {
    let code = (0..).find(|&code| schema::element_type(code).is_ok_and(|element| element == T::TYPE)).unwrap();
    let data = values.iter().flat_map(|value| value.to_le().as_ref().to_vec()).collect();
    Tensor { code, shape: shape.to_vec(), data, scales: Vec::new(), zero_point: 0 }
}

fn activation<T: Element>(shape: &[i32]) -> Tensor {
    constant::<T>(shape, &[])
}

impl Tensor {
    fn mapped(self, scale: f32, zero_point: i64) -> Self {
        Self { scales: vec![scale], zero_point, ..self }
    }
}

fn offset(slot: usize) -> u16 {
    flatbuffers::field_index_to_field_offset(slot as u16)
}

fn table(builder: &mut FlatBufferBuilder<'_>, numbers: &[(usize, u32)], children: &[(usize, u32)]) -> Table {
    let start = builder.start_table();
    numbers.iter().for_each(|&(slot, number)| builder.push_slot_always(offset(slot), number));
    children.iter().for_each(|&(slot, child)| builder.push_slot_always(offset(slot), WIPOffset::<()>::new(child)));
    builder.end_table(start)
}

/// A model of one operator, whose output is the last tensor. The other tensors without data are its inputs.
fn converted(name: &str, (tag, fields): Fields<'_>, tensors: &[Tensor]) -> Result<Converted, Error> {
    let b = &mut FlatBufferBuilder::new();
    let (mut declared, mut buffers) = (Vec::new(), vec![table(b, &[], &[])]);
    for Tensor { code, shape, data, scales, zero_point } in tensors {
        let (data, shape) = (b.create_vector(data).value(), b.create_vector(shape).value());
        let mapping = [
            (quantization_parameters::SCALE, b.create_vector(scales).value()),
            (quantization_parameters::ZERO_POINT, b.create_vector(&vec![*zero_point; scales.len()]).value()),
        ];
        let children = [(tensor::SHAPE, shape), (tensor::QUANTIZATION, table(b, &[], &mapping).value())];
        declared.push(table(b, &[(tensor::TYPE, *code as u32), (tensor::BUFFER, buffers.len() as u32)], &children));
        buffers.push(table(b, &[], &[(buffer::DATA, data)]));
    }
    let last = tensors.len() as i32 - 1;
    let inputs = Vec::from_iter((0..last).filter(|&index| tensors[index as usize].data.is_empty()));
    let (outputs, inputs) = (b.create_vector(&[last]).value(), b.create_vector(&inputs).value());
    let children = [
        (operator::INPUTS, b.create_vector(&Vec::from_iter(0..last)).value()),
        (operator::OUTPUTS, outputs),
        (operator::BUILTIN_OPTIONS, table(b, fields, &[]).value()),
    ];
    let only = table(b, &[(operator::BUILTIN_OPTIONS_TYPE, tag.into())], &children);
    let children = [
        (sub_graph::TENSORS, b.create_vector(&declared).value()),
        (sub_graph::INPUTS, inputs),
        (sub_graph::OUTPUTS, outputs),
        (sub_graph::OPERATORS, b.create_vector(&[only]).value()),
    ];
    let code = (0..).find(|&code| schema::operator_name(code) == Some(name)).unwrap();
    let (graph, code) = (table(b, &[], &children), table(b, &[(operator_code::BUILTIN_CODE, code as u32)], &[]));
    let children = [
        (model::OPERATOR_CODES, b.create_vector(&[code]).value()),
        (model::SUBGRAPHS, b.create_vector(&[graph]).value()),
        (model::BUFFERS, b.create_vector(&buffers).value()),
    ];
    let root = table(b, &[(model::VERSION, 3)], &children);
    b.finish(root, Some("TFL3"));
    convert_bytes(b.finished_data().to_vec(), &Options::default())
}

/// The result for one byte. The input's zero point is 3, and the output's -20.
fn of_byte(name: &str, fields: Fields<'_>, [from, to]: [f32; 2], others: &[Tensor], x: i8) -> i8 {
    let (input, output) = (activation::<i8>(&[1, 1]).mapped(from, 3), activation::<i8>(&[1, 1]).mapped(to, -20));
    run(converted(name, fields, &[&[input], others, &[output]].concat()), &[x])[0]
}

/// In each case the scales' ratio is exactly 5/8 only in `f32`, and the result lies halfway between two steps.
#[test]
fn multipliers_are_worked_out_in_double_precision() {
    let (below, above) = ([0.015, 0.024], [0.05, 0.08]);
    assert_eq!(of_byte("RELU", PLAIN, below, &[], 7), -18);
    assert_eq!(of_byte("ABS", PLAIN, below, &[], -121), 57);
    assert_eq!(of_byte("LEAKY_RELU", (75, &[(0, 0.5f32.to_bits())]), above, &[], -113), -57);
    assert_eq!(of_byte("SUB", PLAIN, below, &[constant(&[1], &[1i8]).mapped(0.015, 0)], -128), -102);
}

#[test]
fn products_of_scales_are_not_rounded() {
    let (input, weight) = (0.03, 0.024);
    let with = |shape| [constant(shape, &[5i8]).mapped(weight, 0)];
    let scales = [input, input * weight * 8.0];
    assert_eq!(of_byte("FULLY_CONNECTED", PLAIN, scales, &with(&[1, 1]), 10), -16);
    assert_eq!(of_byte("BATCH_MATMUL", PLAIN, scales, &with(&[1, 1, 1]), 10), -16);
}

#[test]
fn tables_of_float_functions_multiply_by_the_inverse_of_the_scale() {
    assert_eq!(of_byte("ELU", PLAIN, [0.015, 0.024], &[], 15), -12);
    assert_eq!(of_byte("GELU", PLAIN, [0.05, 0.08], &[], 111), 47);
}

#[test]
fn unsigned_weights_of_a_float_operator_hold_signed_bytes() {
    let weights = |shape| constant(shape, &[2u8, 255]).mapped(0.5, 0);
    let dense = [activation::<f32>(&[1, 2]), weights(&[1, 2]), activation::<f32>(&[1, 1])];
    assert_eq!(run(converted("FULLY_CONNECTED", PLAIN, &dense), &[1f32, 1.0]), [0.5]);
    let conv = [activation::<f32>(&[1, 1, 1, 2]), weights(&[1, 1, 1, 2]), activation::<f32>(&[1, 1, 1, 1])];
    assert_eq!(run(converted("CONV_2D", (1, UNIT_STRIDES), &conv), &[1f32, 1.0]), [0.5]);
}

#[test]
fn a_zero_point_that_tflite_does_not_apply_to_weights_is_refused() {
    let weights = |shape| constant(shape, &[1i8, 2]).mapped(0.5, 9);
    let (image, row) = (activation::<i8>(&[1, 1, 1, 1]).mapped(1.0, 0), activation::<i8>(&[1, 1]).mapped(1.0, 0));
    let per_channel = Tensor { scales: vec![0.5; 2], ..weights(&[2, 1]) };
    let refused = [
        converted("CONV_2D", (1, UNIT_STRIDES), &[image.clone(), weights(&[2, 1, 1, 1]), image]),
        converted("FULLY_CONNECTED", PLAIN, &[row.clone(), per_channel, row.clone()]),
        converted(
            "FULLY_CONNECTED",
            PLAIN,
            &[activation::<f32>(&[1, 1]), weights(&[2, 1]), activation::<f32>(&[1, 2])],
        ),
    ];
    refused.into_iter().for_each(|refused| assert!(refusal(refused).contains("quantise them symmetrically")));
    assert_eq!(run(converted("FULLY_CONNECTED", PLAIN, &[row.clone(), weights(&[2, 1]), row]), &[2i8]), [-8, -7]);
}

#[test]
fn padding_and_packing_copy_bytes_under_the_outputs_mapping() {
    let (x, y) = (activation::<i8>(&[1]).mapped(0.05, 3), activation::<i8>(&[2]).mapped(0.08, -20));
    assert_eq!(run(converted("PAD", PLAIN, &[x.clone(), constant(&[1, 2], &[1, 0]), y.clone()]), &[9i8]), [-20, 9]);
    assert_eq!(run(converted("PACK", PLAIN, &[x, constant(&[1], &[7i8]).mapped(0.1, 5), y]), &[9i8]), [9, 7]);
}

#[test]
fn floor_div_takes_the_floor_of_the_exact_quotient() {
    let tensors = [activation::<f32>(&[3]), constant(&[3], &[0.1f32, 2.0, -2.0]), activation::<f32>(&[3])];
    assert_eq!(run(converted("FLOOR_DIV", PLAIN, &tensors), &[1f32, -7.0, 7.0]), [9.0, -4.0, -4.0]);
}

#[test]
fn a_range_of_floats_is_counted_in_single_precision() {
    let bounds = [0f32, 0.3, 0.1].map(|bound| constant(&[], &[bound]));
    let tensors = [&bounds[..], &[activation::<f32>(&[3])]].concat();
    assert_eq!(run::<f32>(converted("RANGE", PLAIN, &tensors), &[]), [0.0, 0.1, 0.2]);
}
