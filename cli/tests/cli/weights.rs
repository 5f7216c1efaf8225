//! Weights-only files, there and back.

use cbm_convert::{Converted, Limits, Options, convert_bytes};
use cbm_runtime::Model;
use cbm_writer::format::{Packing, Quantization};
use cbm_writer::{Builder, Constant};
use zip::CompressionMethod::{Deflated, Stored};

use crate::models::file_of;
use crate::sandbox::{Sandbox, npy_file, raw_npy, says, zipped};

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    let header = header.to_owned() + &" ".repeat(header.len().wrapping_neg() % 8);
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// Each tensor of a file as `name type values`.
fn contents(file: Vec<u8>) -> Vec<String> {
    let Converted::Weights(weights) = convert_bytes(file, &Options::default()).unwrap() else { panic!() };
    let tensors = weights.tensors.iter();
    tensors.map(|(name, array)| format!("{name} {} {:?}", array.ty, array.numbers().collect::<Vec<_>>())).collect()
}

#[test]
fn safetensors_come_back_byte_for_byte() {
    let header = concat!(
        r#"{"__metadata__":{"format":"pt","note":"é\n"},"#,
        r#""step":{"dtype":"I64","shape":[],"data_offsets":[0,8]},"#,
        r#""empty":{"dtype":"F32","shape":[0,3],"data_offsets":[8,8]},"#,
        r#""a.weight":{"dtype":"BF16","shape":[1,2],"data_offsets":[8,12]},"#,
        r#""twin":{"dtype":"F16","shape":[2],"data_offsets":[12,16]},"#,
        r#""mask":{"dtype":"BOOL","shape":[3],"data_offsets":[16,19]}}"#,
    );
    let (sandbox, file) = (Sandbox::new(), safetensors(header, b"12345678\xc1\xffab\xc1\xffab\x01\x00\x01"));
    sandbox.write("model.bin", &file);
    says(&sandbox.ok("convert model.bin -o out.cbm"), &["5 tensors, 8 values"]);
    says(&sandbox.ok("validate out.cbm"), &["5 tensors, no graph"]);
    sandbox.ok("export out.cbm -o back.safetensors");
    assert_eq!(sandbox.read("back.safetensors"), file);

    sandbox.refuses("export out.cbm -o back.npz", &["`a.weight` is bf16"]);
    sandbox.refuses("export out.cbm -o back.npy", &["there are 5"]);
    sandbox.refuses("run out.cbm -i three.npy", &["no graph"]);
    sandbox.refuses("convert model.bin -o out.cbm --labels labels.txt", &["no graph", "--labels"]);
}

#[test]
fn faulty_safetensors_are_refused() {
    let tensor =
        |name, dtype, shape| format!(r#"{{"{name}":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,1]}}}}"#);
    let cases = [
        (safetensors(&tensor("w", "U8", "[1]"), b""), "cut short"),
        (safetensors(&tensor("w", "U8", "[2]"), b"x"), "damaged"),
        (safetensors(&tensor("w", "F8_E4M3", "[1]"), b"x"), "`w`: CBM has no F8_E4M3"),
        (safetensors(&tensor("w", "U8", "[1,1,1,1,1,1,1,1,1]"), b"x"), "at most 8 axes"),
        (safetensors(&tensor("", "U8", "[1]"), b"x"), "name is empty"),
    ];
    let sandbox = Sandbox::new();
    for (file, cause) in cases {
        sandbox.write("model.safetensors", file);
        sandbox.refuses("convert model.safetensors -o out.cbm", &[cause]);
    }
}

#[test]
fn numpy_files_come_back_with_their_names_types_and_values() {
    let by_column = raw_npy(">i2", true, "(2, 2)", &[0, 1, 0, 3, 0, 2, 0, 4]);
    let expected = ["layer/w i16[2, 2] [1.0, 2.0, 3.0, 4.0]", "b f64[] [0.5]"];
    let sandbox = Sandbox::new();
    for method in [Stored, Deflated] {
        sandbox.write("in.npz", zipped(method, &[("layer/w.npy", &by_column), ("b.npy", &npy_file([], &[0.5f64]))]));
        sandbox.ok("convert in.npz -o out.cbm");
        sandbox.ok("export out.cbm -o back.npz");
        assert_eq!(contents(sandbox.read("back.npz")), expected);
    }
    sandbox.ok("convert three.npy -o out.cbm");
    sandbox.ok("export out.cbm -o back.npy");
    assert_eq!(contents(sandbox.read("back.npy")), contents(sandbox.read("three.npy")));
}

#[test]
fn a_damaged_or_overgrown_archive_is_refused() {
    let refusal = |file: Vec<u8>| {
        let options = Options { limits: Limits { folded_bytes: 1000, ..Limits::default() }, ..Options::default() };
        convert_bytes(file, &options).unwrap_err().to_string()
    };
    let zeros = npy_file([100_000], &vec![0u8; 100_000]);
    let mut bomb = zipped(Deflated, &[("zeros.npy", &zeros)]);
    says(&refusal(bomb.clone()), &["over the limit", "numpy.savez"]);

    // An entry that understates its size is read no further than it claims.
    let size = (zeros.len() as u32).to_le_bytes();
    while let Some(field) = bomb.windows(4).position(|window| window == size) {
        bomb[field + 2] = 0;
        bomb[field + 1] = 1;
    }
    says(&refusal(bomb), &["`zeros.npy`", "damaged"]);

    let mut stored = zipped(Stored, &[("zeros.npy", &zeros)]);
    stored[50_000] = 1;
    says(&refusal(stored), &["`zeros.npy`", "checksum"]);
}

#[test]
fn packed_and_quantised_constants_are_exported_plain_with_their_scales() {
    let (sandbox, mut builder) = (Sandbox::new(), Builder::new());
    let channels = [Quantization::new(0.5, 0), Quantization::new(2.0, 1)];
    let weights = Constant::new([2, 3], &[1i8, 2, 3, 4, 5, 6]).quantized_per_channel(0, channels);
    builder.constant(weights.packed(Packing::blocked(4, 2)).unwrap()).unwrap();
    sandbox.write("packed.cbm", file_of(&builder));
    sandbox.ok("export packed.cbm -o out.npz");
    let expected = [
        "constant_0 i8[2, 3] [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]",
        "constant_0.scale f32[2, 1] [0.5, 2.0]",
        "constant_0.zero_point i32[2, 1] [0.0, 1.0]",
    ];
    assert_eq!(contents(sandbox.read("out.npz")), expected);
    says(&sandbox.ok("inspect packed.cbm --tensor #0"), &["0: 1 2 3 4 5 6\n", "real: min 0.5, max 10, mean 4.5"]);
}

#[test]
fn a_truncated_source_is_refused_and_a_flipped_one_gives_an_error_or_a_valid_file() {
    let array = raw_npy(">i2", true, "(2, 2)", &[0; 8]);
    let tensor = safetensors(r#"{"w":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}}"#, &[0; 8]);
    let archives = [Stored, Deflated].map(|method| zipped(method, &[("w.npy", &array)]));
    let convert = |file: Vec<u8>| convert_bytes(file, &Options::default()).and_then(Converted::into_bytes);
    for source in archives.into_iter().chain([array, tensor]) {
        assert!((0..source.len()).all(|len| convert(source[..len].to_vec()).is_err()));
        for bit in 0..source.len() * 8 {
            let mut flipped = source.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            if let Ok(file) = convert(flipped) {
                Model::open(&file).unwrap().verify_data().unwrap();
            }
        }
    }
}
