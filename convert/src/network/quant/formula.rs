//! Integer formulas over whole tensors. Each step is a node of `i64`, so nothing here wraps or saturates unasked.

use std::cell::{OnceCell, RefCell};
use std::ops::{Add, Div, Mul, Sub};

use cbm_writer::format::op::{BinaryFn, Comparison, ReduceFn, Rescale, UnaryFn};
use cbm_writer::format::{ElementType, Quantization};

use super::Output;
use crate::network::ir::{Graph, Id};
use crate::network::problem::{Problem, Result};

/// The graph, while a formula is added to it. The first problem is kept until the end, so that steps can be chained.
pub(super) struct Formula {
    graph: RefCell<Graph>,
    problem: OnceCell<Problem>,
}

/// A value in a formula.
#[derive(Clone, Copy)]
pub(super) struct Wide<'f> {
    formula: &'f Formula,
    id: Id,
}

/// A value or a number.
pub(super) trait Term: Copy {
    fn id(self, graph: &mut Graph) -> Result<Id>;
}

impl Term for Wide<'_> {
    fn id(self, _: &mut Graph) -> Result<Id> {
        Ok(self.id)
    }
}

impl Term for i64 {
    fn id(self, graph: &mut Graph) -> Result<Id> {
        graph.collect([], [self])
    }
}

impl Graph {
    /// The quantised result of `steps`, which counts from the output's zero point.
    pub(super) fn formula(&mut self, output: Output, steps: impl FnOnce(&Formula) -> Wide<'_>) -> Result<Id> {
        let Output { quantization, clamp } = output;
        let graph = RefCell::new(std::mem::replace(self, self.without_values()));
        let formula = Formula { graph, problem: OnceCell::new() };
        let stored = steps(&formula) + i64::from(quantization.zero_point.get());
        let clamped = stored.max(i64::from(clamp.min)).min(i64::from(clamp.max)).id;
        *self = formula.graph.into_inner();
        formula.problem.into_inner().map_or(Ok(()), Err)?;
        self.cast_quantized(clamped, ElementType::I8, Some(quantization))
    }
}

impl Formula {
    /// The stored values of an integer tensor.
    pub(super) fn stored(&self, x: Id) -> Wide<'_> {
        Wide { formula: self, id: x }.then(|graph, x| graph.cast(x, ElementType::I64))
    }

    /// The values of a quantised tensor, counted from its zero point.
    pub(super) fn steps(&self, x: Id) -> Wide<'_> {
        self.stored(x).then(|graph, stored| {
            let Quantization { zero_point, .. } = graph.quantization(x)?;
            graph.binary_scalar(BinaryFn::SUB, stored, zero_point.get().into())
        })
    }
}

impl Wide<'_> {
    fn then(self, step: impl FnOnce(&mut Graph, Id) -> Result<Id>) -> Self {
        let id = step(&mut self.formula.graph.borrow_mut(), self.id).unwrap_or_else(|problem| {
            self.formula.problem.get_or_init(|| problem);
            self.id
        });
        Self { id, ..self }
    }

    fn with(self, function: BinaryFn, other: impl Term) -> Self {
        self.then(|graph, x| other.id(graph).and_then(|other| graph.binary(function, x, other)))
    }

    /// A constant in the same formula.
    pub(super) fn constant(self, value: i64) -> Self {
        self.then(|graph, _| value.id(graph))
    }

    pub(super) fn min(self, other: impl Term) -> Self {
        self.with(BinaryFn::MIN, other)
    }

    pub(super) fn max(self, other: impl Term) -> Self {
        self.with(BinaryFn::MAX, other)
    }

    pub(super) fn sign(self) -> Self {
        self.then(|graph, x| graph.unary(UnaryFn::SIGN, x))
    }

    /// One value for each row.
    pub(super) fn reduce(self, function: ReduceFn) -> Self {
        self.then(|graph, x| graph.reduce(function, x, &[-1], true))
    }

    /// The entry of `table` that each value numbers.
    pub(super) fn look_up(self, table: impl IntoIterator<Item = i64>) -> Self {
        self.then(|graph, x| graph.vector(&Vec::from_iter(table)).and_then(|table| graph.gather(table, 0, x)))
    }

    /// As an `i32`, of a positive value that is alone in its row.
    pub(super) fn leading_zeros(self) -> Self {
        let is_below = self.then(|graph, x| {
            let powers = graph.collect([32], (0..32).map(|bit| 1i64 << bit))?;
            let is_below = graph.compare(Comparison::LESS, x, powers)?;
            graph.cast(is_below, ElementType::I64)
        });
        is_below.reduce(ReduceFn::SUM)
    }

    /// 2 to the power of a value from 0 to 31.
    pub(super) fn exp2(self) -> Self {
        self.look_up((0..32).map(|bit| 1 << bit))
    }

    /// The spec's `multiply`.
    pub(super) fn times(self, other: impl Term) -> Self {
        // Division goes toward zero. Lifting the product above zero first makes it go down, as a shift does.
        (self * other + ((1 << 62) + (1 << 30))) / (1 << 31) - (1 << 31)
    }

    /// Divides by a power of two, with ties rounded away from zero.
    pub(super) fn over(self, divisor: impl Term) -> Self {
        let divisor = self.then(|graph, _| divisor.id(graph));
        (self + self.sign() * (divisor / 2)) / divisor
    }

    /// The spec's `rescale`.
    pub(super) fn rescale(self, by: Rescale) -> Self {
        self.times(i64::from(by.multiplier.get()) << by.shift.max(0)).over(1 << -by.shift.min(0))
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $function:ident,)*) => {$(
        impl<T: Term> $operator<T> for Wide<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(BinaryFn::$function, other)
            }
        }
    )*};
}

arithmetic! { Add add ADD, Sub sub SUB, Mul mul MUL, Div div DIV, }
