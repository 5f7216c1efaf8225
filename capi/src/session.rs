//! Running a graph.

use core::ffi::{CStr, c_char, c_void};

use cbm_reader::Graph;
use cbm_runtime::{Model, Session};

use crate::arguments::{array, array_mut, check_apart, output};
use crate::handle::{Handle, Vacant, get, get_mut};
use crate::kernels::{KernelList, cbm_kernel};
use crate::model::{cbm_model, copy_of};
use crate::status::{Outcome, Status, cbm_status, status};

/// A graph that is ready to run in an arena. It needs the file's bytes, but not the cbm_model, and no closing.
#[repr(C)]
pub struct cbm_session {
    alignment: u64,
    opaque: [usize; 190],
}

impl Handle for cbm_session {
    type Value = Session<'static>;
    type Backing = (Model<'static>, KernelList);
    const KIND: usize = 0x7365_7373;
}

/// Checks the arena, the kernels and all the weights, and makes a session.
///
/// `graph` is a name, or null for the file's only graph. `arena` must be aligned to 16. `kernels` ends with null: it
/// is the list from `cbm embed`, or cbm_all_kernels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_open(
    session: *mut cbm_session,
    model: *const cbm_model,
    graph: *const c_char,
    arena: *mut c_void,
    arena_bytes: usize,
    kernels: *const *const cbm_kernel,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe { open(session, model, graph, (arena, arena_bytes), kernels, true) })
}

/// Like cbm_session_open, for weights that have been checked already: to switch graphs, or after staging or a boot.
///
/// Damaged weights then give wrong answers, though never a stray access.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_open_skipping_weight_checksums(
    session: *mut cbm_session,
    model: *const cbm_model,
    graph: *const c_char,
    arena: *mut c_void,
    arena_bytes: usize,
    kernels: *const *const cbm_kernel,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe { open(session, model, graph, (arena, arena_bytes), kernels, false) })
}

unsafe fn open(
    session: *mut cbm_session,
    model: *const cbm_model,
    graph: *const c_char,
    arena: (*mut c_void, usize),
    kernels: *const *const cbm_kernel,
    checks_weights: bool,
) -> Outcome {
    // SAFETY: the crate's contract; the backing goes only into the session.
    unsafe {
        let vacant = Vacant::new(session)?;
        let (model, kernels) = vacant.keep((copy_of(model)?, KernelList::copy(kernels)?));
        // A file has few graphs, and a scan of their names is less code than a search.
        let name = (!graph.is_null()).then(|| CStr::from_ptr(graph).to_bytes());
        let is_wanted =
            |graph: &Graph<'_>| name.map_or(model.graph_count() == 1, |name| graph.name().as_bytes() == name);
        let absent = if name.is_some() { Status::NOT_FOUND } else { Status::NO_ONLY_GRAPH };
        let graph = model.graphs().find(is_wanted).ok_or(absent)?;
        check_apart(arena, (model.bytes().as_ptr(), model.bytes().len()))?;
        check_apart(arena, (session, 1))?;
        let opened =
            Session::skipping_weight_checksums(graph, array_mut(arena.0.cast(), arena.1)?, kernels.as_slice())?;
        if checks_weights {
            model.verify_data()?;
        }
        vacant.fill(opened);
    }
    Ok(())
}

/// Copies little-endian elements into an input, which they must fill exactly.
///
/// A run reuses the inputs' memory, so set each before every run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_set_input(
    session: *mut cbm_session,
    index: u32,
    data: *const c_void,
    length: usize,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (session, _) = unsafe { (get_mut(session)?, array(data.cast::<u8>(), length)?) };
        // Checked first, because asking for an input's place counts as setting it.
        if session.graph().input(index as usize).ok_or(Status::NOT_FOUND)?.ty().bytes() != length as u64 {
            return Err(Status::WRONG_LENGTH);
        }
        let place = session.input_bytes_mut(index as usize)?;
        // SAFETY: both have that length. They may overlap, since the data may be an output of the last run.
        unsafe { place.as_mut_ptr().copy_from(data.cast(), place.len()) };
        Ok(())
    })
}

/// Gives an input's place in the arena, aligned to 16, for the caller to fill completely. It counts as set from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_input(
    session: *mut cbm_session,
    index: u32,
    data: *mut *mut c_void,
    length: *mut usize,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (session, data, length) = unsafe { (get_mut(session)?, output(data)?, output(length)?) };
        let bytes = session.input_bytes_mut(index as usize)?;
        length.write(bytes.len());
        data.write(bytes.as_mut_ptr().cast());
        Ok(())
    })
}

/// Sets every input to what the self-test's generator gives for `seed`, as for a benchmark.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_generate_inputs(session: *mut cbm_session, seed: u32) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get_mut(session) }?.generate_inputs(seed)?))
}

/// Runs all the nodes that have not yet run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_run(session: *mut cbm_session) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get_mut(session) }?.run()?))
}

/// Runs one node, so that other work can be done between nodes. With none left, it sets `is_finished`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_step(session: *mut cbm_session, is_finished: *mut bool) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (session, is_finished) = unsafe { (get_mut(session)?, output(is_finished)?) };
        is_finished.write(session.step()?.is_none());
        Ok(())
    })
}

/// Gives an output of the finished run, in the arena. It lasts until an input is next set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_output(
    session: *const cbm_session,
    index: u32,
    data: *mut *const c_void,
    length: *mut usize,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (session, data, length) = unsafe { (get(session)?, output(data)?, output(length)?) };
        let bytes = session.output_bytes(index as usize)?;
        data.write(bytes.as_ptr().cast());
        length.write(bytes.len());
        Ok(())
    })
}

/// Runs the graph once on generated inputs, and checks that this machine computes what the converter's did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_self_test(session: *mut cbm_session) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get_mut(session) }?.self_test()?))
}
