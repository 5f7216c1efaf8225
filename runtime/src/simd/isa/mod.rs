//! What the drivers need of an instruction set.
//!
//! Every vector has [`LANES`] lanes, however many registers that takes, so one packing suits every processor.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx2_float_tile;
#[cfg(target_arch = "x86_64")]
mod avx2_tile;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx512;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
pub(super) mod neon;
#[cfg(all(target_arch = "aarch64", target_endian = "little"))]
mod neon_tile;
#[cfg(target_arch = "x86_64")]
mod sse;

use core::mem::transmute_copy;
use core::ops::Range;

use zerocopy::FromZeros;

use crate::format::op::Clamp;

/// The lanes of a vector, and the output channels in a block of weights.
pub(super) const LANES: usize = 16;
/// The input bytes that one step of a product takes: a float, or four 8-bit integers.
pub(super) const STEP: usize = 4;
/// The weight bytes that one step takes from one block.
pub(super) const BLOCK_STEP: usize = LANES * STEP;

/// A run of each of `ROWS` pixels' inputs, and the weights that it meets.
#[derive(Clone, Copy)]
pub(super) struct Run<'r, const ROWS: usize> {
    pub(super) rows: &'r [*const u8; ROWS],
    /// Where the run starts in each row.
    pub(super) offset: usize,
    pub(super) steps: usize,
    pub(super) weights: Panel,
    pub(super) ahead: Ahead,
}

/// What will be needed soon, of which each step of a product may fetch a little into the cache.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub(super) start: *const u8,
    /// The bytes for each step.
    pub(super) pace: usize,
}

impl Ahead {
    #[inline(always)]
    pub(super) fn after(self, steps: usize) -> Self {
        Self { start: self.start.wrapping_add(steps * self.pace), ..self }
    }
}

/// The whole windows of `ROWS` pixels: one run or more, whose weights follow one another.
#[derive(Clone, Copy)]
pub(super) struct Windows<'r, const ROWS: usize> {
    pub(super) first: Run<'r, ROWS>,
    pub(super) runs: usize,
    /// The bytes from a run of inputs to the next.
    pub(super) run_step: usize,
}

impl<'r, const ROWS: usize> Windows<'r, ROWS> {
    /// The same windows, if they have this many rows.
    #[inline(always)]
    fn with_rows<const WANTED: usize>(self) -> Option<Windows<'r, WANTED>> {
        let Self { first: Run { rows, offset, steps, weights, ahead }, runs, run_step } = self;
        Some(Windows {
            first: Run { rows: rows.as_slice().try_into().ok()?, offset, steps, weights, ahead },
            runs,
            run_step,
        })
    }

    /// Starts each pixel's sums at the bias, and has `add` add each run to them.
    #[inline(always)]
    fn sums<Sums: Copy>(self, biases: &Sums, add: impl Fn(&mut [Sums; ROWS], Run<'r, ROWS>)) -> [Sums; ROWS] {
        let (mut sums, mut run) = ([*biases; ROWS], self.first);
        for _ in 0..self.runs {
            add(&mut sums, run);
            (run.offset, run.weights.start) = (run.offset + self.run_step, run.weights.at(run.steps, 0));
            run.ahead = run.ahead.after(run.steps);
        }
        sums
    }
}

/// The weights of some consecutive blocks of output channels.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub(super) start: *const u8,
    /// The bytes from one step to the next.
    pub(super) step: usize,
    /// The bytes from one block to the next.
    pub(super) block: usize,
}

impl Panel {
    #[inline(always)]
    pub(super) fn at(&self, step: usize, block: usize) -> *const u8 {
        self.start.wrapping_add(step * self.step + block * self.block)
    }
}

/// Proof that this processor has an instruction set, and that set's operations.
///
/// # Safety
/// Only detection may make a value. `Floats` and `Integers` must be 64 bytes, `Piece` 32 or 64 and `Bytes` 16, valid for
/// any bits, with their lanes in memory order.
pub(super) unsafe trait Isa: Copy + Send + Sync + 'static {
    type Floats: Copy;
    /// The floats of a kernel that has too few lanes to fill, or too many values to hold: half a vector, or all of one.
    type Piece: Copy;
    type Integers: Copy;
    type Bytes: Copy;
    /// 8-bit integers, ready for [`multiply_add_wide`](Self::multiply_add_wide).
    type Wide: Copy;
    /// Four 8-bit integers for each lane, ready for [`dot`](Self::dot).
    type Quads: Copy;

    /// The blocks whose sums fit in registers together.
    const MOST_BLOCKS: usize = 1;
    /// The pixels in a tile of floats with that many blocks.
    const FLOAT_ROWS: usize;
    /// Whether a last block of floats that fits in a `Piece`, which is then half a vector, has a tile of its own.
    const HAS_HALF_TILES: bool = false;
    /// The pixels in a tile of 8-bit integers.
    const BYTE_ROWS: usize;
    /// The bytes that [`prepare`](Self::prepare) makes of each input, if products need it.
    const PREPARED_SIZE: Option<usize>;
    /// The fewest input channels for which 8-bit layers gain by Winograd's transform, which needs 16-bit products.
    #[cfg(target_arch = "x86_64")]
    const FEWEST_WINOGRAD_INPUTS: usize;

    /// Runs `work` in a function that is compiled for this instruction set. All that it calls must be inlined.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;

    /// The same processor without its byte products, so that code which has none is compiled only once.
    fn plain(self) -> impl Isa {
        self
    }

    /// A hint, for any address.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// The same, for bytes that are about to be used.
    #[inline(always)]
    fn prefetch_near(self, _address: *const u8) {}

    fn splat(self, x: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn div(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn sqrt(self, x: Self::Floats) -> Self::Floats;
    fn abs(self, x: Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// A NaN in `x` stays. The limits are numbers.
    fn clip(self, x: Self::Floats, lowest: Self::Floats, highest: Self::Floats) -> Self::Floats;
    fn if_less(self, a: Self::Floats, b: Self::Floats, then: Self::Floats, otherwise: Self::Floats) -> Self::Floats;
    /// `x` where that is a NaN.
    fn nan_or(self, x: Self::Floats, otherwise: Self::Floats) -> Self::Floats;
    /// The float whose exponent is the low bits of `x`.
    fn low_bits_as_exponent(self, x: Self::Floats) -> Self::Floats;
    /// The first lanes. The compiler leaves out the work that only the others need.
    #[inline(always)]
    fn piece(self, x: Self::Floats) -> Self::Piece {
        // SAFETY: it is no larger, and valid for any bits.
        unsafe { transmute_copy(&x) }
    }
    /// A vector that starts with this.
    #[inline(always)]
    fn of_piece(self, piece: Self::Piece) -> Self::Floats {
        // SAFETY: two are no smaller.
        unsafe { transmute_copy(&[piece; 2]) }
    }
    /// To the nearest, with ties to even.
    fn round(self, x: Self::Floats) -> Self::Integers;
    fn truncate(self, x: Self::Floats) -> Self::Integers;
    fn to_floats(self, x: Self::Integers) -> Self::Floats;

    fn splat_integer(self, x: i32) -> Self::Integers;
    fn wrapping_add(self, a: Self::Integers, b: Self::Integers) -> Self::Integers;
    fn wrapping_sub(self, a: Self::Integers, b: Self::Integers) -> Self::Integers;
    fn wrapping_mul(self, a: Self::Integers, b: Self::Integers) -> Self::Integers;
    fn max_integers(self, a: Self::Integers, b: Self::Integers) -> Self::Integers;
    fn shift_left(self, x: Self::Integers, bits: Self::Integers) -> Self::Integers;
    /// Shifts to the right, rounding down.
    fn shift_down(self, x: Self::Integers, bits: Self::Integers) -> Self::Integers;
    /// Whether some lane has none of the bits of `mask`.
    fn any_lacks(self, x: Self::Integers, mask: Self::Integers) -> bool;
    /// [`fixed::multiply`](crate::fixed::multiply), for a multiplier that is not negative.
    fn multiply(self, x: Self::Integers, multiplier: Self::Integers) -> Self::Integers;
    /// [`fixed::shift_right`](crate::fixed::shift_right) of anything but `i32::MIN`.
    fn shift_right(self, x: Self::Integers, bits: Self::Integers) -> Self::Integers;
    /// Both of those, where `bits` is above zero or the multiplier is zero.
    /// Unless `SIGNED`, a negative result may be one too high, which suits a clamp at zero.
    fn scale_down<const SIGNED: bool>(
        self,
        x: Self::Integers,
        multiplier: Self::Integers,
        bits: Self::Integers,
    ) -> Self::Integers;
    /// The nearest bytes to `x` plus the zero point, where that sum does not overflow.
    fn saturate(self, x: Self::Integers, zero_point: i8) -> Self::Bytes;
    fn extend(self, x: Self::Bytes) -> Self::Integers;

    fn splat_byte(self, x: i8) -> Self::Bytes;
    fn max_bytes(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn min_bytes(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn xor_bytes(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// The elements of `SIZE` bytes, 1 or 4, from each in turn.
    fn interleave<const SIZE: usize>(self, a: Self::Bytes, b: Self::Bytes) -> [Self::Bytes; 2];
    fn widen_weights(self, weights: Self::Bytes, zero_point: i8) -> Self::Wide;
    fn multiply_add_wide(self, x: Self::Bytes, weights: Self::Wide, sum: Self::Integers) -> Self::Integers;
    fn quads(self, x: [Self::Bytes; 4]) -> Self::Quads;
    /// The bytes of each lane, perhaps in another order than [`quads`](Self::quads) would give them.
    fn quads_in_lanes(self, x: Self::Integers) -> Self::Quads;
    /// Adds each lane's four products, and an excess that depends only on the weights.
    fn dot(self, x: Self::Quads, weights: Self::Quads, sum: Self::Integers) -> Self::Integers;
    /// Adds the products of each lane's two 16-bit integers.
    #[cfg(target_arch = "x86_64")]
    fn dot_pairs(self, x: Self::Integers, weights: Self::Integers, sum: Self::Integers) -> Self::Integers;

    /// Adds the zero point to any `x`, and clamps. This serves where [`saturate`](Self::saturate) never overflows.
    #[inline(always)]
    fn narrow(self, x: Self::Integers, zero_point: i8, clamp: Clamp) -> Self::Bytes {
        self.clamp_bytes(self.saturate(x, zero_point), clamp)
    }

    #[inline(always)]
    fn clamp_bytes(self, x: Self::Bytes, clamp: Clamp) -> Self::Bytes {
        self.min_bytes(self.max_bytes(x, self.splat_byte(clamp.min)), self.splat_byte(clamp.max))
    }

    /// Replaces each byte of `rows` rows of `len` by its entry in the table. The pairs are a start and a pitch.
    ///
    /// # Safety
    /// The rows must be readable and writable, and be the same or apart.
    unsafe fn look_up(self, table: &[u8; 256], from: (*const u8, isize), to: (*mut u8, isize), rows: usize, len: usize);

    /// Turns 64 inputs into the form that [`byte_sums`](Self::byte_sums) reads.
    ///
    /// # Safety
    /// There must be that many, and room for them. `to` may lie on `from`.
    unsafe fn prepare(self, from: *const u8, to: *mut u8);

    /// By how much `byte_sums` overshoots on a whole block of `steps`.
    ///
    /// # Safety
    /// The block must be readable.
    #[inline(always)]
    unsafe fn excess(self, _weights: *const u8, _steps: usize) -> Self::Integers {
        self.splat_integer(0)
    }

    /// The biases plus the products of prepared 8-bit inputs.
    ///
    /// # Safety
    /// Each run must have a step or more, and be readable in each row and each block, whose steps are side by side.
    unsafe fn byte_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Self::Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Self::Integers; BLOCKS]; ROWS];

    /// The products of one row of 8-bit inputs, as they are stored, and weights with no zero point.
    ///
    /// Inputs and weights change places, so that one excess serves all the blocks.
    ///
    /// # Safety
    /// The steps must be readable, in the row and in each block.
    #[inline(always)]
    unsafe fn row_sums<const BLOCKS: usize>(
        self,
        x: *const u8,
        steps: usize,
        weights: Panel,
    ) -> [Self::Integers; BLOCKS] {
        let zeros = self.splat_integer(0);
        let (mut sums, mut excess) = ([zeros; BLOCKS], zeros);
        for step in 0..steps {
            // SAFETY: the caller's promise.
            unsafe {
                let x = self.quads_in_lanes(self.splat_integer(load(x.add(step * STEP))));
                for (block, sum) in sums.iter_mut().enumerate() {
                    *sum = self.dot(self.quads_in_lanes(load(weights.at(step, block))), x, *sum);
                }
                excess = self.dot(self.quads_in_lanes(zeros), x, excess);
            }
        }
        for sum in &mut sums {
            *sum = self.wrapping_sub(*sum, excess);
        }
        sums
    }

    /// The biases plus the products of 16-bit inputs and weights.
    ///
    /// # Safety
    /// As for [`byte_sums`](Self::byte_sums).
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn pair_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Self::Integers; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Self::Integers; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe { broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| self.dot_pairs(x, weights, sum))) }
    }

    /// The biases plus the products of floats, added in order.
    ///
    /// # Safety
    /// Each run must have a step or more, and be readable in each row and each block.
    #[inline(always)]
    unsafe fn float_sums<const ROWS: usize, const BLOCKS: usize>(
        self,
        biases: &[Self::Floats; BLOCKS],
        windows: Windows<'_, ROWS>,
    ) -> [[Self::Floats; BLOCKS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe { broadcast_sums(self, biases, windows, inlined!(|x, weights, sum| self.mul_add(x, weights, sum))) }
    }

    /// A vector whose first `len` bytes are read, and whose others are zero.
    ///
    /// # Safety
    /// They must be readable, and `T` must be one of this set's vectors, of whose lanes they are some.
    #[cfg_attr(target_arch = "x86_64", inline(always))]
    #[cfg_attr(not(target_arch = "x86_64"), inline(never))]
    unsafe fn load_first<T: Copy>(self, from: *const u8, len: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { load_through_stack(from, len) }
    }

    /// Writes some bytes of a vector to where [`store`] would.
    ///
    /// # Safety
    /// They must be writable, and `T` must be one of this set's vectors, with those bytes.
    #[cfg_attr(target_arch = "x86_64", inline(always))]
    #[cfg_attr(not(target_arch = "x86_64"), inline(never))]
    unsafe fn store_part<T: Copy>(self, to: *mut u8, value: T, part: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { store_through_stack(to, value, part) }
    }
}

/// # Safety
/// As for [`Isa::store_part`].
#[inline(always)]
unsafe fn store_through_stack<T: Copy>(to: *mut u8, value: T, part: Range<usize>) {
    // SAFETY: the part lies in the value.
    unsafe { copy_short((&raw const value).cast::<u8>().add(part.start), to.wrapping_add(part.start), part.len()) }
}

/// # Safety
/// As for [`Isa::load_first`].
#[inline(always)]
unsafe fn load_through_stack<T: Copy>(from: *const u8, len: usize) -> T {
    let mut bytes = <[u8; BLOCK_STEP]>::new_zeroed();
    // SAFETY: the array is as large as any vector.
    unsafe {
        copy_short(from, bytes.as_mut_ptr(), len);
        load(bytes.as_ptr())
    }
}

/// The biases plus the products of inputs, each spread over all lanes, and whole vectors of weights.
///
/// # Safety
/// Each run must be readable in each row and each block. `T` must be a vector of 32-bit lanes.
#[inline(always)]
unsafe fn broadcast_sums<V: Isa, T: Copy, const ROWS: usize, const BLOCKS: usize>(
    v: V,
    biases: &[T; BLOCKS],
    windows: Windows<'_, ROWS>,
    multiply_add: impl Fn(T, T, T) -> T,
) -> [[T; BLOCKS]; ROWS] {
    // SAFETY: each step is in its run.
    windows.sums(
        biases,
        #[inline(always)]
        |sums, run| unsafe {
            for step in 0..run.steps {
                v.prefetch(run.ahead.after(step).start);
                let mut weights = *biases;
                for (block, weights) in weights.iter_mut().enumerate() {
                    *weights = load(run.weights.at(step, block));
                }
                for (sums, row) in sums.iter_mut().zip(run.rows) {
                    let x = transmute_copy(&v.splat_integer(load(row.add(run.offset + step * STEP))));
                    for (sum, &weights) in sums.iter_mut().zip(&weights) {
                        *sum = multiply_add(x, weights, *sum);
                    }
                }
            }
        },
    )
}

/// # Safety
/// The bytes must be readable, and `T` valid for any bits.
#[inline(always)]
pub(super) unsafe fn load<T: Copy>(from: *const u8) -> T {
    // SAFETY: the caller's promise.
    unsafe { from.cast::<T>().read_unaligned() }
}

/// # Safety
/// The bytes must be writable.
#[inline(always)]
pub(super) unsafe fn store<T: Copy>(to: *mut u8, value: T) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<T>().write_unaligned(value) }
}

/// Keeps the compiler from vectorising the loop that this is in, or from doing its branch's work unconditionally.
#[inline(always)]
pub(super) fn keep_as_written() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it is no instruction at all.
    unsafe {
        core::arch::asm!("", options(nomem, nostack, preserves_flags))
    }
}

/// A copy that costs no call, for runs as short as a pixel.
///
/// # Safety
/// As for [`core::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy<V: Isa>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each piece lies in the run. The last may repeat some bytes.
    unsafe {
        let Some(last) = len.checked_sub(BLOCK_STEP) else { return copy_short(from, to, len) };
        let mut at = 0;
        while at < last {
            store(to.add(at), load::<V::Integers>(from.add(at)));
            at += BLOCK_STEP;
            keep_as_written();
        }
        store(to.add(last), load::<V::Integers>(from.add(last)));
    }
}

/// # Safety
/// As for [`copy`], of at most 64 bytes.
#[inline(always)]
pub(super) unsafe fn copy_short(from: *const u8, to: *mut u8, len: usize) {
    #[inline(always)]
    unsafe fn both_ends<T: Copy>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: the run is at least as long as `T`.
        unsafe {
            store(to, load::<T>(from));
            store(to.add(last), load::<T>(from.add(last)));
        }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            32.. => both_ends::<[u8; 32]>(from, to, len),
            16.. => both_ends::<[u8; 16]>(from, to, len),
            8.. => both_ends::<u64>(from, to, len),
            4.. => both_ends::<u32>(from, to, len),
            2.. => both_ends::<u16>(from, to, len),
            1 => both_ends::<u8>(from, to, len),
            0 => {}
        }
    }
}

/// Evaluates an expression in a function that is compiled for an instruction set.
macro_rules! enter {
    ($v:expr, $work:expr) => {
        $v.enter(
            #[inline(always)]
            || $work,
        )
    };
}
pub(super) use enter;

/// Does something to each of up to eight elements. A loop that is not unrolled would move its arrays out of registers.
macro_rules! unrolled {
    (for ($a:pat, $b:pat) in ($first:expr, $second:expr) $body:block) => {
        unrolled!($a, $b, $first, $second, $body 0 1 2 3 4 5 6 7)
    };
    ($a:pat, $b:pat, $first:expr, $second:expr, $body:block $($index:literal)*) => {{
        $(if let (Some($a), Some($b)) = ($first.get_mut($index), $second.get($index)) $body)*
    }};
}
pub(super) use unrolled;

/// A closure that is compiled into its caller, and so for the caller's instruction set.
macro_rules! inlined {
    ($closure:expr) => {
        core::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}
pub(super) use inlined;

/// Defines methods that use only the registers of the instruction set which `self` proves.
macro_rules! methods {
    ($(
        fn $name:ident $(<const $constant:ident: $kind:ty>)? ($($argument:ident: $ty:ty),*) -> $result:ty $body:block
    )*) => {$(
        #[inline(always)]
        fn $name $(<const $constant: $kind>)? (self, $($argument: $ty),*) -> $result {
            // SAFETY: `self` proves that the processor has these instructions, and they touch no memory.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}
use methods;
