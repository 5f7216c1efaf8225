//! Operators that slide a filter over a channels-last image.

use cbm_writer::format::TensorType;
use cbm_writer::format::op::{BinaryFn, Conv, Op, PadMode, Pool, Window};
use cbm_writer::format::wire::U16;

use super::{Graph, Id};
use crate::network::problem::Result;

/// How a filter moves along one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) taps: i64,
    pub(crate) stride: i64,
    pub(crate) dilation: i64,
    pub(crate) padding: [i64; 2],
}

impl Axis {
    /// The height of a 1-D operator.
    pub(crate) const FLAT: Self = Self { taps: 1, stride: 1, dilation: 1, padding: [0, 0] };

    /// An axis with no padding. Sizes are checked here, so that arithmetic on them cannot overflow.
    pub(crate) fn new(taps: i64, stride: i64, dilation: i64) -> Result<Self> {
        let is_in_range = [taps, stride, dilation].iter().all(|size| (1..=u16::MAX.into()).contains(size));
        require!(is_in_range, "size {taps}, stride {stride} and dilation {dilation} must each be from 1 to 65535");
        Ok(Self { taps, stride, dilation, padding: [0, 0] })
    }

    /// The distance that the filter spans.
    pub(crate) fn reach(&self) -> i64 {
        (self.taps - 1) * self.dilation + 1
    }

    /// Pads so that `size` inputs give one output per stride. An odd one goes at the end, unless `odd_first`.
    pub(crate) fn same(self, size: u32, odd_first: bool) -> Self {
        let outputs = i64::from(size.div_ceil(self.stride as u32));
        self.sharing(((outputs - 1) * self.stride + self.reach() - i64::from(size)).max(0), odd_first)
    }

    /// Shares `total` padding between the two ends.
    pub(crate) fn sharing(self, total: i64, odd_first: bool) -> Self {
        let before = (total + i64::from(odd_first)).div_euclid(2);
        Self { padding: [before, total - before], ..self }
    }

    /// The size of a transposed convolution of `size` inputs, before the padding is cropped.
    pub(crate) fn spread(&self, size: u32) -> i64 {
        (i64::from(size) - 1) * self.stride + self.reach()
    }
}

/// How a filter moves: vertically, then horizontally.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sliding(pub(crate) [Axis; 2]);

impl Sliding {
    pub(crate) fn window(&self) -> Result<Window> {
        Ok(Window {
            stride: self.pair(|axis| axis.stride)?,
            dilation: self.pair(|axis| axis.dilation)?,
            pad_before: self.pair(|axis| axis.padding[0])?,
            pad_after: self.pair(|axis| axis.padding[1])?,
        })
    }

    pub(crate) fn pool(&self) -> Result<Pool> {
        Ok(Pool { window: self.window()?, size: self.pair(|axis| axis.taps)? })
    }

    fn pair(&self, field: fn(&Axis) -> i64) -> Result<[U16; 2]> {
        let narrow = |axis| u16::try_from(field(axis)).map_err(|_| format!("{} is not from 0 to 65535", field(axis)));
        Ok([narrow(&self.0[0])?.into(), narrow(&self.0[1])?.into()])
    }
}

/// The height and width of a pool's or a convolution's filter. Only a convolution reads `weights`.
pub(crate) fn filter_size(op: &Op<'_>, weights: &TensorType) -> Option<[u32; 2]> {
    match (op, &*weights.shape) {
        (Op::MaxPool(pool) | Op::AveragePool(pool) | Op::QMaxPool(pool) | Op::QAveragePool(pool), _) => {
            Some(pool.size.map(|taps| taps.get().into()))
        }
        (Op::Conv(_) | Op::QConv(..), &[_, height, width, _]) => Some([height, width]),
        _ => None,
    }
}

impl Graph {
    /// The weights are `[outputs, height, width, inputs per group]`, from which the number of groups follows.
    pub(crate) fn conv(&mut self, x: Id, weights: Id, bias: Option<Id>, window: Window) -> Result<Id> {
        let bias = self.bias_for(weights, bias)?;
        let groups = self.groups(x, weights).into();
        self.node(Op::Conv(Conv { window, groups, ..Conv::default() }), &[x, weights, bias])
    }

    pub(crate) fn groups(&self, x: Id, weights: Id) -> u32 {
        self.shape(x).row_len().checked_div(self.shape(weights).row_len()).unwrap_or(0)
    }

    /// `x * (bias + alpha * m) ^ -beta`, where `m` is the mean square of the `size` nearest entries of `axis`.
    pub(crate) fn local_response(
        &mut self,
        x: Id,
        axis: usize,
        size: i64,
        [alpha, beta, bias]: [f32; 3],
    ) -> Result<Id> {
        let (shape, across) = (self.shape(x), Axis::new(size, 1, 1)?);
        // The mean is an average pool, with that axis as its height.
        let squares = self.binary(BinaryFn::MUL, x, x)?;
        let dims = [shape[..axis].iter().product(), shape[axis], 1, shape[axis + 1..].iter().product()];
        let squares = self.reshape(squares, &dims)?;
        let margins = [[0, 0], across.same(shape[axis], false).padding, [0, 0], [0, 0]];
        let padded = self.pad(squares, &margins, PadMode::CONSTANT, None)?;
        let mean = self.node(Op::AveragePool(Sliding([across, Axis::FLAT]).pool()?), &[padded])?;
        let mut factor = self.reshape(mean, &shape)?;
        for (function, number) in [(BinaryFn::MUL, alpha), (BinaryFn::ADD, bias), (BinaryFn::POW, -beta)] {
            factor = self.binary_scalar(function, factor, number.into())?;
        }
        self.binary(BinaryFn::MUL, x, factor)
    }

    /// A transposed convolution, whose padding crops the output.
    pub(crate) fn conv_transpose(&mut self, x: Id, weights: Id, bias: Option<Id>, sliding: Sliding) -> Result<Id> {
        let bias = self.bias_for(weights, bias)?;
        self.conv_transpose_with(x, weights, None, sliding, |graph, phased, window| {
            let (channels, phases) = (graph.len(bias) as u32, graph.shape(phased)[0] / graph.len(bias) as u32);
            let column = graph.reshape(bias, &[channels, 1])?;
            let bias = graph.expand(column, &[channels, phases])?;
            graph.conv(x, phased, Some(bias), window)
        })
    }

    /// The outputs at one phase of the stride are an ordinary convolution of the input. So `conv` is given weights
    /// with a channel for each phase of each channel, and the phases are then interleaved. No zeros are inserted
    /// into the input. `zero` is the weight that adds nothing, if that is not 0.
    pub(crate) fn conv_transpose_with(
        &mut self,
        x: Id,
        weights: Id,
        zero: Option<Id>,
        Sliding(axes): Sliding,
        conv: impl FnOnce(&mut Self, Id, Window) -> Result<Id>,
    ) -> Result<Id> {
        let ([batch, height, width, _], [channels, _, _, depth]) = (self.dims(x)?, self.dims(weights)?);
        let [y, x] = [Phases::new(axes[0], height)?, Phases::new(axes[1], width)?];

        let mut phased = self.pad(weights, &[[0, 0], [0, 1], [0, 1], [0, 0]], PadMode::CONSTANT, zero)?;
        for (axis, phases) in [(1, &y), (2, &x)] {
            self.spend_bytes(u64::from(phases.count) * u64::from(phases.taps) * 4)?;
            phased = self.take(phased, axis, &phases.weight_indices())?;
        }
        let split = [channels, y.count, y.taps, x.count, x.taps, depth];
        let merged = [channels * y.count * x.count, y.taps, x.taps, depth];
        let phased = self.regroup(phased, &split, &[0, 1, 3, 2, 4, 5], &merged)?;

        let result = conv(self, phased, Sliding([y.conv, x.conv]).window()?)?;
        let [_, lines, columns, _] = self.dims(result)?;
        let split = [batch, lines, columns, channels, y.count, x.count];
        let merged = [batch, lines * y.count, columns * x.count, channels];
        let image = self.regroup(result, &split, &[0, 1, 4, 2, 5, 3], &merged)?;
        let image = self.slice_axis(image, 1, y.skipped, y.len)?;
        self.slice_axis(image, 2, x.skipped, x.len)
    }
}

/// One axis of a transposed convolution, as `count` ordinary ones with `taps` each.
struct Phases {
    source: Axis,
    count: u32,
    taps: u32,
    conv: Axis,
    /// The part of the interleaved result that is the output.
    skipped: u32,
    len: u32,
}

impl Phases {
    fn new(source: Axis, size: u32) -> Result<Self> {
        let Axis { stride, padding: [before, after], .. } = source;
        let len = u32::try_from(source.spread(size) - before - after).ok().filter(|&len| len > 0);
        let len = len.ok_or("the padding of a transposed convolution leaves no output")?;
        let taps = (source.reach() + stride - 1) / stride;
        let first = before.div_euclid(stride).min(taps - 1);
        let end = (before + i64::from(len) + stride - 1).div_euclid(stride);
        let conv = Axis { padding: [taps - 1 - first, (end - i64::from(size)).max(0)], ..Axis::new(taps, 1, 1)? };
        Ok(Self {
            source,
            count: stride as u32,
            taps: taps as u32,
            conv,
            skipped: (before - first * stride) as u32,
            len,
        })
    }

    /// For each tap of each phase, the source's tap; one past the last where there is none.
    fn weight_indices(&self) -> Vec<i32> {
        let Axis { taps, stride, dilation, .. } = self.source;
        let distances =
            (0..stride).flat_map(|phase| (0..self.taps).rev().map(move |back| phase + i64::from(back) * stride));
        distances
            .map(|distance| if distance % dilation == 0 { (distance / dilation).min(taps) } else { taps } as i32)
            .collect()
    }
}
