//! Threads, where there is an operating system.

use core::num::NonZeroUsize;

use cbm_runtime::Threads;

use crate::arguments::{check, input, output};
use crate::handle::get_mut;
use crate::session::cbm_session;
use crate::status::{cbm_status, status};

/// A pool of threads, which sessions may share. The library for microcontrollers has none.
pub struct cbm_threads(Threads);

/// Allocates a pool of `count` threads, or with 0, of one for each of the fastest cores. They start when first needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_threads_new(count: usize, threads: *mut *mut cbm_threads) -> cbm_status {
    status(|| {
        // SAFETY: the crate's contract.
        let threads = unsafe { output(threads) }?;
        let pool = NonZeroUsize::new(count).map_or_else(Threads::one_per_big_core, Threads::new);
        threads.write(Box::into_raw(Box::new(cbm_threads(pool))));
        Ok(())
    })
}

/// Frees a pool that no session will use again. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_threads_free(threads: *mut cbm_threads) {
    if check(threads).is_ok() {
        // SAFETY: only `cbm_threads_new` makes this type, and by the crate's contract it is still there.
        drop(unsafe { Box::from_raw(threads) });
    }
}

/// Runs a session on a pool, until it is opened again. The number of threads never changes a result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cbm_session_set_threads(session: *mut cbm_session, threads: *const cbm_threads) -> cbm_status {
    // SAFETY: the crate's contract.
    status(|| unsafe {
        get_mut(session)?.set_threads(&input(threads)?.0);
        Ok(())
    })
}
