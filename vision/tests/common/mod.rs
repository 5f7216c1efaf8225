//! A toy detector, which the tests of the programs that use this crate share.

use cbm_writer::format::op::{Activation, Binary, BinaryFn, Op, Span};
use cbm_writer::format::wire::{Color, Layout, Normalization, Resize, U32};
use cbm_writer::format::{ElementType, TensorType};
use cbm_writer::{Builder, Constant, Contract};

/// Of grids at strides 8, 16 and 32 on 32 by 32 pixels.
const CELLS: usize = 16 + 4 + 1;

/// The class, score, centre, width and height of the first cells, in the input's pixels. The third overlaps the first.
const OBJECTS: [(usize, f32, [f32; 4]); 3] =
    [(1, 0.9, [8.0, 16.0, 8.0, 8.0]), (0, 0.5, [28.0, 16.0, 16.0, 4.0]), (1, 0.8, [9.0, 16.0, 8.0, 8.0])];

/// A file with two classes. It letterboxes to 32 by 32, and scales its scores by the red of the middle pixel.
pub(crate) fn toy_detector(labels: &[&str]) -> Vec<u8> {
    let (mut boxes, mut scores) = ([[0f32; CELLS]; 6], [[0f32; CELLS]; 6]);
    boxes[..4].fill([16.0; CELLS]);
    for (cell, (class, score, values)) in OBJECTS.into_iter().enumerate() {
        boxes.iter_mut().zip(values).for_each(|(row, value)| row[cell] = value);
        scores[4 + class][cell] = score;
    }
    let mut builder = Builder::new();
    let [boxes, scores] =
        [boxes, scores].map(|rows| builder.constant(Constant::collect([1, 6, CELLS as u32], rows.concat())).unwrap());
    let binary = |function| Op::Binary(Binary { function, activation: Activation::NONE });
    let mut graph = builder.graph("main");
    let input = graph.input(TensorType::new(ElementType::F32, [1, 32, 32, 3])).unwrap();
    let red = graph.node(Op::Slice(&[0, 16, 16, 0].map(|start| Span::new(start, 1, 1))), &[input]).unwrap();
    let red = graph.node(Op::Reshape(&[U32::new(1); 3]), &[red]).unwrap();
    let scores = graph.node(binary(BinaryFn::MUL), &[scores, red]).unwrap();
    let output = graph.node(binary(BinaryFn::ADD), &[boxes, scores]).unwrap();
    graph.finish(&[output]).unwrap();
    let (layout, color, resize) = (Layout::CHANNELS_LAST, Color::RGB, Resize::LETTERBOX);
    let normalization = &[Normalization::new(0.0, 1.0 / 255.0); 3];
    builder.set_contract(input, &Contract { layout, color, resize, fill: 114, normalization });
    if !labels.is_empty() {
        builder.set_labels(output, labels);
    }
    builder.encode().unwrap().to_bytes().to_vec()
}
