//! Turns a source's names into short, unique ones.

use std::collections::HashMap;

/// The part of a name that tells a person which layer is meant. TFLite joins the names of all fused nodes.
pub(super) fn shortened(name: &str) -> &str {
    const LONGEST: usize = 64;
    let first = name.split(';').next().unwrap_or(name);
    let start = (first.len().saturating_sub(LONGEST)..).find(|&start| first.is_char_boundary(start));
    &first[start.unwrap_or(0)..]
}

/// Each name that has been given out, with the last suffix that was tried for it.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// `wanted`, with a number after it if it is taken.
    pub(super) fn unique(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !name.is_empty() && self.0.contains_key(&name) {
            let suffix = self.0.entry(wanted.to_owned()).or_default();
            *suffix += 1;
            name = format!("{wanted}~{suffix}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}
