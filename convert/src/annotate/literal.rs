//! Structured text as Python programs write it: JSON, or the `repr` of a dict or list.

use py_literal::Value as Python;
use serde_json::Value;

use super::labels::in_order_of_index;

/// The Python parser backtracks, so its time doubles with each level.
const MAX_NESTING: usize = 3;
const MAX_PYTHON_BYTES: usize = 1 << 18;

pub(super) fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().or_else(|| {
        let is_tame = text.len() <= MAX_PYTHON_BYTES && nesting(text) <= MAX_NESTING;
        is_tame.then(|| text.trim().replace(['\r', '\n'], " ").parse().ok().map(to_json))?
    })
}

/// The names in `["cat", "dog"]`, `{0: "cat", 1: "dog"}` or Keras's `{"cat": 0, "dog": 1}`.
pub(super) fn class_names(value: &Value) -> Option<Vec<String>> {
    let name = |value: &Value| match value {
        Value::String(name) => Some(name.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    match value {
        Value::Array(names) => names.iter().map(name).collect(),
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| match value.as_u64() {
                Some(index) => Some((index.try_into().ok()?, key.clone())),
                None => Some((key.parse().ok()?, name(value)?)),
            };
            in_order_of_index(entries.iter().map(entry).collect::<Option<_>>()?)
        }
        _ => None,
    }
}

fn to_json(value: Python) -> Value {
    let text = |key: Python| key.as_string().cloned().unwrap_or_else(|| key.to_string());
    match value {
        Python::Dict(entries) => entries.into_iter().map(|(key, value)| (text(key), to_json(value))).collect(),
        Python::List(items) | Python::Tuple(items) => items.into_iter().map(to_json).collect(),
        Python::String(text) => text.into(),
        scalar => serde_json::from_str(&scalar.to_string()).unwrap_or_default(),
    }
}

/// How deep the brackets outside strings go.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest, mut quote) = (0usize, 0, None);
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => drop(bytes.next()),
            (Some(opening), _) if byte == opening => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
