//! How to turn an image into an input.

use cbm_format::wire::{Color, ContractHead, Layout, Normalization, Resize};

use crate::error::Checked;
use crate::table::Fields;

/// The layout and preprocessing that an image input expects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contract<'a> {
    /// Which axis holds the colour channels.
    pub layout: Layout,
    /// Their order.
    pub color: Color,
    /// How an image of another size is fitted.
    pub resize: Resize,
    /// The pixel value of letterbox borders.
    pub fill: u8,
    /// From pixel values to real inputs, for each channel in the input's order.
    pub normalization: &'a [Normalization],
}

impl<'a> Contract<'a> {
    pub(crate) fn parse(row: &'a [u8]) -> Checked<Self> {
        let mut fields = Fields(row);
        let &ContractHead { layout, color, resize, fill, .. } = fields.one()?;
        Ok(Self { layout, color, resize, fill, normalization: fields.rest()? })
    }
}
