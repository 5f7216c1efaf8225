//! Models and weights in RAM.

use core::ffi::c_void;

use cbm_runtime::Model;
use cbm_stm32::{Error, ExternalFlash, HotWeights, Source};

use crate::arguments::{array, array_mut, check_apart, input, output};
use crate::handle::{Handle, Vacant, get, get_mut};
use crate::hardware::{cbm_flash, cbm_hooks};
use crate::model::{cbm_model, copy_of};
use crate::session::cbm_session;
use crate::status::{Outcome, Status, cbm_status, status};

/// Where a model is staged from: set `bytes` and `length`, or `flash` and `offset`.
#[repr(C)]
pub struct cbm_source {
    /// Memory that starts with the model.
    pub bytes: *const c_void,
    /// Its size.
    pub length: usize,
    /// A driver, which may use DMA. The region must then be aligned to 32, and hold the file rounded up to that.
    pub flash: *const cbm_flash,
    /// Where the model starts in that flash.
    pub offset: u32,
}

enum AnySource {
    Mapped(&'static [u8]),
    External(cbm_flash, u32),
}

impl Source for AnySource {
    fn copy_start(&mut self, len: usize, region: &mut [u8], hooks: &mut impl cbm_stm32::Hooks) -> Result<(), Error> {
        match self {
            Self::Mapped(bytes) => bytes.copy_start(len, region, hooks),
            Self::External(flash, offset) => ExternalFlash { flash, offset: *offset }.copy_start(len, region, hooks),
        }
    }
}

unsafe fn source_and_region(
    model: *mut cbm_model,
    source: *const cbm_source,
    region: (*mut c_void, usize),
) -> Outcome<(AnySource, &'static mut [u8])> {
    // SAFETY: the crate's contract.
    unsafe {
        let &cbm_source { bytes, length, flash, offset } = input(source)?;
        check_apart(region, (model, 1))?;
        let source = if flash.is_null() {
            check_apart(region, (bytes.cast::<u8>(), length))?;
            AnySource::Mapped(array(bytes.cast(), length)?)
        } else {
            AnySource::External(*input(flash)?, offset)
        };
        Ok((source, array_mut(region.0.cast(), region.1)?))
    }
}

/// Copies a model into `region`, checks every byte of the copy, and opens `model` on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_stage(
    model: *mut cbm_model,
    source: *const cbm_source,
    region: *mut c_void,
    region_bytes: usize,
    hooks: *const cbm_hooks,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let vacant = Vacant::new(model)?;
        let (source, region) = source_and_region(model, source, (region, region_bytes))?;
        vacant.fill(cbm_stm32::stage(source, region, &mut cbm_hooks::or_none(hooks)?)?);
        Ok(())
    })
}

/// Like cbm_stage, but reads only the source's header if `region` already holds that model, whole.
///
/// It relies on nothing else in RAM, so it serves after STANDBY or a reset. Open sessions again afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_restage(
    model: *mut cbm_model,
    source: *const cbm_source,
    region: *mut c_void,
    region_bytes: usize,
    hooks: *const cbm_hooks,
    was_whole: *mut bool,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        let (vacant, was_whole) = (Vacant::new(model)?, output(was_whole)?);
        let (source, region) = source_and_region(model, source, (region, region_bytes))?;
        let restaged = cbm_stm32::restage(source, region, &mut cbm_hooks::or_none(hooks)?)?;
        was_whole.write(restaged.was_whole);
        vacant.fill(restaged.model);
        Ok(())
    })
}

/// Checks that a model still matches all its checksums, as after STOP mode, or gives CBM_ERROR_BAD_COPY.
///
/// Sessions on it may stay open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_check_whole(model: *const cbm_model, hooks: *const cbm_hooks) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, mut hooks) = unsafe { (get(model)?, cbm_hooks::or_none(hooks)?) };
        if cbm_stm32::is_whole(model, &mut hooks) { Ok(()) } else { Err(Status::BAD_COPY) }
    })
}

/// Copies in RAM of the filters that a graph reads most often for their size.
#[repr(C)]
pub struct cbm_hot_weights {
    alignment: u64,
    opaque: [usize; 286],
}

impl Handle for cbm_hot_weights {
    type Value = HotWeights<'static>;
    type Backing = Model<'static>;
    const KIND: usize = 0x686F_7477;
}

/// Fills `region`, which must be aligned to 16, with a graph's busiest filters, and checks the copies.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_hot_weights_stage(
    hot: *mut cbm_hot_weights,
    model: *const cbm_model,
    graph: u32,
    region: *mut c_void,
    region_bytes: usize,
    hooks: *const cbm_hooks,
) -> cbm_status {
    // SAFETY: the crate's contract; the backing goes only into the handle's value.
    status(|| unsafe {
        let vacant = Vacant::new(hot)?;
        let model = vacant.keep(copy_of(model)?);
        check_apart((region, region_bytes), (model.bytes().as_ptr(), model.bytes().len()))?;
        check_apart((region, region_bytes), (hot, 1))?;
        let (graph, region) = (model.graph(graph).ok_or(Status::NOT_FOUND)?, array_mut(region.cast(), region_bytes)?);
        vacant.fill(HotWeights::stage(graph, region, &mut cbm_hooks::or_none(hooks)?)?);
        Ok(())
    })
}

/// Checks the copies, as after sleep, and makes them again if they have changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_hot_weights_restage(
    hot: *mut cbm_hot_weights,
    hooks: *const cbm_hooks,
    was_whole: *mut bool,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        output(was_whole)?.write(get_mut(hot)?.restage(&mut cbm_hooks::or_none(hooks)?)?);
        Ok(())
    })
}

/// Like cbm_session_run, with the copies in place of their originals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_hot_weights_run(hot: *const cbm_hot_weights, session: *mut cbm_session) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe { Ok(get(hot)?.run(get_mut(session)?)?) })
}
