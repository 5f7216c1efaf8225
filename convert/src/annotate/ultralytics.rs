//! What the Ultralytics exporter records: the same keys in every format.

use cbm_runtime::format::wire::{Color, Resize};
use serde_json::Value;

use super::{Hints, literal};
use crate::ImageOptions;

/// Reads the exporter's keys, which its own predictor also preprocesses by.
pub(super) fn read(keys: &Value, hints: &mut Hints) {
    let text = |key: &str| keys[key].as_str();
    if let Some(names) = literal::class_names(&keys["names"]) {
        hints.labels.push((None, names.into()));
    }
    for key in ["author", "description", "license", "task", "version"] {
        hints.metadata.extend(text(key).map(|value| (key.to_owned(), value.to_owned())));
    }
    // YOLOv5 writes no task, and its classifiers are normalised differently from its detectors.
    let (Some(task), Some("Ultralytics")) = (text("task"), text("author")) else { return };
    let is_detr = text("description").is_some_and(|text| text.to_lowercase().replace('-', "").contains("rtdetr"));
    let resize = match task {
        "classify" => Some(Resize::CROP),
        _ if is_detr => Some(Resize::STRETCH),
        "detect" | "segment" | "pose" | "obb" => Some(Resize::LETTERBOX),
        _ => None,
    };
    let color = if keys["channels"] == 1 || keys["channels"] == "1" { Color::GRAY } else { Color::RGB };
    let scale = Some(vec![1.0 / 255.0]);
    hints.add_image(0, ImageOptions { color: Some(color), resize, scale, ..ImageOptions::default() });
}
