//! The compatibility promise: the files that each release wrote still open whole, and still give the same results.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cbm_format::op::{BinaryFn, Comparison, OpCode, PadMode, ReduceFn, Rounding, UnaryFn};
use cbm_format::wire::{Color, Layout, Resize, SignatureScheme};
use cbm_format::{Checksum, ElementType, PackingKind, RecordKind, VERSION};
use cbm_reader::{Graph, Model};
use cbm_runtime::{Error, HeapArena, InstructionSet, Session, kernels};
use cbm_signature::{PublicKey, verify};
use cbm_tests::RawFile;
use cbm_tests::contents::contents;
use cbm_tests::features::features;

/// Each set's folder, and the CRC-32 of its files. A released line is never changed or removed.
const SETS: [(&str, u32); 1] = [("v1.0", 0x654C_8F3E)];

/// How far an `f32` that is not exact may be off, as a share of the greater of 1 and its magnitude.
const TOLERANCE: f64 = 1e-4;

fn folder(set: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../spec/vectors").join(set)
}

fn names(set: &str) -> BTreeSet<String> {
    fs::read_dir(folder(set)).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect()
}

fn text(set: &str, name: &str) -> String {
    fs::read_to_string(folder(set).join(name)).unwrap()
}

/// Gives `visit` the set, the name and the model of each file.
fn for_models(mut visit: impl FnMut(&str, &str, &Model<'_>)) {
    for (set, _) in SETS {
        for name in names(set).iter().filter(|name| name.ends_with(".cbm")) {
            let bytes = RawFile(fs::read(folder(set).join(name)).unwrap()).aligned();
            let model = Model::open(&bytes).and_then(|model| model.verify_data().map(|()| model));
            visit(set, name, &model.unwrap_or_else(|error| panic!("{set}/{name}: {error}")));
        }
    }
}

fn lines_of<'t>(file: &str, text: &'t str) -> Vec<&'t str> {
    text.lines().filter_map(|line| line.strip_prefix(file)?.strip_prefix('\t')).collect()
}

#[test]
fn sets_are_unchanged_and_this_version_has_one() {
    for (set, pinned) in SETS {
        let mut checksum = Checksum::default();
        for name in names(set) {
            checksum.update(name.as_bytes());
            checksum.update(&fs::read(folder(set).join(name)).unwrap());
        }
        let found = checksum.finish();
        assert!(found == pinned, "{set} has the checksum {found:#010x}; a released set must be restored");
    }
    assert!(SETS.iter().any(|(set, _)| *set == format!("v{VERSION}")), "see spec/vectors/README.md");
}

#[test]
fn files_hold_what_they_held() {
    for_models(|set, name, model| {
        let (found, listed) = (contents(name, model), text(set, "contents.tsv"));
        let (found, listed) = (lines_of(name, &found), lines_of(name, &listed));
        found.iter().zip(&listed).for_each(|(found, listed)| assert_eq!(found, listed, "{set}/{name}"));
        assert_eq!(found.len(), listed.len(), "{set}/{name}");
        if let Some((signature, _)) = model.signature() {
            let key = PublicKey::from_pem(&text(set, "signer.pub")).unwrap();
            assert_eq!(verify(model, &[key], 0), Ok(signature.rollback_counter.get()), "{set}/{name}");
        }
    });
}

#[test]
fn graphs_give_what_they_gave_on_every_kernel() {
    for_models(|set, name, model| {
        let runs = text(set, "runs.tsv");
        let runs = lines_of(name, &runs);
        assert_eq!(runs.len(), model.graph_count() as usize, "{set}/{name}");
        for (graph, run) in model.graphs().zip(runs) {
            let [graph_name, inputs, outputs] = run.split('\t').collect::<Vec<_>>()[..] else { panic!("{run}") };
            assert_eq!(graph.name(), graph_name);
            let defaults = InstructionSet::detected().map(|isa| (isa.name(), kernels::ALL, isa));
            for (family, kernels, isa) in defaults.chain([("reference", kernels::REFERENCE, InstructionSet::PORTABLE)])
            {
                let mut arena = HeapArena::new(graph.arena_len()).unwrap();
                arena.fill(0xA5);
                let mut session = Session::skipping_weight_checksums(graph, &mut arena, kernels).unwrap();
                session.set_instruction_set(isa);
                let case = format!("{set}/{name}, {graph_name:?}, {family} kernels");
                check_run(&mut session, &tensors(inputs), &tensors(outputs), &case);
                let verdict = if has_checks(graph) { Ok(()) } else { Err(Error::NoSelfTest) };
                assert_eq!(session.self_test(), verdict, "{case}");
            }
        }
    });
}

fn has_checks(graph: Graph<'_>) -> bool {
    graph.model().self_test().is_some_and(|test| graph.activations().any(|x| test.expected(x.id()).is_some()))
}

fn tensors(cell: &str) -> Vec<Vec<u8>> {
    let bytes = |hex: &str| (0..hex.len() / 2).map(|i| u8::from_str_radix(&hex[2 * i..][..2], 16).unwrap()).collect();
    cell.split_whitespace().map(bytes).collect()
}

fn check_run(session: &mut Session<'_>, inputs: &[Vec<u8>], outputs: &[Vec<u8>], case: &str) {
    for (index, input) in inputs.iter().enumerate() {
        session.input_bytes_mut(index).unwrap().copy_from_slice(input);
    }
    assert_eq!((session.run(), session.graph().output_count()), (Ok(()), outputs.len()), "{case}");
    let is_exact = session.graph().operators().all(is_exact_on_floats);
    for (index, (output, wanted)) in session.graph().outputs().zip(outputs).enumerate() {
        let (element, found) = (output.element(), session.output_bytes(index).unwrap());
        assert_eq!(found.len(), wanted.len(), "{case}");
        let size = element.size() as usize;
        for (at, (found, wanted)) in found.chunks(size).zip(wanted.chunks(size)).enumerate() {
            let numbers = [found, wanted].map(|bytes| element.number_at(bytes, 0).unwrap());
            let is_right = found == wanted
                || numbers.iter().all(|number| number.is_nan())
                || (!is_exact && element == ElementType::F32 && is_close(numbers));
            assert!(is_right, "{case}: element {at} of output {index} is {}, not {}", numbers[0], numbers[1]);
        }
    }
}

fn is_exact_on_floats(operator: OpCode) -> bool {
    use OpCode as C;
    [C::RESHAPE, C::TRANSPOSE, C::SLICE, C::CONCAT, C::PAD, C::GATHER, C::SELECT, C::CAST, C::DEQUANTIZE]
        .contains(&operator)
}

fn is_close([found, wanted]: [f64; 2]) -> bool {
    wanted.is_finite() && (found - wanted).abs() <= TOLERANCE * wanted.abs().max(1.0)
}

#[test]
fn sets_cover_every_code_and_kind_of_plan() {
    let mut seen = BTreeSet::new();
    for_models(|_, _, model| seen.extend(features(model)));
    let mut wanted: Vec<String> = Vec::new();
    macro_rules! want {
        ($($codes:expr => $($pattern:literal)*;)*) => {$(
            for code in $codes {
                wanted.extend([$(format!($pattern, code)),*]);
            }
        )*};
    }
    let addressable = ElementType::KNOWN.iter().filter(|element| element.size() > 0);
    want! {
        RecordKind::KNOWN => "{}";
        OpCode::KNOWN => "{}";
        ElementType::KNOWN => "{}";
        addressable => "Transpose from {}" "Cast from {}" "Cast to {}";
        PackingKind::KNOWN => "packing {}" "Conv f32 {}" "Conv f16 {}" "Dense f32 {}" "Dense f16 {}"
            "QConv i8 {}" "QConv i4 {}" "QDense i8 {}" "QDense i4 {}";
        UnaryFn::KNOWN => "Unary {}";
        BinaryFn::KNOWN => "Binary {} of f32";
        BinaryFn::KNOWN.iter().filter(|&&function| function != BinaryFn::POW) => "Binary {} of i32";
        Comparison::KNOWN => "Compare {} of f32" "Compare {} of i32" "Compare {} of bool";
        ReduceFn::KNOWN => "Reduce {} of f32" "Reduce {} of i32";
        PadMode::KNOWN => "Pad {}";
        Rounding::KNOWN => "Quantize {}";
        Layout::KNOWN => "contract {}";
        Color::KNOWN => "contract {}";
        Resize::KNOWN => "contract {}";
        SignatureScheme::KNOWN => "signature {}";
        ["i8", "u8"] => "Quantize to {}" "Dequantize from {}";
        ["i32", "i64"] => "Gather by {}";
        ["min", "max"] => "Binary {} of bool";
        [0, 1] => "ArgMax flags 0{}" "ArgMax flags 1{}" "Softmax flags {}" "QAdd flags {}";
        ["alone", "fused"] => "Binary {}" "Conv {}" "Dense {}";
        ["checksum", "samples"] => "check by {}";
        ["Reshape", "Slice", "Concat"] => "{} view";
        [16, 4096] => "aligned to {}";
        ["0 graphs", "2 graphs", "0x8000", "per channel", "scratch", "in place", "trailing", "Slice pitched"] => "{}";
    }
    wanted.retain(|feature| !seen.contains(feature));
    assert_eq!(wanted, [""; 0], "no frozen file has these; see spec/vectors/README.md");
}
