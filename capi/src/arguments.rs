//! Turns C's pointers into references, or into errors. Each function needs the crate's contract to hold.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::slice;

use crate::status::{Outcome, Status};

pub(crate) fn check<T>(pointer: *const T) -> Outcome {
    match pointer {
        _ if pointer.is_null() => Err(Status::NULL_POINTER),
        _ if !pointer.is_aligned() => Err(Status::MISALIGNED_POINTER),
        _ => Ok(()),
    }
}

#[cfg(feature = "runtime")]
pub(crate) unsafe fn input<'a, T>(pointer: *const T) -> Outcome<&'a T> {
    // SAFETY: it is aligned and not null, so by the contract it points to a `T`.
    check(pointer).map(|()| unsafe { &*pointer })
}

/// A place for a result, which may hold anything until then.
pub(crate) unsafe fn output<'a, T>(pointer: *mut T) -> Outcome<&'a mut MaybeUninit<T>> {
    // SAFETY: it is aligned and not null, so by the contract it points to room for a `T`.
    check(pointer).map(|()| unsafe { &mut *pointer.cast() })
}

/// An empty array may be null. One that would run past the end of memory has a wrong length.
fn is_empty<T>(pointer: *const T, len: usize) -> Outcome<bool> {
    if len > 0 {
        check(pointer)?;
    }
    let bytes = len.checked_mul(size_of::<T>()).and_then(|bytes| isize::try_from(bytes).ok());
    bytes.and_then(|bytes| pointer.addr().checked_add_signed(bytes)).map(|_| len == 0).ok_or(Status::WRONG_LENGTH)
}

pub(crate) unsafe fn array<'a, T>(pointer: *const T, len: usize) -> Outcome<&'a [T]> {
    // SAFETY: the pointer and the length are sane, so by the contract they are an array's.
    Ok(if is_empty(pointer, len)? { &[] } else { unsafe { slice::from_raw_parts(pointer, len) } })
}

pub(crate) unsafe fn array_mut<'a, T>(pointer: *mut T, len: usize) -> Outcome<&'a mut [T]> {
    if is_empty(pointer, len)? && pointer.is_null() {
        return Ok(&mut []);
    }
    // SAFETY: as in `array`. An empty arena keeps its address, whose alignment the runtime checks.
    check(pointer).map(|()| unsafe { slice::from_raw_parts_mut(pointer, len) })
}

/// Every name in a file is UTF-8, so one that is not cannot be found.
pub(crate) unsafe fn name<'a>(pointer: *const c_char) -> Outcome<&'a str> {
    check(pointer)?;
    // SAFETY: it is not null, so by the contract it is a C string.
    unsafe { CStr::from_ptr(pointer) }.to_str().map_err(|_| Status::NOT_FOUND)
}

/// Memory that is to be written must not also be in use as something else.
#[cfg(feature = "runtime")]
pub(crate) fn check_apart<T>(written: (*mut core::ffi::c_void, usize), other: (*const T, usize)) -> Outcome {
    let (a, b) = (written.0.addr(), other.0.addr());
    let overlaps = a.wrapping_sub(b) < other.1.saturating_mul(size_of::<T>()) || b.wrapping_sub(a) < written.1;
    if overlaps && written.1 > 0 { Err(Status::OVERLAP) } else { Ok(()) }
}
