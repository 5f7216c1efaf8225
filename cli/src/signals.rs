//! Turns the two signals that a file can cause into errors.

#![allow(unsafe_code)]

pub(crate) fn install() {
    // SAFETY: the handler makes only calls that are safe in a signal.
    unsafe {
        // A write past `ulimit -f` then fails, as it does on a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        libc::signal(libc::SIGBUS, mapped_file_is_gone as *const () as libc::sighandler_t);
    }
}

extern "C" fn mapped_file_is_gone(_signal: libc::c_int) {
    const MESSAGE: &str = "error: a file was cut short or became unreadable while it was being read; try again, and \
        replace a file that is in use by renaming a new one over it\n";
    // SAFETY: the pointer and the length are those of a constant.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
