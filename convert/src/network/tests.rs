//! Holds the documented operator tables to the importers', and runs what their tests convert.

use std::collections::BTreeSet;

use cbm_runtime::format::Element;
use cbm_runtime::{HeapArena, Model, Session};

use super::{onnx, tflite};
use crate::{Converted, Error};

/// The first output for the input `x`, which is empty if the model has none.
pub(super) fn run<T: Element>(converted: Result<Converted, Error>, x: &[T]) -> Vec<T> {
    let file = converted.unwrap().into_bytes().unwrap();
    let model = Model::open(&file).unwrap();
    let graph = model.only_graph().unwrap();
    let mut arena = HeapArena::new(graph.arena_len()).unwrap();
    let mut session = Session::new(graph, &mut arena).unwrap();
    if !x.is_empty() {
        session.set_input(0, x).unwrap();
    }
    session.run().unwrap();
    session.output(0).unwrap().to_vec()
}

pub(super) fn refusal(converted: Result<Converted, Error>) -> String {
    converted.expect_err("the model is refused").to_string()
}

/// The words in backticks in the second column of the table under `heading`.
fn documented(heading: &str) -> BTreeSet<&'static str> {
    let (_, section) = include_str!("../../../docs/operators.md").split_once(heading).unwrap();
    let rows = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    rows.flat_map(|row| row.split('|').nth(2).unwrap().split('`').skip(1).step_by(2)).collect()
}

#[test]
fn the_docs_list_exactly_the_onnx_operators() {
    assert_eq!(documented("## ONNX operators"), onnx::operators::NAMES.iter().copied().collect());
}

#[test]
fn the_docs_list_exactly_the_tflite_operators() {
    let names = tflite::operators::NAMES.iter().map(|name| name.trim_start_matches("custom operator "));
    assert_eq!(documented("## TFLite operators"), names.collect());
}
