//! Numbers, sizes and long names, as people read them.

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// An exact size, as a flag or a program would take it, then a rough one.
pub(crate) fn size(bytes: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0);
    let rough = unit.map(|(shift, unit)| format!(" ({:.1} {unit})", bytes as f64 / (1u64 << shift) as f64));
    format!("{bytes} bytes{}", rough.unwrap_or_default())
}

/// A real number to five significant digits, or an integer in full.
pub(crate) fn number(value: f64) -> String {
    let rounded = format!("{value:.4e}");
    match value.abs() {
        magnitude if value.fract() == 0.0 && magnitude < 1e15 => format!("{value}"),
        1e-4..1e9 => rounded.parse::<f64>().unwrap_or(value).to_string(),
        _ => rounded,
    }
}

/// `1 layer`, `2 layers`.
pub(crate) fn count(how_many: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(how_many as u64), if how_many == 1 { "" } else { "s" })
}

/// The start of a long text.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
