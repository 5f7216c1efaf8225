//! Writes a new set of frozen files: `cargo run -p cbm-tests --example freeze`.
//!
//! The set is named after the format's version. One that exists is never touched.

mod annotated;
mod cases;
mod layers;
mod operators;
mod values;

use std::error::Error;
use std::fs;
use std::path::Path;

use cbm_format::VERSION;
use cbm_reader::{Graph, Model};
use cbm_runtime::{HeapArena, Session, kernels};
use cbm_signature::SigningKey;
use cbm_tests::contents::{contents, hex};
use cbm_tests::{RawFile, vectors};

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    // The private key is not kept, so nothing else can ever be signed with it.
    let key = SigningKey::generate()?;
    let mut files = vec![
        ("annotated", RawFile(key.sign(&annotated::builder()?, 3)?.to_bytes().to_vec())),
        ("digits", RawFile(fs::read(root.join("examples/digits/digits.cbm"))?)),
        ("layers", layers::file()),
        ("operators", operators::file()),
    ];
    let borrowed = ["element_types", "empty", "packed", "page_aligned", "two_graphs", "views"];
    let vectors = vectors::valid().into_iter().map(|(name, _, file)| (name, file));
    files.extend(vectors.filter(|(name, _)| borrowed.contains(name)));
    files.sort_by_key(|&(name, _)| name);

    let (mut set, mut listing, mut runs) = (Vec::new(), String::new(), String::new());
    for (name, file) in files {
        let (name, bytes) = (format!("{name}.cbm"), file.aligned());
        let model = Model::open(&bytes)?;
        listing += &contents(&name, &model);
        for graph in model.graphs() {
            runs += &format!("{name}\t{}\t{}\n", graph.name(), run(graph)?);
        }
        set.push((name, file.0));
    }
    let texts = [("contents.tsv", listing), ("runs.tsv", runs), ("signer.pub", key.public_key().to_pem())];
    set.extend(texts.map(|(name, text)| (name.into(), text.into_bytes())));

    let folder = root.join(format!("spec/vectors/v{VERSION}"));
    fs::create_dir(&folder).map_err(|cause| format!("cannot make spec/vectors/v{VERSION}: {cause}"))?;
    Ok(set.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?)
}

/// The columns of inputs and outputs for one run on the reference kernels.
fn run(graph: Graph<'_>) -> Result<String, Box<dyn Error>> {
    let is_elementwise = graph.nodes().all(|node| node.op().is_elementwise());
    let value = if is_elementwise { values::edges_then_random } else { values::random };
    let inputs: Vec<Vec<u8>> = graph.inputs().map(|input| value(&input.ty(), input.id().0.into())).collect();
    let mut arena = HeapArena::new(graph.arena_len())?;
    let mut session = Session::with_kernels(graph, &mut arena, kernels::REFERENCE)?;
    for (index, input) in inputs.iter().enumerate() {
        session.input_bytes_mut(index)?.copy_from_slice(input);
    }
    session.run()?;
    let outputs = (0..graph.output_count()).map(|index| session.output_bytes(index).map(hex));
    let (inputs, outputs) = (inputs.iter().map(|input| hex(input)), outputs.collect::<Result<Vec<_>, _>>()?);
    Ok(format!("{}\t{}", inputs.collect::<Vec<_>>().join(" "), outputs.join(" ")))
}
