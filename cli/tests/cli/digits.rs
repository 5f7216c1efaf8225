//! The committed example.

use cbm_convert::{Converted, Options, convert};
use cbm_runtime::{HeapArena, MappedFile, Model, Session};

use crate::sandbox::{Sandbox, says};

#[test]
fn the_committed_model_validates_and_classifies_the_samples() {
    let sandbox = Sandbox::new();
    says(&sandbox.ok("validate digits.cbm --target stm32f103"), &["self-test passed"]);
    sandbox.ok("convert digits.onnx -o float.cbm --labels labels.txt");
    for (digit, name) in [(3, "three"), (7, "seven")] {
        for (model, extension) in [("digits", "npy"), ("digits", "png"), ("float", "npy"), ("float", "png")] {
            let printed = sandbox.ok(&format!("run {model}.cbm --input {name}.{extension} --top 1"));
            let best = printed.lines().last().unwrap();
            assert!(best.starts_with(&format!("{digit} ")) && best.ends_with(name), "{printed}");
        }
    }
}

#[test]
fn the_committed_model_has_the_accuracy_that_its_readme_gives() {
    let sandbox = Sandbox::new();
    let Converted::Weights(data) = convert(sandbox.path("held-out.npz"), &Options::default()).unwrap() else {
        panic!()
    };
    let [(_, pixels), (_, labels)] = &data.tensors[..] else { panic!() };
    let file = MappedFile::open(sandbox.path("digits.cbm")).unwrap();
    let model = Model::open(&file).unwrap();
    let graph = model.only_graph().unwrap();
    let mut arena = HeapArena::new(graph.arena_len()).unwrap();
    let mut session = Session::new(graph, &mut arena).unwrap();

    let mut right = 0;
    for (image, &label) in pixels.data.chunks(64).zip(&labels.data) {
        let input: Vec<i8> = image.iter().map(|pixel| (pixel ^ 0x80).cast_signed()).collect();
        session.set_input(0, &input).unwrap();
        session.run().unwrap();
        let scores: &[i8] = session.output(0).unwrap();
        right += usize::from(scores.iter().position(|score| Some(score) == scores.iter().max()) == Some(label.into()));
    }
    let readme = String::from_utf8(sandbox.read("README.md")).unwrap();
    says(&readme, &[&format!("| `digits.cbm` | CBM | {right} of {} ", labels.data.len())]);
}
