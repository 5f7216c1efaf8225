//! Runs a model where it lies in flash, with no heap.

#![no_std]
#![no_main]

use cbm_runtime::{Arena, Error, Kernel, Model, Session, include_model, kernels};
use cortex_m_semihosting::{debug, hprintln};
use panic_semihosting as _;

static MODEL: &[u8] = include_model!("../../../../examples/digits/digits.cbm");

/// At least the size that `cbm convert` prints.
const ARENA_BYTES: usize = 2048;

/// The linker drops every kernel that is not named here.
const KERNELS: &[Kernel] = &[kernels::Q_CONV, kernels::Q_DENSE, kernels::Q_SOFTMAX];

/// A digit as a sensor might see it, with `#` for ink.
const PICTURE: [&str; 8] =
    ["..#####.", ".....##.", ".....#..", "..#####.", "....##..", "....#...", "...##...", "...#...."];

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` turns this into a `&'static mut`.
    static mut ARENA: Arena<ARENA_BYTES> = Arena::new();

    let outcome = infer(ARENA).inspect_err(|error| hprintln!("error: {}", error));
    debug::exit(outcome.map_err(drop));
    loop {
        cortex_m::asm::wfi();
    }
}

fn infer(arena: &mut [u8]) -> Result<(), Error> {
    let model = Model::open(MODEL)?;
    let graph = model.only_graph().expect("the model has one graph");
    let mut session = Session::with_kernels(graph, arena, KERNELS)?;
    session.self_test()?;

    // A sensor's driver can write straight into the arena.
    let pixels = PICTURE.iter().flat_map(|line| line.bytes());
    for (input, pixel) in session.input_mut::<i8>(0)?.iter_mut().zip(pixels) {
        *input = if pixel == b'#' { i8::MAX } else { i8::MIN };
    }
    session.run()?;

    let scores: &[i8] = session.output(0)?;
    let best = (0..scores.len()).max_by_key(|&digit| scores[digit]).expect("there are ten scores");
    hprintln!("the digit is {}", best);
    Ok(())
}
