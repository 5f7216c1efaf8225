//! The three transforms, at the points 0, 1, -1, 2, -2 and infinity. All their factors are whole numbers.

use core::mem::MaybeUninit;

/// The side of a square of outputs, and of the inputs under it.
pub(super) const OUT: usize = 4;
pub(super) const IN: usize = 6;
/// Whole factors make each output this many times too large.
pub(super) const GAIN: u16 = 24 * 24;

/// Arithmetic on vectors of type `T`.
pub(super) trait Ring<T>: Copy {
    fn add(self, a: T, b: T) -> T;
    fn sub(self, a: T, b: T) -> T;
    fn times(self, x: T, factor: i16) -> T;

    #[inline(always)]
    fn add_times(self, base: T, x: T, factor: i16) -> T {
        if factor < 0 { self.sub(base, self.times(x, -factor)) } else { self.add(base, self.times(x, factor)) }
    }
}

/// Applies `transform` along each line of a square, and then down each column, which `put` is given.
#[inline(always)]
pub(super) fn both_ways<T: Copy, const FROM: usize, const TO: usize>(
    get: impl Fn(usize, usize) -> T,
    transform: impl Fn([T; FROM]) -> [T; TO],
    put: impl Fn(usize, [T; TO]),
) {
    let mut lines = [MaybeUninit::<[T; TO]>::uninit(); FROM];
    for (i, transformed) in lines.iter_mut().enumerate() {
        let mut line = [get(i, 0); FROM];
        for (j, value) in line.iter_mut().enumerate().skip(1) {
            *value = get(i, j);
        }
        transformed.write(transform(line));
    }
    for j in 0..TO {
        // SAFETY: every line has been written, and has this many values.
        let value = |i: usize| unsafe { lines.as_ptr().add(i).cast::<T>().add(j).read() };
        let mut column = [value(0); FROM];
        for (i, slot) in column.iter_mut().enumerate() {
            *slot = value(i);
        }
        put(j, transform(column));
    }
}

/// It makes a value up to 12 times as large. The last point's factor of 24 is shared with the outputs, to keep it so.
#[inline(always)]
pub(super) fn of_weights<T: Copy>(r: impl Ring<T>, [a, b, c]: [T; 3]) -> [T; IN] {
    let (at_one, at_two) = (r.times(r.add(a, c), -4), r.add_times(a, c, 4));
    let ([p1, p2], [p3, p4]) = (plus_minus(r, at_one, b, -4), plus_minus(r, at_two, b, 2));
    [r.times(a, 6), p1, p2, p3, p4, r.times(c, 6)]
}

/// It makes a value up to 10 times as large.
#[inline(always)]
pub(super) fn of_inputs<T: Copy>(r: impl Ring<T>, [a, b, c, d, e, f]: [T; IN]) -> [T; IN] {
    let (even, odd) = (r.add_times(e, c, -4), r.add_times(d, b, -4));
    let (near_even, near_odd) = (r.sub(e, c), r.sub(d, b));
    let [p3, p4] = plus_minus(r, near_even, near_odd, 2);
    let (first, last) = (r.add_times(near_even, r.sub(a, c), 4), r.add_times(r.sub(f, d), near_odd, -4));
    [first, r.add(even, odd), r.sub(even, odd), p3, p4, last]
}

#[inline(always)]
pub(super) fn of_sums<T: Copy>(r: impl Ring<T>, [p0, p1, p2, p3, p4, p5]: [T; IN]) -> [T; OUT] {
    let (even_one, odd_one, even_two, odd_two) = (r.add(p1, p2), r.sub(p1, p2), r.add(p3, p4), r.sub(p3, p4));
    [
        r.add(r.add(p0, even_one), even_two),
        r.add_times(odd_one, odd_two, 2),
        r.add_times(even_one, even_two, 4),
        r.add_times(odd_one, r.add_times(p5, odd_two, 2), 4),
    ]
}

#[inline(always)]
fn plus_minus<T: Copy>(r: impl Ring<T>, base: T, x: T, factor: i16) -> [T; 2] {
    [r.add_times(base, x, factor), r.add_times(base, x, -factor)]
}
