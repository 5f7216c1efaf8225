//! What the harness firmwares share: the job, reports to the host, time stamps, and the measuring of the stack.
//!
//! A report is one line: a key, a space, and bytes in hexadecimal. Nothing here uses `core::fmt`, which would be
//! counted as CBM's code.

#![no_std]

use core::hint::black_box;
use core::mem::MaybeUninit;

use cbm_runtime::Session;
use cortex_m::peripheral::SYST;
use cortex_m_rt::{ExceptionFrame, exception};
use cortex_m_semihosting::{debug, hio};

/// The model, its arena's size, its kernels and its inputs.
pub mod job {
    include!(concat!(env!("CBM_JOB"), "/job.rs"));
}

/// Sets the job's inputs, or if it has none the self-test's.
pub fn set_inputs(session: &mut Session<'_>) {
    let outcome = match job::INPUTS {
        None => session.generate_inputs(session.graph().model().self_test().map_or(0, |test| test.seed())),
        Some(inputs) => inputs.iter().enumerate().try_for_each(|(index, input)| {
            let slots = session.input_bytes_mut(index)?;
            slots.iter_mut().zip(black_box(*input)).for_each(|(slot, byte)| *slot = *byte);
            Ok(())
        }),
    };
    outcome.unwrap_or_else(|_| fail("setting the inputs"));
}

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
    black_box(SYST::get_current());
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

/// Nothing enables an interrupt. Without this, cortex-m-rt adds a table of 240, which is more than any STM32 has.
#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [usize; 1] = [0];

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        /// Defined nowhere.
        safe fn a_panic_can_be_reached() -> !;
    }
    if cfg!(feature = "no-panic") { a_panic_can_be_reached() } else { fail("a panic") }
}

#[exception]
unsafe fn HardFault(_: &ExceptionFrame) -> ! {
    fail("a hard fault")
}
