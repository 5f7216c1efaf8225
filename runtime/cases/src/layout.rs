//! Builds a graph around a node: where its operands lie, how its weights are packed, and how much scratch it has.

use cbm_runtime::Needs;
use cbm_runtime::format::op::*;
use cbm_runtime::format::plan::Overlap;
use cbm_runtime::format::{ElementType, Packing, Shape, TensorType};
use cbm_writer::{Constant, Error, Goal, GraphBuilder, Handle, Plan};
use fastrand::Rng;

use crate::subject::Subject;
use crate::values::pick;

pub(crate) type NeedsOf = fn(&Op<'_>, &[TensorType], &TensorType) -> Needs;

pub(crate) fn build(
    rng: &mut Rng,
    mut graph: GraphBuilder<'_, '_>,
    subject: &Subject,
    needs: NeedsOf,
    most_followers: usize,
) -> Result<(), Error> {
    let op = subject.op.get();
    let types: Vec<_> = subject.activations.iter().copied().chain(subject.constants.iter().map(|c| c.0)).collect();
    let output_type = op.output_type(types.iter().copied().map(Operand::constant), subject.quantization)?;
    let Needs { packing, adds_pairs, least_scratch: least, ideal_scratch: ideal } = needs(&op, &types, &output_type);
    let op = if adds_pairs != (rng.u8(..16) == 0) { op.adding_pairs() } else { op };
    let lead = match op.overlap(true, &types[0], &output_type) {
        Overlap::Trailing(lead) if rng.bool() => Some(lead),
        _ => None,
    };

    // Graph inputs come before all nodes. An input with spare channels is cut to size by a view, which has gaps.
    let spare = |rng: &mut Rng| if lead.is_some() { 0 } else { pick(rng, &[0, 0, 1, 4]) };
    let sources = subject.activations.iter().map(|ty| graph.input(with_row_len(ty, ty.shape.row_len() + spare(rng))));
    let sources = sources.collect::<Result<Vec<_>, _>>()?;
    let is_filter = matches!(op, Op::Conv(_) | Op::Dense(_) | Op::QConv(..) | Op::QDense(..));
    let may_be_followed = is_filter && lead.is_none() && most_followers > 0;
    let has_depthwise =
        may_be_followed && matches!((op, &*types[1].shape), (Op::Conv(_), [_, 1, 1, _])) && rng.u8(..4) > 0;
    let followers = if may_be_followed && !has_depthwise { rng.usize(..=most_followers) } else { 0 };
    let neighbour = Some(spare(rng)).filter(|&channels| channels > 0 && !has_depthwise);
    let like_output = |channels| graph.input(with_row_len(&output_type, channels));
    let neighbour = neighbour.map(like_output).transpose()?;
    let residual = (followers > 0).then(|| graph.input(output_type)).transpose()?;

    let mut inputs = Vec::new();
    for (source, ty) in sources.into_iter().zip(&subject.activations) {
        inputs.push(prepare(rng, &mut graph, source, ty, subject)?);
    }
    for (index, (ty, bytes)) in subject.constants.iter().enumerate() {
        let others = [Packing::blocked(2, 1), Packing::blocked(4, 1), Packing::blocked(4, 4), Packing::blocked(3, 2)];
        let packing = if rng.u8(..8) == 0 { pick(rng, &others) } else { packing };
        let constant = Constant::from_bytes(*ty, bytes.clone());
        inputs.push(graph.constant(if index == 0 && op.macs(ty, &output_type) > 0 {
            constant.packed(packing)?
        } else {
            constant
        })?);
    }
    let mut output = graph.quantized_node(op, &inputs, subject.quantization)?;
    let between = rng.u32(least..=ideal);
    // Small 8-bit layers do not ask for what Winograd's transform takes, but use it if it is there.
    let may_transform = most_followers > 0 && matches!(op, Op::QConv(..)) && op.macs(&types[1], &output_type) > 400_000;
    let ideal = if may_transform { ideal.max(600_000) } else { ideal };
    let scratch =
        pick(rng, &[ideal, ideal, ideal, ideal, least, least, between, between, least.saturating_sub(1), 0, 3000]);
    graph.set_scratch(output, scratch)?;

    // The filter's own input is a residual too, if it has the type, and then may not be overwritten early.
    let residuals: Vec<_> =
        residual.into_iter().chain((types[0].shape == output_type.shape).then_some(inputs[0])).collect();
    if has_depthwise {
        output = follow_with_depthwise(rng, &mut graph, output, needs)?;
    }
    for _ in 0..followers {
        let residual = pick(rng, &residuals);
        output = follow(rng, &mut graph, output, residual)?;
    }

    if let Some(neighbour) = neighbour {
        let axis = output_type.shape.rank() as u8 - 1;
        output = graph.node(Op::Concat(Along { axis }), &[output, neighbour])?;
    }
    let mut plan = graph.plan(&[output], Goal::Speed)?;
    if let Some(lead) = lead {
        trail(&mut plan, lead + output_type.element.size() * pick(rng, &[0, 0, 1, 16]));
    }
    graph.finish_with_plan(&[output], plan)
}

/// Adds an elementwise node that keeps the type, and that a filter may run together with itself.
fn follow(rng: &mut Rng, graph: &mut GraphBuilder<'_, '_>, x: Handle, mut residual: Handle) -> Result<Handle, Error> {
    let ty = graph.type_of(x)?;
    if ty.element.is_float() && rng.u8(..3) == 0 {
        residual = graph.constant(floats(
            rng,
            Shape::new((1..ty.shape.rank()).map(|_| 1).chain([ty.shape.row_len()])).expect("the rank is the same"),
        ))?;
    }
    let both = pick(rng, &[[x, residual], [residual, x]]);
    let table = Constant::collect([256], (0..256).map(|_| rng.i8(..)));
    let (half, output) = (Rescale::new(1 << 30, 0), Rescale::new(rng.i32(1 << 30..), -19));
    let add = QAdd { a: half, b: Rescale::new(rng.i32(1 << 30..), -1), output, clamp: Clamp::default(), subtract: 0 };
    match (ty.element.is_float(), rng.bool()) {
        (true, true) => graph.node(Op::Binary(Binary { function: BinaryFn::SUB, activation: Activation::NONE }), &both),
        (true, false) => graph.node(Op::Unary(Activation::new(UnaryFn::LEAKY_RELU, 0.5, 0.0)), &[x]),
        (false, true) => graph.quantized_node(Op::QAdd(add), &both, ty.quantization),
        (false, false) => {
            let table = graph.constant(table)?;
            graph.quantized_node(Op::Lookup, &[x, table], ty.quantization)
        }
    }
}

/// Adds a depthwise layer, which a pointwise one may run together with itself.
fn follow_with_depthwise(
    rng: &mut Rng,
    graph: &mut GraphBuilder<'_, '_>,
    x: Handle,
    needs: NeedsOf,
) -> Result<Handle, Error> {
    let (ty, taps) = (graph.type_of(x)?, pick(rng, &[3u16, 3, 5]));
    let (channels, stride) = (ty.shape.row_len(), [pick(rng, &[1u16, 2]).into(); 2]);
    let pad_before = [(); 2].map(|()| pick(rng, &[0, taps / 2, taps / 2, taps + 1]).into());
    let window = Window { pad_before, pad_after: [(taps - 1).into(); 2], stride, ..Window::default() };
    let activation = pick(rng, &[Activation::RELU, Activation::of(UnaryFn::SILU)]);
    let op = Op::Conv(Conv { window, groups: channels.into(), activation });
    let shapes = [Shape::from([channels, taps.into(), taps.into(), 1]), [channels].into()];
    let types = [ty, ty.with_shape(shapes[0]), ty.with_shape(shapes[1])];
    let packing = needs(&op, &types, &op.output_type(types.into_iter().map(Operand::constant), None)?).packing;
    let [weights, bias] = shapes.map(|shape| floats(rng, shape));
    let inputs = [x, graph.constant(weights.packed(packing)?)?, graph.constant(bias)?];
    graph.node(op, &inputs)
}

fn floats(rng: &mut Rng, shape: Shape) -> Constant<'static> {
    Constant::collect(shape, (0..shape.elements()).map(|_| rng.f32() / 2.0 - 0.25))
}

fn with_row_len(ty: &TensorType, len: u32) -> TensorType {
    ty.with_shape(ty.shape.with(ty.shape.rank() - 1, len).expect("it has a last axis"))
}

/// Cuts a graph input to `ty`, and maps its random bytes to the case's kind of values.
fn prepare(
    rng: &mut Rng,
    graph: &mut GraphBuilder<'_, '_>,
    mut x: Handle,
    ty: &TensorType,
    subject: &Subject,
) -> Result<Handle, Error> {
    let spare = graph.type_of(x)?.shape.row_len() - ty.shape.row_len();
    if spare > 0 {
        let mut spans: Vec<_> = ty.shape.iter().map(|&len| Span::new(0, 1, len)).collect();
        spans[ty.shape.rank() - 1].start = pick(rng, &[0, spare]).into();
        x = graph.node(Op::Slice(&spans), &[x])?;
    }
    if ty.element != ElementType::I8 {
        return Ok(x);
    }
    let table = graph.constant(Constant::collect([256], (0..256).map(|_| subject.values.byte(rng))))?;
    graph.quantized_node(Op::Lookup, &[x, table], ty.quantization)
}

/// Lays a chain out as the last node's scratch, then its output, then `lead` bytes into that all the other tensors.
fn trail(plan: &mut Plan, lead: u32) {
    let (output, inputs) = plan.entries.split_last_mut().expect("the graph has a node");
    let input_offset = (output.scratch_len.get() + lead).next_multiple_of(16);
    inputs.iter_mut().for_each(|input| input.offset = input_offset.into());
    (output.offset, output.scratch_offset) = ((input_offset - lead).into(), 0.into());
    plan.arena_len = plan.entries.iter().map(|entry| entry.region().end()).max().unwrap_or(0);
}
