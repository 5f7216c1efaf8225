//! Labels and contracts, from flags and from ONNX metadata.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_close, says};

const NAMES: [&str; 10] = ["zéro", "un", "deux, 2", "trois", "quatre", "cinq", "six", "sept", "huit", "l'neuf"];

fn graph_of(sandbox: &Sandbox, arguments: &str) -> Value {
    sandbox.ok(&format!("convert {arguments} -o out.cbm"));
    sandbox.json("inspect out.cbm")["graphs"][0].take()
}

/// The float example, with these `metadata_props` and no others that count.
fn write_onnx(sandbox: &Sandbox, properties: &[(&str, &str)]) {
    let field = |tag: u8, body: &[u8]| [&[tag, body.len() as u8 | 0x80, (body.len() >> 7) as u8], body].concat();
    let mut file = sandbox.read("digits.onnx");
    while let Some(key) = file.windows(6).position(|window| window == b"Image.") {
        file[key] = b'_';
    }
    for (key, value) in properties {
        file.extend(field(0x72, &[field(0x0A, key.as_bytes()), field(0x12, value.as_bytes())].concat()));
    }
    sandbox.write("model.onnx", file);
}

fn python_dict() -> String {
    let entries = NAMES.iter().enumerate().map(|(index, name)| match name.contains('\'') {
        true => format!("{index}: \"{name}\""),
        false => format!("{index}: '{name}'"),
    });
    format!("{{{}}}", entries.collect::<Vec<_>>().join(",\n "))
}

#[test]
fn label_files_work_as_people_save_them() {
    let numbered = |separator: &str| {
        NAMES.iter().enumerate().rev().map(|(index, name)| format!("{index}{separator}{name}\n")).collect::<String>()
    };
    let utf16 = format!("\u{FEFF}{}", NAMES.join("\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        NAMES.join("\n"),
        NAMES.join("\r"),
        format!("\u{FEFF}{}\r\n\r\n", NAMES.join(" \r\n")),
        format!("\n{}", NAMES.join("\n\n")),
        numbered(" "),
        numbered(": "),
        numbered("\t"),
        NAMES.iter().enumerate().map(|(index, name)| format!("{index},\"{name}\",\r\n")).collect::<String>() + ",,\r\n",
        NAMES.map(|name| format!("\"{name}\"")).join("\r\n"),
        json!(NAMES).to_string(),
        python_dict(),
    ];
    let sandbox = Sandbox::new();
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        sandbox.write("names.txt", &file);
        assert_eq!(graph_of(&sandbox, "digits.onnx --labels names.txt")["outputs"][0]["labels"], json!(NAMES));
    }
}

#[test]
fn names_that_start_with_numbers_are_kept_whole() {
    let (sandbox, names) = (Sandbox::new(), (0..10).map(|step| format!("{} km/h", step * 10)).collect::<Vec<_>>());
    sandbox.write("names.txt", names.join("\n"));
    assert_eq!(graph_of(&sandbox, "digits.onnx --labels names.txt")["outputs"][0]["labels"], json!(names));
}

#[test]
fn punctuation_can_be_a_name() {
    let (sandbox, names) = (Sandbox::new(), ["[", ",", "\"", "", ":", "1", "0", "{", ";", "a"]);
    sandbox.write("names.txt", names.join("\n"));
    assert_eq!(graph_of(&sandbox, "digits.onnx --labels names.txt")["outputs"][0]["labels"], json!(names));
}

#[test]
fn labels_that_cannot_be_right_are_refused() {
    let cases: [(Vec<u8>, &[&str]); 6] = [
        (NAMES[1..].join("\n").into(), &["is 9", "10 classes", "add a first line"]),
        (format!("name\n{}", NAMES.join("\n")).into(), &["is 11", "title"]),
        (b"un\nz\xe9ro\n".into(), &["line 2", "UTF-8"]),
        (b" \n".into(), &["no labels"]),
        ("{".repeat(1000).into(), &["not valid"]),
        (vec![b'a'; 5 << 20], &["4 MiB"]),
    ];
    let sandbox = Sandbox::new();
    for (file, words) in cases {
        sandbox.write("names.txt", file);
        sandbox.refuses("convert digits.onnx --labels names.txt -o out.cbm", words);
    }
}

#[test]
fn onnx_image_keys_give_the_contract_and_flags_override_them() {
    let sandbox = Sandbox::new();
    let ends = |contract: &Value| {
        let [mean, scale] = ["mean", "scale"].map(|key| contract[key][0].as_f64().unwrap());
        [-mean * scale, (255.0 - mean) * scale]
    };
    for (range, black_and_white) in [("normalized_1_1", [-1.0, 1.0]), ("NominalRange_16_235", [16.0, 235.0])] {
        write_onnx(&sandbox, &[("image.nominalpixelrange", range)]);
        assert_close(&ends(&graph_of(&sandbox, "model.onnx")["inputs"][0]["contract"]), &black_and_white);
    }
    assert_eq!(
        graph_of(&sandbox, "model.onnx --scale 2 --resize letterbox --fill 9")["inputs"][0]["contract"],
        json!({"layout": "nchw", "color": "gray", "resize": "letterbox", "fill": 9, "mean": [0.0], "scale": [2.0]})
    );
}

#[test]
fn a_contract_is_never_made_up() {
    let sandbox = Sandbox::new();
    write_onnx(&sandbox, &[]);
    assert!(graph_of(&sandbox, "model.onnx")["inputs"][0]["contract"].is_null());
    sandbox.refuses("convert model.onnx -o out.cbm --resize crop", &["--scale 1/255"]);
    sandbox.refuses("convert model.onnx -o out.cbm --scale 1 --color bgr", &["bgr does not suit"]);
    sandbox.refuses("convert model.onnx -o out.cbm --mean 1,2,3", &["one for each channel"]);
}

#[test]
fn ultralytics_keys_give_labels_contract_and_licence() {
    let (sandbox, names) = (Sandbox::new(), python_dict());
    for (task, resize) in [("classify", "crop"), ("detect", "letterbox")] {
        let keys =
            [("author", "Ultralytics"), ("license", "AGPL-3.0"), ("task", task), ("channels", "1"), ("names", &names)];
        write_onnx(&sandbox, &keys);
        let graph = graph_of(&sandbox, "model.onnx");
        assert_eq!(graph["outputs"][0]["labels"], json!(NAMES));
        assert_eq!(graph["inputs"][0]["contract"]["resize"], resize);
        assert_eq!(sandbox.json("inspect out.cbm")["metadata"]["license"], "AGPL-3.0");
    }
}

#[test]
fn unusable_source_labels_are_a_note_and_not_an_error() {
    let sandbox = Sandbox::new();
    write_onnx(&sandbox, &[("names", "['a', 'b']")]);
    says(&sandbox.exits(0, "convert model.onnx -o out.cbm").stderr, &["note: the source's labels are left out"]);
}
