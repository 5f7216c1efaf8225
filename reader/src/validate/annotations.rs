//! Checks the optional records that describe activations: labels, input contracts and the self-test.

use cbm_format::ErrorKind::{BadContract, BadIndex, BadSelfTest, KeyOrder};
use cbm_format::plan::Placed;
use cbm_format::wire::{CheckHead, Color, F32, Layout, U32};
use cbm_format::{ElementType, TensorType};

use crate::error::{Checked, Fault, ensure};
use crate::table::{Fields, Table};
use crate::{Contract, Model, TensorId, Texts};

pub(super) fn check(model: &Model<'_>) -> Checked {
    check_rows(model, model.labels, check_labels)?;
    check_rows(model, model.contracts, check_contract)?;
    check_rows(model, model.self_test.map(|test| test.checks).unwrap_or_default(), check_expectation)
}

/// Each row must start with the number of an activation, higher than the last row's, and pass `check_row`.
fn check_rows(model: &Model<'_>, table: Table<'_>, check_row: fn(&[u8], &TensorType) -> Checked) -> Checked {
    let (mut previous, mut activation) = (None, Placed::default());
    for row in table.rows() {
        let key = Fields(row).one::<U32>()?.get();
        model.load_placed(TensorId(key), &mut activation).ok_or(Fault::new(BadIndex, row))?;
        ensure(previous.replace(key) < Some(key), KeyOrder, row)?;
        check_row(row, &activation.ty)?;
    }
    Ok(())
}

fn check_labels(row: &[u8], _: &TensorType) -> Checked {
    Texts::parse(row.get(size_of::<U32>()..).unwrap_or(row)).map(drop)
}

fn check_contract(row: &[u8], ty: &TensorType) -> Checked {
    let Contract { layout, color, normalization, .. } = Contract::parse(row)?;
    // Codes from a newer minor version pass: the record is optional, and whoever applies it will refuse them.
    let count = normalization.len() as u32;
    let shape_fits = match (layout, &*ty.shape) {
        (Layout::CHANNELS_LAST, &[1, _, _, channels]) | (Layout::CHANNELS_FIRST, &[1, channels, _, _]) => {
            channels == count
        }
        _ => !layout.is_known(),
    };
    let color_fits = !color.is_known() || count == if color == Color::GRAY { 1 } else { 3 };
    let is_finite = |value: F32| value.get().to_bits() << 1 < f32::INFINITY.to_bits() << 1;
    let numbers_fit = normalization.iter().all(|channel| is_finite(channel.mean) && is_finite(channel.scale));
    ensure(shape_fits && color_fits && numbers_fit, BadContract, row)
}

fn check_expectation(row: &[u8], ty: &TensorType) -> Checked {
    let mut fields = Fields(row);
    let head: &CheckHead = fields.one()?;
    let tolerance_bits = head.tolerance.get().to_bits();
    let is_valid = match fields.rest::<F32>()?.len() {
        0 => tolerance_bits == 0,
        samples => {
            let can_sample = matches!(ty.element, ElementType::F32 | ElementType::I8 | ElementType::U8);
            let is_finite_and_not_negative = tolerance_bits < f32::INFINITY.to_bits();
            can_sample
                && samples <= ty.shape.elements_u32() as usize
                && head.checksum == 0
                && is_finite_and_not_negative
        }
    };
    ensure(is_valid, BadSelfTest, row)
}
