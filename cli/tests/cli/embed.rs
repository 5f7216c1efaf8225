//! `cbm embed`, and `cbm validate` against what it wrote.
//!
//! The Rust that it writes for `embedded/awkward.cbm` is kept beside that file, and compiled into this test.
//! `CBM_BLESS=1` writes both again. `cargo xtask c-test` compiles and runs the C.

use std::path::Path;

use cbm_runtime::{Arena, Model, Session};
use cbm_writer::format::op::{Activation, Dense, Op};
use cbm_writer::format::{ElementType, TensorType};
use cbm_writer::{Builder, Constant};

use crate::models::{add_echo, chain, echo, file_of};
use crate::sandbox::{Sandbox, says};

#[allow(unreachable_pub)]
mod awkward {
    include!("embedded/awkward.rs");
}

const AWKWARD_NAME: &str = "*/ \"\\\n??/ é\u{202e}1";

/// Three graphs whose names give one identifier or none, and text that would break out of a comment or a string.
fn awkward_model() -> Vec<u8> {
    let mut builder = Builder::new();
    builder.set_alignment(64).unwrap();
    let weights = builder.constant(Constant::collect([1, 2], [3f32, 5.0])).unwrap();
    let bias = builder.constant(Constant::collect([1], [0.5f32])).unwrap();
    let mut graph = builder.graph("a b");
    let input = graph.input(TensorType::new(ElementType::F32, [1, 2])).unwrap();
    let output = graph.node(Op::Dense(Dense { activation: Activation::NONE }), &[input, weights, bias]).unwrap();
    graph.finish(&[output]).unwrap();
    builder.set_name(input, AWKWARD_NAME).unwrap();
    builder.set_labels(output, [AWKWARD_NAME]);
    add_echo(&mut builder, "a-b", TensorType::new(ElementType::I8, [2, 3]).quantized(0.1, -128));
    add_echo(&mut builder, "模型", TensorType::new(ElementType::F32, [0u32; 0]));
    file_of(&builder)
}

#[test]
fn the_rust_module_is_the_one_compiled_here() {
    let (sandbox, folder) = (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/embedded"));
    let blesses = std::env::var_os("CBM_BLESS").is_some();
    if blesses {
        std::fs::write(folder.join("awkward.cbm"), awkward_model()).unwrap();
    }
    std::fs::copy(folder.join("awkward.cbm"), sandbox.path("awkward.cbm")).unwrap();
    let source = sandbox.exits(0, "embed awkward.cbm --lang rust").stdout;
    if blesses {
        std::fs::write(folder.join("awkward.rs"), &source).unwrap();
    }
    assert!(source.lines().eq(include_str!("embedded/awkward.rs").lines()), "run with CBM_BLESS=1, and review");
    assert_eq!(awkward::MODEL, sandbox.read("awkward.cbm"));
}

#[test]
fn the_rust_module_runs_and_its_constants_are_the_models() {
    let model = Model::open(awkward::MODEL).unwrap();
    let mut arena = Arena::<{ awkward::ARENA_BYTES }>::new();
    let graph = model.graph_named(awkward::A_B_GRAPH_NAME).unwrap();
    let mut session = Session::with_kernels(graph, &mut arena, awkward::KERNELS).unwrap();
    session.set_input(0, &[2f32; awkward::A_B_INPUT0_ELEMENTS]).unwrap();
    session.run().unwrap();
    assert_eq!(session.output::<f32>(0).unwrap(), [16.5]);

    assert_eq!(awkward::KERNELS.len(), 1);
    assert_eq!((awkward::A_B_INPUT0_NAME, awkward::A_B_OUTPUT0_LABELS), (AWKWARD_NAME, &[AWKWARD_NAME][..]));
    assert_eq!((awkward::A_B_2_INPUT0_SCALE, awkward::A_B_2_INPUT0_ZERO_POINT), (0.1, -128));
    assert_eq!((awkward::A_B_2_INPUT0_SHAPE, awkward::GRAPH_GRAPH_NAME), ([2, 3], "模型"));
    // Shipped firmware holds such values, so these two must never change.
    assert_eq!((awkward::INTERFACE_SHAPES, awkward::INTERFACE_ENCODING), (0xfec4_8e96, 0x05a3_90c4));
}

#[test]
fn the_c_header_is_ascii_and_keeps_out_of_the_librarys_names() {
    let sandbox = Sandbox::new();
    sandbox.write("cbm.cbm", awkward_model());
    let header = sandbox.exits(0, "embed cbm.cbm --lang c").stdout;
    assert!(header.is_ascii() && !header.contains("??"));
    says(&header, &["aligned(64)", "model_cbm_model[MODEL_CBM_MODEL_BYTES]", "&cbm_kernel_dense,"]);
}

#[test]
fn bad_requests_write_nothing() {
    let sandbox = Sandbox::new();
    sandbox.refuses("embed digits.cbm --lang c --arena 16 -o out.h", &["--arena is 16", "are needed"]);
    sandbox.refuses("embed digits.onnx --lang rust -o out.h", &["not a CBM file"]);
    sandbox.refuses("embed digits.cbm --lang c -o digits.cbm", &["destroy"]);
    assert!(!sandbox.path("out.h").exists());
}

#[test]
fn an_update_is_held_to_the_shipped_firmware() {
    let sandbox = Sandbox::new();
    let quantized = |scale, len| echo(TensorType::new(ElementType::I8, [len]).quantized(scale, 0));
    sandbox.write("small.cbm", quantized(0.5, 32));
    sandbox.write("rescaled.cbm", quantized(0.25, 32));
    sandbox.write("shorter.cbm", quantized(0.5, 16));
    sandbox.write("large.cbm", quantized(0.5, 4096));
    sandbox.write("float.cbm", file_of(&chain(&[2.0]).0));

    for lang in ["c", "rust"] {
        sandbox.ok(&format!("embed digits.cbm --lang {lang} -o digits.src"));
        says(&sandbox.ok("validate digits.cbm --firmware digits.src"), &["suits the firmware"]);

        sandbox.ok(&format!("embed small.cbm --lang {lang} -o small.src"));
        sandbox.refuses("validate float.cbm --firmware small.src", &["lacks: DENSE"]);
        sandbox.refuses("validate large.cbm --firmware small.src", &["arena of 4096", "has 32"]);
        sandbox.refuses("validate shorter.cbm --firmware small.src", &["inputs or outputs are not"]);
        sandbox.refuses("validate rescaled.cbm --firmware small.src", &["scales", "--any-scales"]);
        sandbox.refuses("validate rescaled.cbm --firmware small.src --any-scales", &["no self-test"]);

        sandbox.ok(&format!("embed small.cbm --lang {lang} --also float.cbm --arena 4K -o roomy.src"));
        sandbox.refuses("validate float.cbm --firmware roomy.src", &["inputs or outputs are not"]);
        sandbox.refuses("validate large.cbm --firmware roomy.src", &["inputs or outputs are not"]);
    }
    sandbox.refuses("validate digits.cbm --firmware labels.txt", &["labels.txt", "cbm embed"]);
}

#[test]
fn an_update_is_held_to_the_firmwares_keys_and_counter() {
    let sandbox = Sandbox::new();
    for key in ["key", "spare", "stranger"] {
        sandbox.ok(&format!("keygen -o {key}"));
        sandbox.ok(&format!("sign digits.cbm --key {key} --counter 5 -o {key}.cbm"));
    }
    sandbox.ok("sign digits.cbm --key key --counter 4 -o older.cbm");

    for lang in ["c", "rust"] {
        sandbox.ok(&format!("embed key.cbm --lang {lang} --public-key key.pub --public-key spare.pub -o keyed.src"));
        says(&sandbox.ok("validate key.cbm spare.cbm --firmware keyed.src"), &["suits the firmware; signed by key"]);
        sandbox.refuses("validate digits.cbm --firmware keyed.src", &["not signed"]);
        sandbox.refuses("validate older.cbm --firmware keyed.src", &["counter is 4", "at least 5"]);
        sandbox.refuses("validate stranger.cbm --firmware keyed.src --public-key stranger.pub", &["another key"]);
        sandbox.refuses("validate spare.cbm --firmware keyed.src --public-key key.pub", &["another key"]);

        let source = String::from_utf8(sandbox.read("keyed.src")).unwrap();
        sandbox.write("edited.src", source.replacen(", 0x", ", ", 1));
        sandbox.refuses("validate key.cbm --firmware edited.src", &["PUBLIC_KEYS"]);

        sandbox.ok(&format!("embed key.cbm --lang {lang} -o keyless.src"));
        sandbox.ok("validate digits.cbm older.cbm --firmware keyless.src");
        sandbox.refuses("validate older.cbm --firmware keyless.src --public-key key.pub", &["at least 5"]);
    }
}

#[test]
fn a_model_that_leaves_no_flash_for_the_runtime_gets_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write_array("table.npy", [40_000], &[1u8; 40_000]);
    sandbox.ok("convert table.npy -o table.cbm");
    says(&sandbox.exits(0, "validate table.cbm --target stm32f103").stderr, &["table.cbm", "the runtime's code"]);
    assert_eq!(sandbox.exits(0, "validate table.cbm --target stm32f407").stderr, "");
}

#[test]
fn fit_is_given_for_each_block_of_memory() {
    let sandbox = Sandbox::new();
    sandbox.write("wide.cbm", echo(TensorType::new(ElementType::I8, [100 * 1024])));
    let report = sandbox.ok("validate wide.cbm --target stm32f407");
    says(&report, &["flash 1048576", "SRAM 131072", "28672 spare", "CCM (no DMA) 65536", "36864 short"]);
}

#[test]
fn a_model_that_was_not_converted_for_a_microcontroller_gets_a_note() {
    let sandbox = Sandbox::new();
    sandbox.ok("convert digits-int8.onnx -o slow.cbm");
    sandbox.ok("convert digits-int8.onnx -o fast.cbm --target cortex-m4");
    for command in ["embed --lang c", "validate --target stm32f407"] {
        says(&sandbox.exits(0, &format!("{command} slow.cbm")).stderr, &["slow.cbm", "`generic`", "--target"]);
        assert_eq!(sandbox.exits(0, &format!("{command} fast.cbm")).stderr, "");
    }
    sandbox.ok("pack fast.cbm slow.cbm -o both.cbm");
    says(&sandbox.exits(0, "embed --lang c both.cbm").stderr, &["`generic`"]);
    assert_eq!(sandbox.exits(0, "validate slow.cbm").stderr, "");
}
