//! A Rust module, for `mod` or `include!`, which needs only `cbm-runtime`.

use std::io::{self, Write};

use super::facts::{Data, Facts, GENERATED, PUBLIC_KEYS, Value};
use super::text::{hex, hex_list, list, rust_string};

/// The path of a kernel, up to its name.
pub(super) const KERNEL_PREFIX: &str = "cbm_runtime::kernels::";

/// A firmware uses only some of the items, and `include!` allows no attribute on the whole file.
const ATTRIBUTES: &str = "#[allow(dead_code)]\n#[rustfmt::skip]";

pub(super) fn write(out: &mut dyn Write, facts: &Facts<'_>) -> io::Result<()> {
    writeln!(out, "// {GENERATED}")?;
    for section in &facts.sections {
        writeln!(out, "\n// {}", section.heading)?;
        for (name, value) in &section.constants {
            let (ty, literal) = typed_literal(value);
            writeln!(out, "#[allow(dead_code)]\npub const {name}: {ty} = {literal};")?;
        }
    }
    if !facts.keys.is_empty() {
        let keys = list(&facts.keys, |key| format!("cbm_stm32::PublicKey([{}])", hex_list(&key.0)));
        writeln!(out, "\n/// The keys to check updates with.\n{ATTRIBUTES}")?;
        writeln!(out, "pub const {PUBLIC_KEYS}: &[cbm_stm32::PublicKey] = &[{keys}];")?;
    }

    writeln!(out, "\n/// For `Session::with_kernels`. The linker drops every other kernel.\n{ATTRIBUTES}")?;
    writeln!(out, "pub const KERNELS: &[cbm_runtime::Kernel] = &[")?;
    facts.kernels.iter().try_for_each(|name| writeln!(out, "    {KERNEL_PREFIX}{name},"))?;
    writeln!(out, "];\n\n/// For `Model::open`.\n{ATTRIBUTES}")?;
    match facts.data {
        Data::Path(path) => {
            writeln!(out, "pub static MODEL: &[u8] = cbm_runtime::include_model!({});", rust_string(path))
        }
        Data::Bytes => {
            writeln!(out, "pub static MODEL: &[u8] = {{\n    #[repr(C, align({}))]", facts.model.alignment())?;
            writeln!(out, "    struct Aligned([u8; MODEL_BYTES]);\n    static ALIGNED: Aligned = Aligned(*b\"\\")?;
            for line in facts.model.bytes().chunks(24) {
                writeln!(out, "        {}\\", hex(line, "\\x", ""))?;
            }
            writeln!(out, "    \");\n    &ALIGNED.0\n}};")
        }
    }
}

fn typed_literal(value: &Value<'_>) -> (String, String) {
    match value {
        Value::Size(size) => ("usize".into(), size.to_string()),
        Value::Word(word) => ("u32".into(), format!("{word:#010x}")),
        Value::Integer(integer) => ("i32".into(), integer.to_string()),
        Value::Real(real) => ("f32".into(), format!("{real:e}")),
        Value::Text(text) => ("&str".into(), rust_string(text)),
        Value::Sizes(sizes) => (format!("[usize; {}]", sizes.len()), format!("[{}]", list(sizes, u32::to_string))),
        Value::Texts(texts) => ("&[&str]".into(), format!("&[{}]", list(texts, |text| rust_string(text)))),
    }
}
