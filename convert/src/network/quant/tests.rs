//! The expected bytes are TFLite Micro's, or LiteRT's where only that has the operator.

use cbm_writer::format::op::Comparison;
use cbm_writer::format::{ElementType, Quantization};

use super::tables;
use crate::Limits;
use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

const ROW: [i8; 8] = [-128, -77, -3, 0, 5, 60, 101, 127];

fn quantized(graph: &mut Graph, values: [i8; 8], scale: f32, zero_point: i32) -> Id {
    let plain = graph.collect([1, 8], values).unwrap();
    graph.cast_quantized(plain, ElementType::I8, Some(Quantization::new(scale, zero_point))).unwrap()
}

/// Constants fold, so the nodes are run as they are added.
fn of_row(scale: f32, zero_point: i32, operator: impl FnOnce(&mut Graph, Id) -> Result<Id>) -> Vec<i8> {
    let mut graph = Graph::new(Limits::default());
    let x = quantized(&mut graph, ROW, scale, zero_point);
    let y = operator(&mut graph, x).unwrap();
    graph.data(y).unwrap().iter().map(|byte| byte.cast_signed()).collect()
}

#[test]
fn log_softmax() {
    let found = of_row(0.05, 5, |graph, x| graph.quantized_log_softmax(x, Quantization::new(1.0 / 16.0, 127)));
    assert_eq!(found, [-81, -41, 19, 21, 25, 69, 102, 123]);
}

#[test]
fn log_softmax_of_very_coarse_steps_saturates() {
    let found = of_row(119.0, 0, |graph, x| graph.quantized_log_softmax(x, Quantization::new(1.0 / 16.0, 127)));
    assert_eq!(found, [-128, -128, -128, -128, -128, -128, -128, 127]);
}

#[test]
fn unit_rows() {
    let found = of_row(0.05, 5, |graph, x| graph.quantized_unit_rows(x, Quantization::new(1.0 / 128.0, 0)));
    assert_eq!(found, [-75, -46, -5, -3, 0, 31, 54, 69]);
}

#[test]
fn division() {
    let found = of_row(0.05, 5, |graph, x| {
        let divisors = quantized(graph, [-14, 9, 1, -1, 3, 15, -7, 2], 0.08, 0);
        graph.quantized_div(x, divisors, Quantization::new(0.02, -3).into())
    });
    assert_eq!(found, [127, -128, -128, 127, -3, 112, -128, 127]);
}

#[test]
fn a_comparison_cannot_tell_very_close_values_apart() {
    let found = of_row(0.001, 5, |graph, x| {
        let lower = quantized(graph, ROW.map(|value| value.saturating_sub(1)), 0.001, 5);
        graph.quantized_compare(Comparison::LESS, lower, x)
    });
    assert_eq!(found, [0, 0, 0, 1, 0, 0, 1, 0]);
}

#[test]
fn a_square_root_is_rounded_down() {
    let to = Quantization::new(0.02, -100);
    let found = of_row(0.05, -128, |graph, x| graph.lookup(x, to.into(), tables::root(0.05, 0.02)));
    assert_eq!(found, [-100, -21, 25, 26, 28, 53, 69, 78]);
}

#[test]
fn a_negative_slope_is_rounded_before_its_sign_is_applied() {
    let to = Quantization::new(0.05, 5);
    let found = of_row(0.05, 5, |graph, x| graph.lookup(x, to.into(), tables::leaky_relu(0.05, 0.05, -0.5)?));
    assert_eq!(found, [71, 46, 9, 7, 5, 60, 101, 127]);
}
