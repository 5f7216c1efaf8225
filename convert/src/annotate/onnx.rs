//! What an ONNX model's `metadata_props` say.

use bytes::Bytes;
use cbm_runtime::format::wire::Color;
use serde_json::{Map, Value};

use super::{Hints, MAX_TEXT_BYTES, literal, ultralytics};
use crate::ImageOptions;

pub(super) fn read(properties: &[(String, Bytes)], hints: &mut Hints) {
    let mut keys = Map::new();
    for (key, value) in properties {
        let text = String::from_utf8_lossy(value);
        let names = Some(&text).filter(|text| key == "names" && text.len() as u64 <= MAX_TEXT_BYTES);
        if let Some(names) = names.and_then(|text| literal::parse(text)).filter(|v| literal::class_names(v).is_some()) {
            keys.insert(key.clone(), names);
        } else {
            keys.insert(key.clone(), text.as_ref().into());
            hints.metadata.insert(key.clone(), text.into_owned());
        }
    }
    ultralytics::read(&Value::Object(keys), hints);
    hints.add_image(0, standard_image_keys(properties));
}

/// The keys of ONNX's `MetadataProps.md`, which ignores case in keys and values.
fn standard_image_keys(properties: &[(String, Bytes)]) -> ImageOptions {
    let value = |wanted: &str| {
        properties.iter().find(|(key, _)| key.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.to_ascii_lowercase())
    };
    let color = match value("Image.BitmapPixelFormat").as_deref() {
        Some(b"gray8") => Some(Color::GRAY),
        Some(b"rgb8") => Some(Color::RGB),
        Some(b"bgr8") => Some(Color::BGR),
        _ => None,
    };
    // A contract cannot undo a photo's gamma.
    let is_linear = value("Image.ColorSpaceGamma").as_deref() == Some(b"linear");
    let black_and_white = match value("Image.NominalPixelRange").as_deref().filter(|_| !is_linear) {
        Some(b"nominalrange_0_255") => Some((0.0, 255.0)),
        Some(b"normalized_0_1") => Some((0.0, 1.0)),
        Some(b"normalized_1_1") => Some((-1.0, 1.0)),
        Some(b"nominalrange_16_235") => Some((16.0, 235.0)),
        _ => None::<(f32, f32)>,
    };
    ImageOptions {
        color,
        mean: black_and_white.map(|(black, white)| vec![(0.0 - black) * 255.0 / (white - black)]),
        scale: black_and_white.map(|(black, white)| vec![(white - black) / 255.0]),
        ..ImageOptions::default()
    }
}
