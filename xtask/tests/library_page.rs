//! Runs the examples of `docs/library.md`. They change the working folder, so they have a test program to themselves.

use std::path::Path;
use std::{env, fs};

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[test]
fn each_example_on_the_page_is_in_this_file() {
    let squeeze = |code: &str| code.split_whitespace().collect::<String>();
    let here = squeeze(include_str!("library_page.rs"));
    for rest in include_str!("../../docs/library.md").split("```rust\n").skip(1) {
        let (example, _) = rest.split_once("```").unwrap();
        assert!(here.contains(&squeeze(example)), "this example differs:\n{example}");
    }
}

#[test]
fn the_examples_run() -> Outcome {
    let (folder, digits) = (tempfile::tempdir()?, Path::new("examples/digits"));
    env::set_current_dir(&folder)?;
    fs::create_dir_all(digits)?;
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(digits).read_dir()? {
        let entry = entry?;
        fs::copy(entry.path(), digits.join(entry.file_name()))?;
    }
    run_a_model()?;
    write_and_read_weights()?;
    convert_a_model()
}

fn run_a_model() -> Outcome {
    use cbm_runtime::{HeapArena, MappedFile, Model, Session};

    let file = MappedFile::open("examples/digits/digits.cbm")?;
    let model = Model::open(&file)?; // validates the metadata and the memory plan
    let graph = model.only_graph().ok_or("expected one graph")?;
    let mut arena = HeapArena::new(graph.arena_len())?;
    let mut session = Session::new(graph, &mut arena)?; // checks the weights

    session.set_input(0, &[-128i8; 64])?;
    session.run()?;
    let scores: &[i8] = session.output(0)?;
    assert_eq!(scores.len(), 10);
    Ok(())
}

fn write_and_read_weights() -> Outcome {
    use cbm_reader::Model;
    use cbm_runtime::MappedFile;
    use cbm_writer::{Builder, Constant};

    let mut builder = Builder::new();
    builder.named_constant("gain", Constant::new([2], &[0.5f32, 2.0]))?;
    builder.set_metadata("author", "me");
    builder.encode()?.save("weights.cbm")?; // streams; .to_bytes() keeps it in memory

    let file = MappedFile::open("weights.cbm")?;
    let model = Model::open(&file)?; // reads only the metadata
    for tensor in model.constants() {
        println!("{}: {}", tensor.name().unwrap_or("?"), tensor.ty());
    }
    let gain = model.tensor_named("gain").ok_or("no such tensor")?;
    assert_eq!(gain.as_slice::<f32>()?, [0.5, 2.0]); // checks this tensor, and copies nothing
    assert_eq!(model.metadata().get("author"), Some("me"));
    Ok(())
}

fn convert_a_model() -> Outcome {
    use cbm_convert::{Converted, Labels, Options, convert};

    let options = Options {
        target: "stm32f405".parse()?,
        int8_edges: true,
        labels: Some(Labels::read("examples/digits/labels.txt".as_ref())?),
        ..Options::default()
    };
    let converted = convert("examples/digits/digits-int8.onnx", &options)?;
    if let Converted::Network { notes, .. } = &converted {
        notes.iter().for_each(|note| eprintln!("{}", note.escape_debug()));
    }
    converted.save("digits.cbm")?;
    Ok(())
}
