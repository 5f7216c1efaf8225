//! What a shipped firmware can run, read back from the source that `cbm embed` wrote for it.
//!
//! It reads the constants that the compiler read, so an edit by hand to the arena, the kernels or the keys is seen too.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cbm_runtime::{Model, kernels};
use cbm_signature::PublicKey;
use cbm_stm32::Interface;

use super::facts::{ARENA_BYTES, INTERFACE_ENCODING, INTERFACE_SHAPES, PUBLIC_KEYS, ROLLBACK_COUNTER};
use super::{c, rust};
use crate::graphs;

pub(crate) struct Firmware {
    kernels: Vec<String>,
    arena_bytes: u64,
    interface: Interface,
    /// Empty if it takes unsigned updates, or has its keys from elsewhere.
    pub(crate) keys: Vec<PublicKey>,
    pub(crate) least_counter: u32,
}

impl Firmware {
    /// With `reads_scales`, the firmware takes scales, zero points and preprocessing from the model at run time.
    pub(crate) fn read(path: &Path, reads_scales: bool) -> Result<Self> {
        let name = path.display();
        let bytes = fs::read(path).with_context(|| format!("{name}: cannot be read"))?;
        let source = String::from_utf8_lossy(&bytes);
        let number = |constant: &str| {
            source.lines().find_map(|line| number_in(line, constant)).with_context(|| {
                format!("{name}: it has no plain number for {constant}; give the file that `cbm embed` wrote")
            })
        };
        let (arena_bytes, shapes, encoding) =
            (number(ARENA_BYTES)?, number(INTERFACE_SHAPES)?, number(INTERFACE_ENCODING)?);
        let interface = Interface { shapes: shapes as u32, encoding: (!reads_scales).then_some(encoding as u32) };
        let keys = source.lines().find_map(key_list_in).map_or(Some(Vec::new()), keys_in).with_context(|| {
            format!(
                "{name}: {PUBLIC_KEYS} is not one line of 32 bytes for each key; give the file that `cbm embed` wrote"
            )
        })?;
        let kernels = source.lines().filter_map(kernel_in).collect();
        Ok(Self { kernels, arena_bytes, interface, keys, least_counter: number(ROLLBACK_COUNTER)? as u32 })
    }

    /// Makes the checks of `cbm_stm32::Requirements` that follow the signature's, with the figures in each error.
    pub(crate) fn check(&self, model: &Model<'_>) -> Result<()> {
        let missing: Vec<_> =
            kernels::needed_by(model).filter(|name| !self.kernels.iter().any(|has| has == name)).collect();
        ensure!(
            missing.is_empty(),
            "it needs kernels that the firmware lacks: {}; change the model, or ship a new firmware",
            missing.join(", ")
        );
        let (needed, given) = (graphs::arena_bytes(model), self.arena_bytes);
        ensure!(
            needed <= given,
            "it needs an arena of {needed} bytes, but the firmware's has {given}; convert it with --ram {given}, or \
             ship a new firmware"
        );
        match self.interface.check(model) {
            Ok(()) => {}
            Err(error @ cbm_stm32::Error::WrongEncoding) => {
                bail!("{error}; if the firmware reads them from the model, pass --any-scales")
            }
            Err(error) => bail!("{error}; compare both models with `cbm inspect`"),
        }
        ensure!(
            model.graphs().all(graphs::has_self_test),
            "a graph has no self-test, and a device takes no update without one; convert the model again"
        );
        Ok(())
    }
}

/// The value in `#define NAME_CONSTANT 1u` or `pub const CONSTANT: usize = 1;`.
fn number_in(line: &str, constant: &str) -> Option<u64> {
    let (name, value) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", name, value] => (name, value.trim_end_matches('u')),
        ["pub", "const", name, _, "=", value] => (name.strip_suffix(':')?, value.strip_suffix(';')?),
        _ => return None,
    };
    let value = name.ends_with(constant).then(|| value.replace('_', ""))?;
    value.strip_prefix("0x").map_or_else(|| value.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok())
}

/// What follows the name in `#define NAME_PUBLIC_KEYS ...` or `pub const PUBLIC_KEYS: ...`.
fn key_list_in(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let (name, rest) = line.strip_prefix("#define ").or(line.strip_prefix("pub const "))?.split_once([' ', ':'])?;
    name.ends_with(PUBLIC_KEYS).then_some(rest)
}

fn keys_in(list: &str) -> Option<Vec<PublicKey>> {
    let digits = list.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.strip_prefix("0x"));
    let bytes = digits.map(|digits| u8::from_str_radix(digits, 16).ok()).collect::<Option<Vec<_>>>()?;
    match bytes.as_chunks() {
        (keys @ [_, ..], []) => Some(keys.iter().copied().map(PublicKey).collect()),
        _ => None,
    }
}

fn kernel_in(line: &str) -> Option<String> {
    let line = line.trim_start();
    let in_c = line.strip_prefix('&').and_then(|rest| rest.strip_prefix(c::KERNEL_PREFIX));
    Some(in_c.or(line.strip_prefix(rust::KERNEL_PREFIX))?.split_once(',')?.0.to_uppercase())
}
