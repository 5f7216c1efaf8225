//! `cbm inspect`, and the safety of all output.

use cbm_writer::format::{ElementType, TensorType};
use cbm_writer::{Builder, Constant};
use serde_json::{Value, json};

use crate::models::{add_echo, chain, echo, file_of};
use crate::sandbox::{Sandbox, says};

#[test]
fn layers_show_shapes_macs_weights_and_live_ram() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cbm", file_of(&chain(&[2.0, 3.0]).0));
    says(&sandbox.ok("inspect a.cbm"), &["0 40 header", "1 Dense 0 #2 #0 f32[1, 2] 4 24 16 layer1", "MACs 8"]);
    let report = sandbox.json("inspect a.cbm");
    assert_eq!([&report["file_bytes"], &report["macs"]], [sandbox.read("a.cbm").len(), 8]);
}

#[test]
fn a_view_is_not_counted_twice() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cbm", echo(TensorType::new(ElementType::F32, [4, 4])));
    let layer = &sandbox.json("inspect a.cbm")["graphs"][0]["layers"][0];
    assert_eq!([&layer["is_view"], &layer["live_bytes"]], [&json!(true), &json!(64)]);
}

#[test]
fn a_tensor_shows_its_values_and_statistics() {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new());
    builder.named_constant("w", Constant::new([5], &[0f32, 4.0, 4.0, 0.0, f32::NAN])).unwrap();
    sandbox.write("a.cbm", file_of(&builder));
    let printed = sandbox.ok("inspect a.cbm --tensor w --values 2");
    says(&printed, &["min 0, max 4, mean 2, std 2, zeros 2, infinite or NaN 1", "0: 0 4\n", "3 more"]);
    assert_eq!(sandbox.json("inspect a.cbm --tensor 0")["values"], json!([0.0, 4.0, 4.0, 0.0, null]));
    sandbox.refuses("inspect a.cbm --tensor v", &["no tensor `v`"]);
}

#[test]
fn text_from_a_model_stays_text() {
    const NAME: &str = "a\u{1b}[2J\u{9b}\u{202e}\r</script><img src=x>";
    let (sandbox, (mut builder, output)) = (Sandbox::new(), chain(&[2.0]));
    builder.set_name(output, NAME).unwrap();
    builder.set_labels(output, [NAME, NAME]);
    builder.set_metadata(NAME, NAME);
    add_echo(&mut builder, NAME, TensorType::new(ElementType::F32, [2]));
    sandbox.write("a.cbm", file_of(&builder));
    sandbox.write_array("x.npy", [2], &[1f32, 2.0]);

    let lines = [
        (0, "inspect a.cbm"),
        (0, "inspect a.cbm --json"),
        (0, "inspect a.cbm --html"),
        (0, "run a.cbm -i x.npy --graph main"),
        (0, "compare a.cbm a.cbm -i x.npy --graph main"),
        (1, "run a.cbm -i x.npy"),
    ];
    for (status, line) in lines {
        let outcome = sandbox.exits(status, line);
        let printed = outcome.stdout + &outcome.stderr;
        assert!(printed.contains("[2J") && !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']), "{line}");
    }
    assert_eq!(sandbox.json("inspect a.cbm")["metadata"][NAME], NAME);
    assert!(!sandbox.ok("inspect a.cbm --html").contains("<img"));
}

#[test]
fn the_page_holds_the_whole_report_and_loads_nothing() {
    let sandbox = Sandbox::new();
    sandbox.ok("inspect digits.cbm --html page.html");
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    let (report, _) = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap();
    assert_eq!(serde_json::from_str::<Value>(report).unwrap(), sandbox.json("inspect digits.cbm"));
    says(&page, &["default-src 'none'"]);
    assert_eq!(sandbox.exits(0, "inspect --html digits.cbm").stdout, page);
}
