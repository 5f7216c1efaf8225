//! A header for C99 and C++, which needs nothing but the standard headers.

use std::io::{self, Write};

use super::facts::{Data, Facts, GENERATED, PUBLIC_KEYS, Value};
use super::text::{c_string, hex_list, identifier, list};

/// What `libcbm` puts in front of a kernel's name.
pub(super) const KERNEL_PREFIX: &str = "cbm_kernel_";

pub(super) fn write(out: &mut dyn Write, facts: &Facts<'_>, name: &str) -> io::Result<()> {
    let lower = match identifier(name, "model") {
        // The library's own names start so.
        name if name == "cbm" || name.starts_with("cbm_") => format!("model_{name}"),
        name => name,
    };
    let upper = lower.to_uppercase();
    writeln!(out, "/* {GENERATED} */\n#ifndef {upper}_CBM_H\n#define {upper}_CBM_H\n")?;
    writeln!(out, "#include <stddef.h>\n#include <stdint.h>")?;
    for section in &facts.sections {
        writeln!(out, "\n/* {} */", section.heading)?;
        for (name, value) in &section.constants {
            writeln!(out, "#define {upper}_{name} {}", literal(value))?;
        }
    }
    if !facts.keys.is_empty() {
        writeln!(out, "\n/* Initialises an array of cbm_public_key. */")?;
        writeln!(out, "#define {upper}_PUBLIC_KEY_COUNT {}", facts.keys.len())?;
        let keys = list(&facts.keys, |key| format!("{{{{{}}}}}", hex_list(&key.0)));
        writeln!(out, "#define {upper}_{PUBLIC_KEYS} {{{keys}}}")?;
    }

    writeln!(out, "\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\nstruct cbm_kernel;")?;
    let symbols: Vec<_> = facts.kernels.iter().map(|name| format!("{KERNEL_PREFIX}{}", name.to_lowercase())).collect();
    symbols.iter().try_for_each(|symbol| writeln!(out, "extern const struct cbm_kernel {symbol};"))?;
    writeln!(out, "\n/* Initialises an array of const cbm_kernel *. The linker drops every other kernel. */")?;
    writeln!(out, "#define {upper}_KERNELS {{ \\")?;
    symbols.iter().try_for_each(|symbol| writeln!(out, "    &{symbol}, \\"))?;
    writeln!(out, "    NULL }}\n")?;

    let (symbol, bytes, alignment) = (format!("{lower}_model"), facts.model.bytes(), facts.model.alignment());
    match facts.data {
        Data::Bytes => {
            writeln!(out, "/* Each source file that uses this array gets a copy, so use it in one. */")?;
            writeln!(out, "#if defined(__GNUC__)\n__attribute__((aligned({alignment}), unused))")?;
            writeln!(out, "#elif defined(__cplusplus)\nalignas({alignment})\n#else\n_Alignas({alignment})\n#endif")?;
            writeln!(out, "static const uint8_t {symbol}[{upper}_MODEL_BYTES] = {{")?;
            bytes.chunks(16).try_for_each(|line| writeln!(out, "    {},", hex_list(line)))?;
            writeln!(out, "}};")?;
        }
        Data::Path(path) => {
            writeln!(out, "/* For GCC and Clang on ELF targets. The linker keeps one copy of the section group. */")?;
            writeln!(out, "extern const uint8_t {symbol}[{upper}_MODEL_BYTES];\n__asm__(")?;
            // Link-time optimisation may put the text of several source files in one assembly.
            let lines = [
                format!(".ifndef {symbol}"),
                format!(".pushsection .rodata.{symbol},\"aG\",%progbits,{symbol},comdat"),
                format!(".weak {symbol}"),
                format!(".balign {alignment}"),
                format!("{symbol}:"),
                format!(".incbin {}, 0, {}", c_string(path), bytes.len()),
                ".popsection".into(),
                ".endif".into(),
            ];
            lines.iter().try_for_each(|line| writeln!(out, "    {} \"\\n\"", c_string(line)))?;
            writeln!(out, ");")?;
        }
    }
    writeln!(out, "\n#ifdef __cplusplus\n}}\n#endif\n\n#endif")
}

fn literal(value: &Value<'_>) -> String {
    match value {
        Value::Size(size) => size.to_string(),
        Value::Word(word) => format!("{word:#010x}u"),
        Value::Integer(integer) => format!("({integer})"),
        Value::Real(real) => format!("{real:e}f"),
        Value::Text(text) => c_string(text),
        // C has no empty initialiser; a scalar has one element.
        Value::Sizes(sizes) if sizes.is_empty() => "{1}".into(),
        Value::Sizes(sizes) => format!("{{{}}}", list(sizes, u32::to_string)),
        Value::Texts(texts) => format!("{{{}}}", list(texts, |text| c_string(text))),
    }
}
