//! Holds the tables and examples in `spec` to the code.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::str::FromStr;

use cbm_format::op::{self, Op, OpCode, Rescale};
use cbm_format::wire::{self, Described};
use cbm_format::{ElementType, ErrorKind, Packing, PackingKind, Quantization, RecordKind, TensorType, limits};
use cbm_tests::vectors::valid;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// All the pages, without the marks around code.
fn spec() -> String {
    let pages = [
        "README",
        "container",
        "tensors",
        "errors",
        "graphs",
        "plan",
        "operators",
        "quantized",
        "annotations",
        "compatibility",
        "example",
    ];
    pages.map(|page| read(&format!("spec/{page}.md"))).concat().replace('`', "")
}

/// The cells of the table that `text` starts with or comes to first, without its heading.
fn rows(text: &str) -> Vec<Vec<String>> {
    let lines = text.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    lines.skip(2).map(|line| line.trim_matches('|').split('|').map(|cell| cell.trim().into()).collect()).collect()
}

/// The first table after `heading`, which must be there exactly once.
fn table(heading: &str) -> Vec<Vec<String>> {
    match spec().split(&format!("\n{heading}\n")).collect::<Vec<_>>()[..] {
        [_, after] => rows(after),
        _ => panic!("the spec must have one {heading:?}"),
    }
}

/// Checks the leading columns of the table that defines `name`.
fn assert_table<const N: usize>(name: &str, expected: impl IntoIterator<Item = [String; N]>) {
    let found: Vec<_> = table(&format!("#### {name}")).iter().map(|row| row[..N].to_vec()).collect();
    assert_eq!(found, expected.into_iter().collect::<Vec<_>>(), "{name}");
}

/// A Rust type as the spec writes it: `[U16; 2]` is `u16[2]`.
fn spelled(ty: &str) -> String {
    match ty.strip_prefix('[').and_then(|array| array.split_once(';')) {
        Some((element, len)) => format!("{}[{}", spelled(element), len.trim()),
        None if ty.as_bytes()[1].is_ascii_digit() => ty.to_lowercase(),
        None => ty.into(),
    }
}

fn assert_struct<T: Described>() -> &'static str {
    assert_table(
        T::NAME,
        T::FIELDS.iter().map(|field| [field.offset.to_string(), field.name.into(), spelled(field.ty)]),
    );
    T::NAME
}

fn assert_codes<T: Copy + Display>(name: &str, known: &[T], code: fn(T) -> u16) {
    assert_table(name, known.iter().map(|&known| [code(known).to_string(), known.to_string()]));
}

/// The words that follow `prefix` at the start of a line of a source file.
fn declared(path: &str, prefix: &str) -> Vec<String> {
    let name = |line: &str| Some(line.trim().strip_prefix(prefix)?.split([' ', ':']).next()?.into());
    read(path).lines().filter_map(name).collect()
}

#[test]
fn structs_and_codes_match() {
    use op::*;
    use wire::*;
    macro_rules! check {
        (structs $($ty:ty),*; codes $($code:ident),*) => {
            [$(assert_struct::<$ty>(),)* $({
                assert_codes(stringify!($code), $code::KNOWN, $code::code);
                stringify!($code)
            },)*]
        };
    }
    let checked = check!(
        structs Header, RecordHead, BlobEntry, TensorHead, GraphHead, NodeHead, PlanEntry, ContractHead, Normalization,
            CheckHead, Signature, Quantization, Packing, Along, Axes, Span, Margin, Pad, Cast, Quantize, Activation,
            Binary, Reduce, ArgMax, Window, Conv, Dense, Pool, Softmax, Rescale, Clamp, QConv, QDense, QAdd, QMul, QSum;
        codes PackingKind, Layout, Color, Resize, SignatureScheme, UnaryFn, BinaryFn, Comparison, ReduceFn, PadMode,
            Rounding
    );
    let files =
        ["wire", "op/params", "op/function"].map(|file| declared(&format!("format/src/{file}.rs"), "pub struct "));
    let unchecked: Vec<_> = files.concat().into_iter().filter(|name| !checked.contains(&&**name)).collect();
    assert_eq!(unchecked, ["Field"], "add the others to the spec and to this test");
}

#[test]
fn record_kinds_match() {
    let flags = |kind: RecordKind| kind.flags().unwrap().bits().to_string();
    let row = |&kind: &RecordKind| [format!("{:#06x}", kind.code()), kind.to_string(), flags(kind)];
    assert_table("RecordKind", RecordKind::KNOWN.iter().map(row));
}

#[test]
fn element_types_match() {
    let row = |element: &ElementType| {
        let zero_points = element.zero_point_range().map(|(low, high)| format!("{low} to {high}"));
        [element.code().to_string(), element.to_string(), element.bits().to_string(), zero_points.unwrap_or_default()]
    };
    assert_table("ElementType", ElementType::KNOWN.iter().map(row));
}

#[test]
fn operators_match_and_each_has_a_definition() {
    let row = |operator: &OpCode| {
        let (least, most) = operator.arity().unwrap();
        let inputs = if least == most { least.to_string() } else { format!("{least} to {most}") };
        let parameters: Vec<String> = operator.parameter_types().iter().map(|ty| spelled(ty)).collect();
        [format!("{:#06x}", operator.code()), operator.to_string(), inputs, parameters.join(", ")]
    };
    assert_table("OpCode", OpCode::KNOWN.iter().map(row));
    let spec = spec();
    OpCode::KNOWN.iter().for_each(|operator| assert!(spec.contains(&format!("\n### {operator}\n")), "{operator}"));
}

#[test]
fn errors_match_and_each_that_refuses_a_file_has_a_rule() {
    let row = |kind: &ErrorKind| [kind.code().to_string(), format!("{kind:?}"), kind.to_string()];
    assert_table("ErrorKind", ErrorKind::ALL.iter().map(row));

    let spec = spec();
    let rules = spec.match_indices("| Rule | Error |").flat_map(|(start, _)| rows(&spec[start..]));
    let cited: BTreeSet<String> =
        rules.flat_map(|rule| rule[1].split(", ").map(String::from).collect::<Vec<_>>()).collect();
    assert_eq!(cited, ErrorKind::ALL.iter().filter(|kind| kind.code() < 200).map(|kind| format!("{kind:?}")).collect());
}

#[test]
fn limits_and_version_match() {
    use limits::*;
    let values = [
        MIN_ALIGNMENT,
        MAX_ALIGNMENT,
        ARENA_ALIGNMENT,
        MAX_METADATA_BYTES,
        MAX_RECORDS,
        MAX_RANK as u32,
        MAX_ARENA_BYTES,
        MAX_GRAPH_INPUTS,
        MAX_MEAN_LIFETIME,
    ];
    let (names, found): (Vec<_>, Vec<u32>) =
        table("## Limits").iter().map(|row| (row[0].clone(), number::<u32>(&row[1]))).unzip();
    assert_eq!((names, found), (declared("format/src/limits.rs", "pub const "), values.to_vec()));
    assert!(spec().starts_with(&format!("# The CBM format, version {}\n", cbm_format::VERSION)));
}

fn number<T: FromStr>(text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("{text:?} is not a number"))
}

fn hexadecimal(cell: &str) -> impl Iterator<Item = u64> {
    cell.split(' ').map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap())
}

#[test]
fn annotated_file_is_the_vector() {
    let mut bytes = Vec::new();
    for row in table("#### weights.cbm") {
        assert_eq!(number::<usize>(&row[0]), bytes.len());
        bytes.extend(hexadecimal(&row[1]).map(|byte| byte as u8));
    }
    assert_eq!(bytes, valid::weights().0);
}

#[test]
fn input_generator_gives_the_examples() {
    let examples = table("### The input generator");
    assert_eq!(examples.len(), 6);
    for row in examples {
        let &element = ElementType::KNOWN.iter().find(|element| element.name() == Some(&row[0])).unwrap();
        let size = element.size() as usize;
        let mut bytes = vec![0; 3 * size];
        cbm_runtime::generate_input(1, 1, element, &mut bytes);
        let expected = hexadecimal(&row[2]).flat_map(|bits| bits.to_le_bytes().into_iter().take(size));
        assert_eq!(bytes, expected.collect::<Vec<_>>(), "{element}");
    }
}

#[test]
fn fixed_point_arithmetic_gives_the_examples() {
    let (rescales, softmaxes) = (table("#### Examples of rescale"), table("#### Examples of QSoftmax"));
    assert!(!rescales.is_empty() && !softmaxes.is_empty());
    let by = |row: &[String]| Rescale::new(number(&row[1]), number(&row[2]));
    for row in rescales {
        assert_eq!(cbm_runtime::fixed::rescale(number(&row[0]), by(&row)), number::<i32>(&row[3]), "{row:?}");
    }
    for row in softmaxes {
        let [x, y] = [0, 3].map(|cell| row[cell].split(' ').map(|word| number::<i8>(word) as u8).collect::<Vec<_>>());
        let ty = TensorType::new(ElementType::I8, [x.len() as u32]).quantized(1.0 / 256.0, -128);
        let mut found = vec![0; x.len()];
        cbm_runtime::evaluate(Op::QSoftmax(by(&row)), &[(ty, &x)], (ty, &mut found)).unwrap();
        assert_eq!(found, y, "{row:?}");
    }
}

#[test]
fn casts_to_half_precision_round_to_nearest() {
    // Each is the `f32` just above the midpoint of 1 and the next number of the narrow type.
    for (to, bits, expected) in
        [(ElementType::F16, 0x3F80_1001u32, 0x3C01u16), (ElementType::BF16, 0x3F80_8001, 0x3F81)]
    {
        let (x, mut found) = ((TensorType::new(ElementType::F32, []), &bits.to_le_bytes()[..]), [0; 2]);
        cbm_runtime::evaluate(Op::Cast(op::Cast { to }), &[x], (TensorType::new(to, []), &mut found)).unwrap();
        assert_eq!(u16::from_le_bytes(found), expected, "{to}");
    }
}
