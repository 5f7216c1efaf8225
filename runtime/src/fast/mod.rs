//! The kernels that are tuned for microcontrollers. They give the reference kernels' bytes.
//!
//! Each operator has a driver, which deals with borders, tiles and scratch, and is generic over the [`inner`] loops of
//! an instruction set. A node whose packing, scratch or parameters no driver takes still runs, more slowly.

pub(crate) mod axis;
mod depthwise;
mod elementwise;
mod fallback;
mod filter;
mod float;
mod gather;
mod inner;
mod memory;
mod needs;
mod pad;
mod pool;
mod quantize;
mod scale;
mod tiles;
mod transpose;
mod vector;

use inner::Native;
pub use needs::{Needs, needs};

use crate::call::Call;

type Run = fn(&mut Call<'_>) -> Option<()>;

pub(crate) const CONV: Run = |call| {
    filter::run::<Native>(
        call,
        &const { [tiles::driver::<Native>(), depthwise::driver::<Native>(), vector::driver::<Native>()] },
    )
};
pub(crate) const DENSE: Run =
    |call| filter::run::<Native>(call, &const { [vector::driver::<Native>(), tiles::driver::<Native>()] });
pub(crate) const FLOAT_FILTER: Run = float::filter;
pub(crate) const ADD: Run = elementwise::add::<Native>;
pub(crate) const MUL: Run = elementwise::multiply::<Native>;
pub(crate) const LOOKUP: Run = elementwise::lookup;
pub(crate) const MAX_POOL: Run = pool::max::<Native>;
pub(crate) const AVERAGE_POOL: Run = pool::average::<Native>;
pub(crate) const SUM: Run = pool::sum::<Native>;
pub(crate) const PAD: Run = pad::pad;
pub(crate) const TRANSPOSE: Run = transpose::transpose;
pub(crate) const QUANTIZE: Run = quantize::quantize;
