//! Holds the documented operator tables to the importers'.

use std::collections::BTreeSet;

use super::{onnx, tflite};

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
