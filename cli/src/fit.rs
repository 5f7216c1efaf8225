//! How a model fits each block of a chip's memory, and whether it suits the chip's processor.

use std::path::Path;

use cbm_convert::Target;
use cbm_runtime::Model;

use crate::terminal::{self, row};

/// About the flash that the validator and a small network's kernels take; see `docs/stm32.md`.
const CODE_BYTES: u64 = 32 * 1024;

/// Says so if the model was not converted for a microcontroller. It would run on one, so nothing else would tell.
pub(crate) fn note_if_slow_on_cortex_m(path: &Path, model: &Model<'_>) {
    // `cbm pack` puts each model's name and a slash before its keys.
    let names = model.provenance().iter().filter(|(key, _)| key.rsplit('/').next() == Some("target"));
    let mut targets = names.filter_map(|(_, name)| name.parse::<Target>().ok());
    if let Some(target) = targets.find(|target| !target.family.is_microcontroller()) {
        terminal::note(format_args!(
            "{}: converted for the target `{target}`, so a Cortex-M runs it many times more slowly than it could; \
             for one, convert it again with --target",
            path.display()
        ));
    }
}

/// Says so if the model fits the chip's flash, but is unlikely to with the runtime beside it.
pub(crate) fn note_if_no_room_for_code(path: &Path, target: Target, file_bytes: u64) {
    if let Some(spare @ ..CODE_BYTES) = target.chip.and_then(|chip| chip.flash.checked_sub(file_bytes)) {
        terminal::note(format_args!(
            "{}: it leaves {spare} bytes of an {target}'s flash, and the runtime's code takes about {} KiB; make the \
             model smaller, or choose a larger chip",
            path.display(),
            CODE_BYTES / 1024
        ));
    }
}

/// The blocks of RAM that an arena can lie in, with their sizes in KiB. One block may be part of another.
fn ram_blocks(chip: &str) -> &'static [(&'static str, u64)] {
    match chip {
        "stm32f103" => &[("SRAM", 20)],
        "stm32f405" | "stm32f407" => &[("SRAM", 128), ("CCM (no DMA)", 64)],
        "stm32f412" => &[("SRAM", 256)],
        "stm32f746" => &[("DTCM and SRAM", 320), ("SRAM alone", 256), ("DTCM alone", 64)],
        "stm32f765" => &[("DTCM and SRAM", 512), ("SRAM alone", 384), ("DTCM alone", 128)],
        "stm32h743" => &[("AXI SRAM", 512), ("SRAM1 to 3", 288), ("DTCM (MDMA only)", 128), ("SRAM4", 64)],
        _ => &[],
    }
}

/// A table of the bytes that each block has to spare, or lacks. A target that is no chip has none.
pub(crate) fn table(target: Target, file_bytes: u64, arena_bytes: u64) -> Vec<Vec<String>> {
    let Some(chip) = target.chip else { return Vec::new() };
    let spare = |size: u64, needed: u64| match size.checked_sub(needed) {
        Some(spare) => format!("{spare} spare"),
        None => format!("{} short", needed - size),
    };
    let mut rows = vec![
        row!["block", "bytes", "with the model", "with the arena", "with both"],
        row!["flash", chip.flash, spare(chip.flash, file_bytes)],
    ];
    for &(name, kib) in ram_blocks(target.name) {
        let size = kib * 1024;
        rows.push(row![
            name,
            size,
            spare(size, file_bytes),
            spare(size, arena_bytes),
            spare(size, file_bytes + arena_bytes)
        ]);
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chip_has_blocks_and_the_largest_is_the_converters_limit() {
        for target in Target::ALL {
            let largest = ram_blocks(target.name).iter().map(|(_, kib)| kib * 1024).max();
            assert_eq!(largest, target.chip.map(|chip| chip.ram), "{target}");
        }
    }
}
