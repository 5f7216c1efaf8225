//! What the harness firmwares share: reports to the host, time stamps, and the measuring of the stack.
//!
//! A report is one line: a key, a space, and bytes in hexadecimal. Nothing here uses `core::fmt`, which would be
//! counted as CBM's code.

#![no_std]

use core::mem::MaybeUninit;

use cortex_m::peripheral::SYST;
use cortex_m_rt::{ExceptionFrame, exception};
use cortex_m_semihosting::{debug, hio};

/// Sends one line to the host.
pub fn report(key: &str, bytes: &[u8]) {
    let Ok(mut host) = hio::hstdout() else { exit(false) };
    let mut send = |text: &[u8]| host.write_all(text).unwrap_or_else(|()| exit(false));
    send(key.as_bytes());
    send(b" ");
    for byte in bytes {
        send(&[byte >> 4, byte & 15].map(|digit| if digit < 10 { b'0' + digit } else { b'a' - 10 + digit }));
    }
    send(b"\n");
}

/// Stops the emulator.
pub fn exit(succeeded: bool) -> ! {
    debug::exit(if succeeded { debug::EXIT_SUCCESS } else { debug::EXIT_FAILURE });
    loop {
        cortex_m::asm::wfi();
    }
}

/// Reports the step that went wrong, and stops.
pub fn fail(step: &str) -> ! {
    report("failed", step.as_bytes());
    exit(false)
}

/// Reads SysTick's current value, at which the cycle model ends one span and starts the next.
#[inline(never)]
pub fn stamp() {
    core::hint::black_box(SYST::get_current());
}

const PAINT: u32 = 0xC5A3_71E9;

unsafe extern "C" {
    /// The end of the statics, from cortex-m-rt's linker script.
    static mut __sheap: MaybeUninit<u32>;
    /// The top of the stack.
    static _stack_start: MaybeUninit<u32>;
}

/// Fills the free RAM below the stack pointer with a pattern.
#[inline(never)]
pub fn paint_stack() {
    // The margin leaves room for the frames of this function's callees in an unoptimised build.
    let (mut word, end) = ((&raw mut __sheap).cast::<u32>(), cortex_m::register::msp::read() as usize - 64);
    while word.addr() < end {
        // SAFETY: this is RAM between the statics and the stack; there is no heap, and no interrupt is enabled.
        unsafe { word.write_volatile(PAINT) };
        word = word.wrapping_add(1);
    }
}

/// The deepest that the stack has been since [`paint_stack`], in bytes.
pub fn stack_bytes() -> u32 {
    let (bottom, top) = ((&raw const __sheap).cast::<u32>(), (&raw const _stack_start).addr());
    let mut word = bottom;
    // SAFETY: the word lies between the statics and the top of the stack.
    while word.addr() < top && unsafe { word.read_volatile() } == PAINT {
        word = word.wrapping_add(1);
    }
    if word == bottom {
        fail("the stack ran into the arena");
    }
    (top - word.addr()) as u32
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    fail("a panic")
}

#[exception]
unsafe fn HardFault(_: &ExceptionFrame) -> ! {
    fail("a hard fault")
}
