//! What a filter does to each patch of outputs while it is in the cache: its activation, then the nodes that follow.
//!
//! Each node's output is still written, so the arena ends as if they had run one by one.

use core::ops::Range;

use super::elementwise::Function;
use super::isa::Isa;
use super::node::{Address, Follower, Node, Tensor};
use super::plane::{Axis, PerOperand, Plane};
use crate::format::op::Activation;

/// Enough for an activation, a residual addition, and an activation after that.
const MOST_STEPS: usize = 3;

#[derive(Clone, Copy)]
struct Step<'s> {
    function: Function<'s>,
    starts: PerOperand<Address>,
    pitches: PerOperand<isize>,
    element_sizes: PerOperand<isize>,
}

impl<'s> Step<'s> {
    fn new(function: Function<'s>, tensors: PerOperand<&Tensor<'_>>) -> Self {
        Self {
            function,
            starts: tensors.map(|tensor| tensor.start),
            pitches: tensors.map(|tensor| if tensor.rows == 1 { 0 } else { tensor.pitch as isize }),
            element_sizes: tensors.map(|tensor| tensor.element_size() as isize),
        }
    }
}

pub(super) struct Epilogue<'e> {
    steps: &'e [Option<Step<'e>>],
    apply: &'e (dyn Fn(&Function<'_>, &Plane) + Sync),
}

impl Epilogue<'_> {
    /// Lends `run` the epilogue of a filter of `x`. Gives how many nodes that has taken on.
    pub(super) fn lend<V: Isa>(
        v: V,
        node: &Node<'_>,
        x: &Tensor<'_>,
        activation: Activation,
        run: &dyn Fn(&Epilogue<'_>) -> Option<()>,
    ) -> Option<usize> {
        // SAFETY: only `apply` calls this, with a plane of the function's own operands, which are in step.
        let apply = |function: &Function<'_>, plane: &Plane| unsafe { function.apply(v, plane) };
        let (mut steps, own) = ([None; MOST_STEPS], usize::from(!activation.is_none()));
        if own > 0 {
            steps[0] = Some(Step::new(Function::Unary(activation), [&node.output; 3]));
        }
        let followers = take_on(node, x, steps.get_mut(own..)?);
        run(&Epilogue { steps: &steps, apply: &apply }).map(|()| followers)
    }

    /// Finishes some channels of `lines` stretches of `columns` pixels. They start at `first`, and are `width` apart.
    ///
    /// # Safety
    /// The filter must have written them, and no other thread may have them.
    pub(super) unsafe fn apply(
        &self,
        first: usize,
        [lines, columns]: [usize; 2],
        width: usize,
        channels: &Range<usize>,
    ) {
        let (lines, pixels) = if columns == width { (1, lines * width) } else { (lines, columns) };
        for step in self.steps.iter().map_while(Option::as_ref) {
            let is_dense = step.element_sizes.map(|size| size * channels.len() as isize) == step.pitches;
            let (rows, len) = if is_dense { (1, pixels * channels.len()) } else { (pixels, channels.len()) };
            let (rows, columns) = (Axis { len: rows, steps: step.pitches }, Axis { len, steps: step.element_sizes });
            let whole = Plane { starts: step.starts.map(|start| start.0), rows, columns };
            for line in 0..lines {
                (self.apply)(&step.function, &whole.starting_at(first + line * width, channels.start));
            }
        }
    }
}

/// Fills `steps` with the followers that may start before the filter ends, and gives their number.
///
/// One may if it writes nothing that the filter reads, and all that it touches is in step with what the others do. Then
/// each element meets the nodes in their order, and no other element meets it.
fn take_on<'n>(node: &Node<'n>, x: &Tensor<'_>, steps: &mut [Option<Step<'n>>]) -> usize {
    let mut earlier = [None::<PerOperand<Tensor<'n>>>; MOST_STEPS];
    let mut next = |index: usize| {
        let Follower { op, output, inputs, .. } = (node.followers)(index)?;
        let function = Function::new(&op, &inputs, &output)?;
        let (output, a) = (node.locate(output)?, node.locate(inputs[0])?);
        let tensors = [output, a, if function.is_binary() { node.locate(inputs[1])? } else { a }];
        let suits = |tensor: &Tensor<'_>| {
            let is_per_channel = tensor.operand.constant.is_some()
                && tensor.rows == 1
                && tensor.dims().last() == node.output.dims().last();
            (is_per_channel || tensor.dims() == node.output.dims())
                && tensor.is_in_step_with(&node.output)
                && earlier.iter().flatten().flatten().all(|other| tensor.is_in_step_with(other))
        };
        (tensors.iter().all(suits) && output.is_apart_from(x) && node.spares_scratch(&output)).then_some(())?;
        *earlier.get_mut(index)? = Some(tensors);
        Some(Step::new(function, tensors.each_ref()))
    };
    steps.iter_mut().enumerate().map_while(|(index, step)| next(index).map(|taken| *step = Some(taken))).count()
}
