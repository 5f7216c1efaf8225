//! What a shipped firmware can run, read back from the source that `cbm embed` wrote for it.
//!
//! It reads the constants that the compiler read, so an edit by hand to the arena or the kernels is seen too.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use cbm_runtime::{Model, kernels};
use cbm_stm32::Interface;

use super::facts::{ARENA_BYTES, INTERFACE_ENCODING, INTERFACE_SHAPES};
use super::{c, rust};

pub(crate) struct Firmware {
    kernels: Vec<String>,
    arena_bytes: u64,
    interface: Interface,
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
        Ok(Self { kernels: source.lines().filter_map(kernel_in).collect(), arena_bytes, interface })
    }

    /// Makes the checks of `cbm_stm32::Requirements` that depend on the firmware, with the figures in each error.
    pub(crate) fn check(&self, model: &Model<'_>) -> Result<()> {
        let missing: Vec<_> =
            kernels::needed_by(model).filter(|name| !self.kernels.iter().any(|has| has == name)).collect();
        ensure!(
            missing.is_empty(),
            "it needs kernels that the firmware lacks: {}; change the model, or ship a new firmware",
            missing.join(", ")
        );
        let (needed, given) =
            (model.graphs().map(|graph| graph.arena_len() as u64).max().unwrap_or(0), self.arena_bytes);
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
        let is_tested = |tensor: cbm_runtime::reader::Tensor<'_>| {
            model.self_test().is_some_and(|test| test.expected(tensor.id()).is_some())
        };
        ensure!(
            model.graphs().all(|graph| graph.activations().any(is_tested)),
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

fn kernel_in(line: &str) -> Option<String> {
    let line = line.trim_start();
    let in_c = line.strip_prefix('&').and_then(|rest| rest.strip_prefix(c::KERNEL_PREFIX));
    Some(in_c.or(line.strip_prefix(rust::KERNEL_PREFIX))?.split_once(',')?.0.to_uppercase())
}
