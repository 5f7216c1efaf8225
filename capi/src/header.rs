//! Generates `include/cbm.h`, and holds the committed file to it. `CBM_BLESS=1` writes it again.

use std::fmt::Debug;
use std::path::Path;

use cbindgen::{Braces, Builder, Config, DocumentationStyle, Language, Style};
use cbm_reader::ErrorKind;
use cbm_reader::format::op::OpCode;
use cbm_reader::format::wire::{Color, Layout, Resize};
use cbm_reader::format::{ElementType, PackingKind};

const INTRODUCTION: &str = "\
/* CBM: validates and runs .cbm neural networks in place, with no heap. Generated from capi/src; do not edit.
 *
 * - A function that returns cbm_status returns CBM_OK, or a code that cbm_status_message explains.
 * - You allocate the handles (cbm_model, cbm_session and so on), anywhere. Do not move or copy one that is open.
 * - What a handle was given (a file, an arena, a region, keys) must stay in place while the handle is in use, and a
 *   file must not change.
 * - A pointer must be null or point to as much memory as its type or length says. Null and misaligned pointers, short
 *   buffers and handles that are not open give errors.
 * - Threads may share a const handle. Any other is for one thread at a time.
 * - The reader-only library has the cbm_status, cbm_graph, cbm_node and cbm_tensor functions, and those of cbm_model
 *   but for check_whole and verify_signature.
 */";

const DECLARATIONS: &str = r#"
/* Goes in front of an arena or a staging region. It is a Cortex-M7's cache line, and more than an arena needs. */
#if defined(__GNUC__)
#define CBM_ALIGNED __attribute__((aligned(32)))
#elif defined(__cplusplus)
#define CBM_ALIGNED alignas(32)
#else
#define CBM_ALIGNED _Alignas(32)
#endif

struct cbm_kernel;
#ifdef __cplusplus
extern "C" {
#endif
/* Every kernel, for a program that runs any model. */
extern const struct cbm_kernel *const cbm_all_kernels[];
#ifdef __cplusplus
}
#endif

#define CBM_OK 0
"#;

/// `NotCbm` as `NOT_CBM`.
fn screaming(name: impl Debug) -> String {
    let letters = format!("{name:?}").chars().collect::<Vec<_>>();
    let words = letters.chunk_by(|_, next| !next.is_uppercase()).map(String::from_iter);
    words.collect::<Vec<_>>().join("_").to_uppercase()
}

fn defines(prefix: &str, codes: impl Iterator<Item = (u16, String)>) -> String {
    codes.map(|(code, name)| format!("#define CBM_{prefix}_{name} {code}\n")).collect::<String>() + "\n"
}

fn generate() -> Vec<u8> {
    macro_rules! codes {
        ($($prefix:literal $ty:ty),*) => {
            [$(defines($prefix, <$ty>::KNOWN.iter().map(|code| (code.code(), screaming(code))))),*].concat()
        };
    }
    let of_files = ErrorKind::ALL.iter().map(|kind| (kind.code(), screaming(kind)));
    let errors = defines("ERROR", of_files.chain(crate::status::NAMES.iter().map(|&(code, name)| (code, name.into()))));
    let codes =
        codes!("TYPE" ElementType, "PACKING" PackingKind, "OP" OpCode, "LAYOUT" Layout, "COLOR" Color, "RESIZE" Resize);

    let mut config = Config::default();
    (config.language, config.style, config.braces) = (Language::C, Style::Both, Braces::SameLine);
    (config.cpp_compat, config.usize_is_size_t, config.no_includes) = (true, true, true);
    (config.line_length, config.tab_width, config.documentation_style) = (120, 4, DocumentationStyle::C99);
    config.header = Some(INTRODUCTION.into());
    config.include_guard = Some("CBM_H".into());
    config.sys_includes = ["stdbool.h", "stddef.h", "stdint.h"].map(Into::into).into();
    config.after_includes = Some([DECLARATIONS, &errors, codes.trim_end()].concat());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lib.rs");
    let mut header = Vec::new();
    Builder::new().with_config(config).with_src(root).generate().unwrap().write(&mut header);
    header
}

#[test]
fn the_committed_header_is_current() {
    let (path, header) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("include/cbm.h"), generate());
    if std::env::var_os("CBM_BLESS").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    let (committed, header) = (std::fs::read_to_string(path).unwrap(), String::from_utf8(header).unwrap());
    assert!(committed.lines().eq(header.lines()), "run `CBM_BLESS=1 cargo test -p cbm-capi`, and review include/cbm.h");
}
