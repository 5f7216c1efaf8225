//! Names and strings that are safe in source code, whatever a model calls things.

/// The ASCII letters and digits of `name` in lower case, with one underscore for each run of anything else.
///
/// If that does not start with a letter, `fallback` goes in front. A suffix always follows, so it is never a keyword.
pub(super) fn identifier(name: &str, fallback: &str) -> String {
    let mut words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, fallback);
    }
    words.join("_").to_ascii_lowercase()
}

/// A literal for C or for the GNU assembler, in printable ASCII.
///
/// An octal escape ends after three digits, where a hexadecimal one would run on. `?` could start a trigraph.
pub(super) fn c_string(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !br#""\?"#.contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// A literal for Rust, in printable ASCII.
pub(super) fn rust_string(text: &str) -> String {
    format!("\"{}\"", text.escape_default())
}

/// The items, with commas between them.
pub(super) fn list<T>(items: &[T], spell: impl Fn(&T) -> String) -> String {
    items.iter().map(spell).collect::<Vec<_>>().join(", ")
}

pub(super) fn hex_list(bytes: &[u8]) -> String {
    let mut list = hex(bytes, "0x", ", ");
    list.truncate(list.len().saturating_sub(", ".len()));
    list
}

/// Two digits for each byte, between `before` and `after`. `format!` is too slow for the millions in a model.
#[inline]
pub(super) fn hex(bytes: &[u8], before: &str, after: &str) -> String {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    let mut text = String::with_capacity(bytes.len() * (before.len() + 2 + after.len()));
    for byte in bytes {
        text.push_str(before);
        text.push(digit(byte >> 4));
        text.push(digit(byte & 15));
        text.push_str(after);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_an_identifier() {
        let cases = [("Wake Word.v2", "wake_word_v2"), ("3d", "x_3d"), ("", "x"), ("模型", "x"), ("__a__b", "a_b")];
        for (name, expected) in cases {
            assert_eq!(identifier(name, "x"), expected);
        }
    }

    #[test]
    fn strings_cannot_end_early_or_run_on() {
        assert_eq!(c_string("a\"\\\n1??/é"), r#""a\042\134\0121\077\077/\303\251""#);
        assert_eq!(rust_string("a\"\\\n\u{202e}"), r#""a\"\\\n\u{202e}""#);
    }
}
