//! NumPy's arithmetic, in the format's operators.

use cbm_writer::format::op::{
    Activation, ArgMax, Axes, Binary, BinaryFn, Cast, Comparison, Dense, Op, Reduce, ReduceFn, Softmax, UnaryFn,
};
use cbm_writer::format::{ElementType, Quantization};

use super::movement::axis_set;
use super::{Graph, Id};
use crate::network::problem::Result;

impl Graph {
    pub(crate) fn cast(&mut self, x: Id, to: ElementType) -> Result<Id> {
        self.cast_quantized(x, to, None)
    }

    /// Converts the stored values, and declares how they stand for real numbers.
    pub(crate) fn cast_quantized(&mut self, x: Id, to: ElementType, quantization: Option<Quantization>) -> Result<Id> {
        if self.len(x) == 0 {
            let ty = cbm_writer::format::TensorType { element: to, quantization, ..self.ty(x) };
            return self.constant(ty, bytes::Bytes::new());
        }
        self.quantized_node(Op::Cast(Cast { to }), &[x], quantization)
    }

    /// The same stored values, for an operator that ignores mappings. They get one mapping, or none if theirs differ.
    pub(crate) fn alike(&mut self, inputs: &[Id]) -> Result<Vec<Id>> {
        let mut mappings = inputs.iter().filter_map(|&x| self.ty(x).quantization);
        let shared = mappings.next().filter(|&first| mappings.all(|other| other == first));
        let mut relabeled = |x: Id| match self.ty(x) {
            ty if ty.quantization == shared => Ok(x),
            ty => self.cast_quantized(x, ty.element, shared),
        };
        inputs.iter().map(|&x| relabeled(x)).collect()
    }

    pub(crate) fn activate(&mut self, x: Id, activation: Activation) -> Result<Id> {
        if activation.is_none() { Ok(x) } else { self.node(Op::Unary(activation), &[x]) }
    }

    /// A function that has no parameters. Of integers, those that are exact.
    pub(crate) fn unary(&mut self, function: UnaryFn, x: Id) -> Result<Id> {
        match function {
            _ if !self.element(x).is_integer() => self.activate(x, Activation::of(function)),
            UnaryFn::NEGATE => self.binary_scalar(BinaryFn::MUL, x, -1.0),
            UnaryFn::SIGN if self.is_unsigned(x) => self.binary_scalar(BinaryFn::MIN, x, 1.0),
            UnaryFn::SIGN => self.clip(x, -1.0, 1.0),
            UnaryFn::ABS if self.is_unsigned(x) => Ok(x),
            UnaryFn::ABS => self.binary_scalar(BinaryFn::PRELU, x, -1.0),
            _ => refuse!("the input is {}, not floating-point", self.element(x)),
        }
    }

    pub(crate) fn clip(&mut self, x: Id, lowest: f64, highest: f64) -> Result<Id> {
        if self.element(x) == ElementType::F32 {
            return self.activate(x, Activation::new(UnaryFn::CLIP, lowest as f32, highest as f32));
        }
        let raised = if lowest.is_finite() { self.binary_scalar(BinaryFn::MAX, x, lowest)? } else { x };
        if highest.is_finite() { self.binary_scalar(BinaryFn::MIN, raised, highest) } else { Ok(raised) }
    }

    /// An elementwise operator, on inputs whose ranks may differ.
    pub(crate) fn broadcast(
        &mut self,
        op: Op<'_>,
        inputs: &[Id],
        quantization: impl Into<Option<Quantization>>,
    ) -> Result<Id> {
        let rank = inputs.iter().map(|&input| self.rank(input)).max().unwrap_or(0);
        let inputs = inputs.iter().map(|&input| self.with_rank(input, rank)).collect::<Result<Vec<_>>>()?;
        self.quantized_node(op, &inputs, quantization)
    }

    pub(crate) fn binary(&mut self, function: BinaryFn, a: Id, b: Id) -> Result<Id> {
        self.broadcast(Op::Binary(Binary::of(function)), &[a, b], None)
    }

    pub(crate) fn binary_scalar(&mut self, function: BinaryFn, a: Id, b: f64) -> Result<Id> {
        let b = self.scalar_like(a, b)?;
        self.binary(function, a, b)
    }

    /// `a` to the power `b`, with the common exponents made cheap.
    pub(crate) fn power(&mut self, a: Id, b: Id) -> Result<Id> {
        let base = self.with_rank(a, self.rank(b))?;
        match self.scalar(b) {
            Some(1.0) => Ok(base),
            Some(2.0) => self.binary(BinaryFn::MUL, base, base),
            _ if self.element(a) != ElementType::F32 => refuse!("integers can only be squared"),
            Some(0.5) => self.unary(UnaryFn::SQRT, base),
            _ => {
                let exponent = self.cast(b, ElementType::F32)?;
                self.binary(BinaryFn::POW, base, exponent)
            }
        }
    }

    pub(crate) fn compare(&mut self, comparison: Comparison, a: Id, b: Id) -> Result<Id> {
        self.broadcast(Op::Compare(comparison), &[a, b], None)
    }

    pub(crate) fn not(&mut self, x: Id) -> Result<Id> {
        let no = self.scalar_like(x, 0.0)?;
        self.compare(Comparison::EQUAL, x, no)
    }

    pub(crate) fn select(&mut self, condition: Id, if_true: Id, if_false: Id) -> Result<Id> {
        self.broadcast(Op::Select, &[condition, if_true, if_false], None)
    }

    /// Reduces `axes`, which stay with size 1 if `keep` is set.
    pub(crate) fn reduce(&mut self, function: ReduceFn, x: Id, axes: &[i64], keep: bool) -> Result<Id> {
        if self.element(x) == ElementType::BOOL {
            let bytes = self.cast(x, ElementType::U8)?;
            let reduced = self.reduce(function, bytes, axes, keep)?;
            return self.cast(reduced, ElementType::BOOL);
        }
        self.reduce_with(x, axes, keep, |graph, x, axes| graph.node(Op::Reduce(Reduce { function, axes }), &[x]))
    }

    /// Brings `axes` together, if they are not, for `reduce`, which handles only consecutive ones.
    pub(crate) fn reduce_with(
        &mut self,
        x: Id,
        axes: &[i64],
        keep: bool,
        reduce: impl FnOnce(&mut Self, Id, Axes) -> Result<Id>,
    ) -> Result<Id> {
        let shape = self.shape(x);
        let is_reduced = axis_set(axes, shape.rank())?;
        let (reduced, kept): (Vec<u8>, Vec<u8>) = (0..shape.rank() as u8).partition(|&axis| is_reduced[axis as usize]);
        let (Some(&first), Some(&last)) = (reduced.first(), reduced.last()) else { return Ok(x) };
        let result = if (first..=last).map(usize::from).all(|axis| is_reduced[axis] || shape[axis] == 1) {
            reduce(self, x, Axes { first, count: last - first + 1 })?
        } else {
            let gathered = self.transpose(x, &[&kept[..], &reduced].concat())?;
            reduce(self, gathered, Axes { first: kept.len() as u8, count: reduced.len() as u8 })?
        };
        let dims =
            shape.iter().zip(is_reduced).filter_map(|(&dim, gone)| if gone { keep.then_some(1) } else { Some(dim) });
        self.reshape(result, &dims.collect::<Vec<_>>())
    }

    pub(crate) fn arg_max(&mut self, x: Id, search: ArgMax, keep: bool) -> Result<Id> {
        let indices = self.node(Op::ArgMax(search), &[x])?;
        if keep { Ok(indices) } else { self.squeeze(indices, &[search.axis.into()]) }
    }

    pub(crate) fn softmax(&mut self, x: Id, axis: usize, log: bool) -> Result<Id> {
        self.node(Op::Softmax(Softmax { axis: axis as u8, log: log.into() }), &[x])
    }

    /// `x` less its mean over `axes`, divided by its deviation.
    pub(crate) fn standardize(&mut self, x: Id, axes: &[i64], epsilon: f64) -> Result<Standardized> {
        let mean = self.reduce(ReduceFn::MEAN, x, axes, true)?;
        let centered = self.binary(BinaryFn::SUB, x, mean)?;
        let inverse_deviation = self.inverse_root_mean_square(centered, axes, epsilon)?;
        Ok(Standardized { result: self.binary(BinaryFn::MUL, centered, inverse_deviation)?, mean, inverse_deviation })
    }

    pub(crate) fn inverse_root_mean_square(&mut self, x: Id, axes: &[i64], epsilon: f64) -> Result<Id> {
        let squares = self.binary(BinaryFn::MUL, x, x)?;
        let mean = self.reduce(ReduceFn::MEAN, squares, axes, true)?;
        let padded = self.binary_scalar(BinaryFn::ADD, mean, epsilon)?;
        self.inverse_root(padded)
    }

    pub(crate) fn inverse_root(&mut self, x: Id) -> Result<Id> {
        let root = self.unary(UnaryFn::SQRT, x)?;
        self.unary(UnaryFn::RECIPROCAL, root)
    }

    /// `x` divided by its length along `axis`, or by `shortest` if that is more.
    pub(crate) fn normalize_length(&mut self, x: Id, axis: i64, shortest: f64) -> Result<Id> {
        let squares = self.binary(BinaryFn::MUL, x, x)?;
        let sum = self.reduce(ReduceFn::SUM, squares, &[axis], true)?;
        let length = self.unary(UnaryFn::SQRT, sum)?;
        let length = self.clip(length, shortest, f64::INFINITY)?;
        self.binary(BinaryFn::DIV, x, length)
    }

    /// `x` times the transpose of constant `weights`, plus any bias.
    pub(crate) fn dense(&mut self, x: Id, weights: Id, bias: Option<Id>) -> Result<Id> {
        let bias = self.bias_for(weights, bias)?;
        self.node(Op::Dense(Dense::default()), &[x, weights, bias])
    }

    /// One bias for each output channel of `weights`: zeros if there are none.
    pub(super) fn bias_for(&mut self, weights: Id, bias: Option<Id>) -> Result<Id> {
        let is_constant = self.is_constant(weights) && bias.is_none_or(|bias| self.is_constant(bias));
        require!(is_constant, "the weights and the bias must be constant, not computed from an input");
        let channels = self.shape(weights).first().copied().unwrap_or(1);
        match bias {
            Some(bias) => self.reshape(bias, &[channels]),
            None => self.collect([channels], std::iter::repeat(0f32)),
        }
    }

    /// NumPy's `matmul`.
    pub(crate) fn matmul(&mut self, a: Id, b: Id) -> Result<Id> {
        let (a_rank, b_rank) = (self.rank(a), self.rank(b));
        require!(a_rank > 0 && b_rank > 0, "a scalar has no matrix product");
        let b = if b_rank == 1 { self.unsqueeze(b, &[1])? } else { b };
        let product = if self.is_constant(b) && self.rank(b) == 2 {
            let weights = self.transpose_matrices(b)?;
            self.dense(a, weights, None)?
        } else {
            let product = self.broadcast(Op::MatMul, &[a, b], None)?;
            if a_rank == 1 { self.squeeze(product, &[-2])? } else { product }
        };
        if b_rank == 1 { self.squeeze(product, &[-1]) } else { Ok(product) }
    }

    /// `start`, `start + step` and so on, short of `limit`. All three are constant scalars.
    ///
    /// Sources differ in the `precision` with which they count floats: from 0 to 0.3 by 0.1 is 3 or 4 of them.
    pub(crate) fn range(&mut self, [start, limit, step]: [Id; 3], precision: ElementType) -> Result<Id> {
        let (Some(first), Some(end), Some(delta)) = (self.scalar(start), self.scalar(limit), self.scalar(step)) else {
            refuse!("the bounds and the step of a range must be constant scalars")
        };
        let is_single = precision == ElementType::F32 && self.element(start) == precision;
        let rounded = |exact: f64| if is_single { (exact as f32).into() } else { exact };
        let count = rounded(rounded(end - first) / delta).ceil();
        require!(count.is_finite(), "a range from {first} to {end} in steps of {delta} has no end");
        let numbers = self.collect([count as u32], (0..).map(|index: u32| first + f64::from(index) * delta))?;
        self.cast(numbers, self.element(start))
    }

    fn is_unsigned(&self, x: Id) -> bool {
        matches!(self.element(x), ElementType::U8 | ElementType::U16 | ElementType::U32 | ElementType::U64)
    }
}

pub(crate) struct Standardized {
    pub(crate) result: Id,
    pub(crate) mean: Id,
    pub(crate) inverse_deviation: Id,
}
