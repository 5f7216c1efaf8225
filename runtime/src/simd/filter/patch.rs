//! Stages a patch's inputs, so that the inner loops meet no border, no gap and no overlap with the output.

use core::ops::Range;
use core::ptr::{null, null_mut};

use super::tiling::{Layer, MOST_PIXELS, Place, Staging, Tiling, reach, window_len};
use crate::fast::axis::Axis;
use crate::simd::isa::{BLOCK_STEP, Isa, LANES, STEP, copy, copy_short, enter, keep_as_written, load, store};
use crate::simd::node::Tensor;

/// Some output pixels, and where their inputs lie.
pub(super) struct Patch {
    /// Each pixel's first tap. Past `pixels`, the last is repeated, to fill out a tile.
    pub(super) sources: [*const u8; MOST_PIXELS + Self::SPARE],
    /// Each pixel's channel zero in the output, likewise.
    pub(super) targets: [*mut u8; MOST_PIXELS + Self::SPARE],
    pub(super) pixels: usize,
    /// The bytes from a tap to the one below it, and to the next.
    pub(super) tap_steps: [usize; 2],
    /// A window is this many runs, a line of taps apart, of this many steps.
    pub(super) runs: [usize; 2],
    /// Inputs that a later patch will read, which are worth fetching meanwhile.
    pub(super) upcoming: Range<*const u8>,
}

/// What is the same for each patch of a node.
pub(super) struct Stager<'s> {
    pub(super) layer: &'s Layer,
    pub(super) tiling: Tiling,
    pub(super) x: Tensor<'s>,
    pub(super) output: Tensor<'s>,
    /// Each byte of padding.
    pub(super) padding: u8,
    /// Whether inputs serve as they are, and stay while the outputs are written.
    pub(super) may_read_in_place: bool,
}

impl Patch {
    pub(super) const SPARE: usize = 8;
    pub(super) const EMPTY: Self = Self {
        sources: [null(); MOST_PIXELS + Self::SPARE],
        targets: [null_mut(); MOST_PIXELS + Self::SPARE],
        pixels: 0,
        tap_steps: [0; 2],
        runs: [0; 2],
        upcoming: null()..null(),
    };

    /// Makes it so many pixels, whose sources and targets are evenly spaced. The pairs are a start and a pitch.
    #[inline(always)]
    pub(super) fn space_evenly(&mut self, pixels: usize, sources: (*const u8, usize), targets: (*mut u8, usize)) {
        self.pixels = pixels;
        fill(&mut self.sources, 0..pixels, |pixel| sources.0.wrapping_add(pixel * sources.1));
        fill(&mut self.targets, 0..pixels, |pixel| targets.0.wrapping_add(pixel * targets.1));
        repeat(&mut self.sources, pixels - 1);
        repeat(&mut self.targets, pixels - 1);
    }

    /// The sources and the targets of a tile.
    ///
    /// # Safety
    /// `first` must be one of the pixels.
    #[inline(always)]
    pub(super) unsafe fn tile<const ROWS: usize>(&self, first: usize) -> (&[*const u8; ROWS], &[*mut u8; ROWS]) {
        const { assert!(ROWS <= Self::SPARE) };
        // SAFETY: the spare entries cover a tile that starts at the last pixel.
        unsafe { (&*self.sources.as_ptr().add(first).cast(), &*self.targets.as_ptr().add(first).cast()) }
    }
}

/// The channels of an image that one part reads.
#[derive(Clone, Copy)]
struct Image {
    start: *const u8,
    pitch: usize,
    height: usize,
    width: usize,
    /// The bytes that are read of a pixel, and the room for them once staged.
    len: usize,
    room: usize,
    padding: u8,
}

impl Stager<'_> {
    /// Copies the inputs of a patch, and describes it. Gives how many bytes were staged, not yet grown.
    ///
    /// # Safety
    /// The patch must be one of the tiling's, and `staged` must have its `staged_len`.
    #[inline(never)]
    pub(super) unsafe fn stage<V: Isa>(&self, v: V, place: &Place, staged: *mut u8, patch: &mut Patch) -> usize {
        let (layer, growth) = (self.layer, self.tiling.growth);
        let (Layer { lines: down, columns: across, .. }, room) = (layer, layer.part()[0] * layer.size);
        let Place { image: image_number, lines, columns, part } = place.clone();
        let image = Image {
            start: self.x.row(image_number * down.inputs * across.inputs).wrapping_add(part * room),
            pitch: self.x.pitch,
            height: down.inputs,
            width: across.inputs,
            len: room.min(self.x.row_bytes() - part * room),
            room,
            padding: self.padding,
        };
        patch.pixels = lines.len() * columns.len();
        // The patches of a band each fetch a share of the lines under the next. One line is a band of its own.
        let (next_line, band) =
            (down.input(lines.end, down.taps - 1).wrapping_sub(down.stride - 1), lines.len() * down.stride);
        let upcoming = match down.outputs {
            1 => columns.end * across.stride..(columns.end + columns.len()) * across.stride,
            _ => {
                let pixel = |column| next_line.wrapping_mul(across.inputs).wrapping_add(column * across.stride * band);
                pixel(columns.start)..pixel(columns.end)
            }
        };
        let address = |pixel: usize| image.start.wrapping_add(pixel.min(image.height * image.width) * image.pitch);
        patch.upcoming = address(upcoming.start)..address(upcoming.end);
        let is_inside = |axis: &Axis, outputs: &Range<usize>| {
            axis.interior.start <= outputs.start && outputs.end <= axis.interior.end
        };
        let lies_as_staged = self.tiling.staging == Staging::Lines
            && self.may_read_in_place
            && image.is_dense()
            && is_inside(down, &lines)
            && is_inside(across, &columns);
        let (staging, window) = (if lies_as_staged { Staging::None } else { self.tiling.staging }, window_len(layer));
        let (height, width) = (reach(down, lines.len()), reach(across, columns.len()));
        let line_steps = [down.stride * width * room, across.stride * room];
        // Windows spill a little past their ends, so their lines lie further on.
        let lines_at = if staging == Staging::WindowsOfLines { patch.pixels * window + LANES } else { 0 };
        // SAFETY: `staged_len` counts these lines, and a window for each pixel.
        unsafe {
            if matches!(staging, Staging::Lines | Staging::WindowsOfLines) {
                let (top, left) = (down.input(lines.start, 0), across.input(columns.start, 0));
                for line in 0..height {
                    image.copy_line(v, top.wrapping_add(line), left, width, staged.add(lines_at + line * width * room));
                }
            }
            if staging == Staging::WindowsOfLines {
                for line in 0..lines.len() {
                    let (from, to) = (lines_at + line * line_steps[0], line * columns.len() * window);
                    self.spread::<V>(staged.add(from), [width * room, line_steps[1]], columns.len(), staged.add(to));
                }
            } else if staging == Staging::Windows {
                self.copy_windows(v, &image, &lines, &columns, staged);
            }
        }
        let (first, pixel_steps, line_len, len) = match staging {
            Staging::None => {
                let steps = [down.stride * image.width * image.pitch, across.stride * image.pitch];
                (
                    image.pixel(down.input(lines.start, 0), across.input(columns.start, 0)),
                    steps,
                    image.width * image.pitch,
                    0,
                )
            }
            Staging::Lines => (staged.cast_const(), line_steps, width * room, height * width * room),
            _ => (staged.cast_const(), [columns.len() * window, window], across.taps * room, patch.pixels * window),
        };
        patch.tap_steps = [line_len * growth, room * growth];
        let runs = if self.tiling.staging == Staging::Lines { down.taps } else { 1 };
        patch.runs = [runs, layer.steps() / runs];

        for (count, line) in lines.clone().enumerate() {
            let (source, pixels) = (
                first.wrapping_add(count * pixel_steps[0] * growth),
                count * columns.len()..(count + 1) * columns.len(),
            );
            let target = self.output.row((image_number * down.outputs + line) * across.outputs + columns.start);
            fill(&mut patch.sources, pixels.clone(), |pixel| source.wrapping_add(pixel * pixel_steps[1] * growth));
            fill(&mut patch.targets, pixels, |pixel| target.wrapping_add(pixel * self.output.pitch));
        }
        repeat(&mut patch.sources, patch.pixels - 1);
        repeat(&mut patch.targets, patch.pixels - 1);
        len
    }

    /// Makes a line of windows from staged lines, in whole vectors, each of which overwrites the excess of the last.
    ///
    /// # Safety
    /// The lines must be readable and the windows writable, each with a vector to spare.
    #[inline(always)]
    unsafe fn spread<V: Isa>(&self, from: *const u8, [line_step, pixel_step]: [usize; 2], pixels: usize, to: *mut u8) {
        let (lines, run, window) =
            (self.layer.lines.taps, self.layer.columns.taps * self.layer.inputs, window_len(self.layer));
        // The first arm is the usual first layer, which is worth unrolling.
        macro_rules! by_shape {
            ($($shapes:pat),*) => {
                match (lines, run) {
                    $($shapes => for pixel in 0..pixels {
                        // SAFETY: the caller's promise.
                        unsafe {
                            let (from, to) = (from.add(pixel * pixel_step), to.add(pixel * window));
                            for line in 0..lines {
                                let (from, to) = (from.add(line * line_step), to.add(line * run));
                                match run {
                                    ..=LANES => store(to, load::<V::Bytes>(from)),
                                    _ => copy::<V>(from, to, run),
                                }
                            }
                            store(to.add(lines * run), [0u8; STEP]);
                            keep_as_written();
                        }
                    })*
                }
            };
        }
        by_shape!((3, ..=LANES), _);
    }

    /// # Safety
    /// There must be room at `to` for each pixel's window.
    #[inline(always)]
    unsafe fn copy_windows<V: Isa>(
        &self,
        v: V,
        image: &Image,
        lines: &Range<usize>,
        columns: &Range<usize>,
        to: *mut u8,
    ) {
        let (Layer { lines: down, columns: across, .. }, window) = (self.layer, window_len(self.layer));
        let (run, is_dense) = (across.taps * image.room, across.dilation == 1 && image.is_dense());
        let whole = if is_dense { across.interior.clone() } else { 0..0 };
        let whole = whole.start.max(columns.start)..whole.end.min(columns.end);
        // SAFETY: each write is to one of the windows, and each read of a whole run is on the image.
        unsafe {
            for pixel in 1..=lines.len() * columns.len() {
                to.add(pixel * window - STEP).write_bytes(0, STEP);
            }
            for (line, count) in lines.clone().zip(0..) {
                for tap_line in 0..down.taps {
                    let y = down.input(line, tap_line);
                    let place =
                        |column| to.add((count * columns.len() + column - columns.start) * window + tap_line * run);
                    let whole =
                        if y < image.height && !whole.is_empty() { whole.clone() } else { columns.end..columns.end };
                    if !whole.is_empty() {
                        let (from, to) = (image.pixel(y, across.input(whole.start, 0)), place(whole.start));
                        copy_runs(v, (from, across.stride * image.pitch), (to, window), whole.len(), run);
                    }
                    for column in (columns.start..whole.start).chain(whole.end..columns.end) {
                        let together = if across.dilation == 1 { across.taps } else { 1 };
                        for tap in (0..across.taps).step_by(together) {
                            image.copy_line(
                                v,
                                y,
                                across.input(column, tap),
                                together,
                                place(column).add(tap * image.room),
                            );
                        }
                    }
                }
            }
        }
    }
}

impl Image {
    fn is_dense(&self) -> bool {
        self.pitch == self.room && self.len == self.room
    }

    #[inline(always)]
    fn pixel(&self, y: usize, x: usize) -> *const u8 {
        self.start.wrapping_add((y * self.width + x) * self.pitch)
    }

    /// # Safety
    /// The bytes must be writable.
    #[inline(always)]
    unsafe fn pad(&self, to: *mut u8, len: usize) {
        let short = [self.padding; BLOCK_STEP];
        // SAFETY: the caller's promise, and a short run comes from the array.
        unsafe {
            if len < short.len() { copy_short(short.as_ptr(), to, len) } else { to.write_bytes(self.padding, len) }
        }
    }

    /// Stages `count` pixels of line `y` from column `x` on. A coordinate before the image has wrapped.
    ///
    /// # Safety
    /// There must be room for them.
    #[inline(never)]
    unsafe fn copy_line<V: Isa>(&self, v: V, y: usize, x: usize, count: usize, to: *mut u8) {
        let before = if y < self.height { ((x as isize).min(0).unsigned_abs()).min(count) } else { count };
        let x = x.wrapping_add(before);
        let inside = self.width.saturating_sub(x).min(count - before);
        // SAFETY: the three stretches make up `count`, and the middle one is on the image.
        unsafe {
            if inside < count {
                self.pad(to, before * self.room);
                self.pad(to.add((before + inside) * self.room), (count - before - inside) * self.room);
            }
            if inside > 0 {
                let (runs, len) = if self.is_dense() { (1, inside * self.len) } else { (inside, self.len) };
                copy_runs(v, (self.pixel(y, x), self.pitch), (to.add(before * self.room), self.room), runs, len);
            }
        }
    }
}

/// Copies `count` runs of `len` bytes. The pairs are a start and a pitch.
///
/// # Safety
/// As for [`copy`], for each run.
#[inline(never)]
unsafe fn copy_runs<V: Isa>(v: V, from: (*const u8, usize), to: (*mut u8, usize), count: usize, len: usize) {
    // Each arm's loop is compiled knowing the range of `len`, so that no run needs a branch.
    macro_rules! by_length {
        ($($lengths:pat),*) => {
            match len {
                $($lengths => for run in 0..count {
                    // SAFETY: the caller's promise.
                    unsafe { copy::<V>(from.0.add(run * from.1), to.0.add(run * to.1), len) };
                    keep_as_written();
                })*
            }
        };
    }
    enter!(v, by_length!(BLOCK_STEP.., 32.., 16.., 8.., _));
}

/// Sets some entries from their distance to the first, a few at a time, and so perhaps a few more.
#[inline(always)]
fn fill<T>(entries: &mut [T], wanted: Range<usize>, entry: impl Fn(usize) -> T) {
    let groups = entries.get_mut(wanted.start..).unwrap_or_default().as_chunks_mut::<{ Patch::SPARE }>().0;
    for (index, group) in groups.iter_mut().take(wanted.len().div_ceil(Patch::SPARE)).enumerate() {
        group.iter_mut().enumerate().for_each(|(within, slot)| *slot = entry(index * Patch::SPARE + within));
        keep_as_written();
    }
}

/// Copies an entry over the few after it.
fn repeat<T: Copy>(entries: &mut [T], entry: usize) {
    if let Some([last, spare @ ..]) = entries.get_mut(entry..=entry + Patch::SPARE) {
        spare.fill(*last);
    }
}
