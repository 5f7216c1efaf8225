//! Opening a file.

use core::ffi::{c_char, c_void};

use cbm_reader::Model;

use crate::arguments::{self, array, output};
use crate::handle::{Handle, Vacant, get};
use crate::status::{Status, cbm_status, status};

/// A validated file. It refers to the file's bytes, and copies none. It needs no closing.
#[repr(C)]
pub struct cbm_model {
    alignment: u64,
    opaque: [usize; 62],
}

impl Handle for cbm_model {
    type Value = Model<'static>;
    type Backing = ();
    const KIND: usize = 0x6D6F_6465;
}

/// For a handle that must outlive this one. `clone` would copy field by field, in far more code.
#[cfg(feature = "runtime")]
pub(crate) unsafe fn copy_of(model: *const cbm_model) -> crate::status::Outcome<Model<'static>> {
    // SAFETY: the crate's contract; a `Model` is only shared references and numbers.
    unsafe { Ok(core::ptr::read(get(model)?)) }
}

/// UTF-8 text in a file. It does not end with a zero: print it with "%.*s".
#[repr(C)]
pub struct cbm_text {
    /// Not null, even for empty text.
    pub bytes: *const c_char,
    /// In bytes.
    pub length: usize,
}

impl From<&str> for cbm_text {
    fn from(text: &str) -> Self {
        Self { bytes: if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() }, length: text.len() }
    }
}

/// What a file holds.
#[repr(C)]
pub struct cbm_model_info {
    /// Where the file lies.
    pub bytes: *const c_void,
    /// Its size.
    pub length: usize,
    /// Zero in a file of weights.
    pub graph_count: u32,
    /// Constants and activations.
    pub tensor_count: u32,
    /// The constants are the first tensors.
    pub constant_count: u32,
}

/// Validates one whole file, which must lie at the alignment in its header, 16 by default. It reads only the metadata.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_open(model: *mut cbm_model, bytes: *const c_void, length: usize) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        Vacant::new(model)?.fill(Model::open(array(bytes.cast(), length)?)?);
        Ok(())
    })
}

/// Like cbm_model_open, for a file at the start of a larger slot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_open_prefix(
    model: *mut cbm_model,
    slot: *const c_void,
    length: usize,
) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        Vacant::new(model)?.fill(Model::open_prefix(array(slot.cast(), length)?)?);
        Ok(())
    })
}

/// Checks all the weights against their checksums.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_verify_data(model: *const cbm_model) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| Ok(unsafe { get(model) }?.verify_data()?))
}

/// Tells where a file lies and what it holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_describe(model: *const cbm_model, info: *mut cbm_model_info) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, info) = unsafe { (get(model)?, output(info)?) };
        info.write(cbm_model_info {
            bytes: model.bytes().as_ptr().cast(),
            length: model.bytes().len(),
            graph_count: model.graph_count(),
            tensor_count: model.tensor_count(),
            constant_count: model.constant_count(),
        });
        Ok(())
    })
}

/// Gives the value of one of the user's metadata keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_model_metadata(
    model: *const cbm_model,
    key: *const c_char,
    value: *mut cbm_text,
) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let (model, key, value) = unsafe { (get(model)?, arguments::name(key)?, output(value)?) };
        value.write(model.metadata().get(key).ok_or(Status::NOT_FOUND)?.into());
        Ok(())
    })
}
