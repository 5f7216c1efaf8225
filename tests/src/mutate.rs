//! Small changes that often leave a plan or a file nearly valid, which is where a validator's gaps would be.

use arbitrary::Unstructured;
use cbm_format::RecordKind;
use cbm_format::plan::Region;
use cbm_format::wire::{Header, RecordHead, U16, U32};
use cbm_reader::Container;
use cbm_writer::Plan;

use crate::RawFile;
use crate::generate::Dice;
use crate::recipe::GraphRecipe;

/// Changes one or two things in a plan.
pub fn plan(bytes: &mut Unstructured<'_>, graph: &GraphRecipe, plan: &mut Plan) {
    let dice = &mut Dice(bytes);
    let count = plan.entries.len();
    let position = dice.index(count);
    for _ in 0..dice.between(1, 2) {
        let ty = &graph.activations[position].ty;
        let input = graph.activations[position].node.as_ref().and_then(|node| node.activations().last());
        let other = input.filter(|_| dice.one_in(2)).unwrap_or_else(|| dice.index(count));
        let (region, step) =
            (plan.entries[other].region(), dice.pick(&[1, -1, 2, -2, 4, -4, 16]) * ty.element.size() as i32);
        let entry = &mut plan.entries[position];
        let mut pitch = entry.pitch.get();
        match dice.up_to(10) {
            0 => entry.offset = entry.offset.get().saturating_add_signed(step).into(),
            1 => (entry.offset, pitch) = (region.offset.into(), region.pitch),
            2 => entry.offset = region.offset.saturating_add_signed(step).into(),
            3 => (entry.offset, pitch) = (region.offset.saturating_add_signed(step).into(), region.pitch),
            4 => entry.offset = region.end().saturating_add_signed(step).into(),
            5 => pitch = pitch.saturating_add_signed(step),
            6 => entry.is_view ^= 1,
            7 => (entry.scratch_offset, entry.scratch_len) = ((region.offset & !15).into(), dice.between(1, 40).into()),
            8 => plan.arena_len = plan.arena_len.saturating_add_signed(step),
            9 => entry.live_until = dice.between(position as u32, count as u32).into(),
            _ => plan.entries[other].live_until = (position as u32).saturating_sub(dice.up_to(1)).into(),
        }
        let entry = &mut plan.entries[position];
        entry.pitch = pitch.into();
        if let Some(region) = Region::pitched(ty, entry.offset.get(), pitch) {
            entry.len = region.len.into();
        }
    }
}

/// Changes a few fields of a valid file, then repairs its checksums so that the change reaches the rules.
pub fn file(bytes: &mut Unstructured<'_>, file: &mut RawFile) {
    let dice = &mut Dice(bytes);
    let container = Container::new(&file.0).expect("the file is valid");
    // Choosing the part first keeps the small records from being drowned by the large.
    let mut parts = vec![0..size_of::<Header>(), 0..file.0.len()];
    for record in container.records().flatten().filter(|record| !record.payload().is_empty()) {
        let start = record.offset() as usize + size_of::<RecordHead>();
        let weight = if record.kind() == RecordKind::NODES { 4 } else { 1 };
        parts.extend(std::iter::repeat_n(start..start + record.payload().len(), weight));
    }
    for _ in 0..dice.pick(&[1, 1, 2, 3]) {
        let part = &parts[dice.index(parts.len())];
        let at = part.start + dice.index(part.len());
        let word_at = at.min(file.0.len() - 4);
        match dice.up_to(5) {
            0 => file.0[at] ^= 1 << dice.up_to(7),
            1 => file.0[at] = file.0[at].wrapping_add_signed(dice.pick(&[1, -1])),
            2 => file.0[at] = dice.byte(),
            3 => file.set(word_at, U16::new(dice.pick(&[0, 0x7FFF, 0x8000, 0xFFFF]))),
            4 => file.set(word_at, U32::new(dice.pick(&[0, 1, 0x7FFF_FFFF, 0x8000_0000, u32::MAX]))),
            _ => file.0[at] = file.0[part.start + dice.index(part.len())],
        }
    }
    file.reseal();
}
