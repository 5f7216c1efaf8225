//! The planner shares the bytes that it should. That its plans are safe is a property in `generated.rs`.

use cbm_format::op::{Activation, Along, Op, Span};
use cbm_format::{ElementType, ErrorKind, TensorType};
use cbm_writer::{Builder, Error, Goal, GraphBuilder, Handle, Plan};

/// The plan of the graph that `build` makes, once the validator has accepted it.
fn plan(goal: Goal, build: impl FnOnce(&mut GraphBuilder<'_, '_>) -> Result<Handle, Error>) -> Result<Plan, Error> {
    let mut builder = Builder::new();
    let mut graph = builder.graph("main");
    let outputs = [build(&mut graph)?];
    let plan = graph.plan(&outputs, goal)?;
    graph.finish_with_plan(&outputs, plan.clone())?;
    builder.encode().map(|_| plan)
}

fn input(graph: &mut GraphBuilder<'_, '_>, shape: [u32; 2]) -> Result<Handle, Error> {
    graph.input(TensorType::new(ElementType::F32, shape))
}

/// The output of a node that cannot share its input's bytes.
fn computed(graph: &mut GraphBuilder<'_, '_>, shape: [u32; 2]) -> Result<Handle, Error> {
    let x = input(graph, shape)?;
    graph.node(Op::Transpose(&[0, 1]), &[x])
}

fn concat(graph: &mut GraphBuilder<'_, '_>, axis: u8, parts: &[Handle]) -> Result<Handle, Error> {
    graph.node(Op::Concat(Along { axis }), parts)
}

fn view_count(plan: &Plan) -> usize {
    plan.entries.iter().filter(|entry| entry.is_view == 1).count()
}

#[test]
fn chain_needs_only_its_largest_pair() {
    let plan = plan(Goal::Speed, |graph| {
        let x = input(graph, [1, 16])?;
        [64, 32, 48, 8]
            .into_iter()
            .try_fold(x, |x, len| graph.node(Op::Slice(&[Span::new(0, 1, 1), Span::new(0, 0, len)]), &[x]))
    });
    assert_eq!(plan.unwrap().arena_len, 4 * (64 + 32));
}

#[test]
fn reshapes_and_elementwise_nodes_take_no_memory() {
    let plan = plan(Goal::Speed, |graph| {
        let x = input(graph, [4, 4])?;
        let flat = graph.node(Op::Reshape(&[16.into()]), &[x])?;
        graph.node(Op::Unary(Activation::RELU), &[flat])
    });
    assert_eq!(plan.unwrap().arena_len, 64);
}

#[test]
fn flattened_parts_are_written_into_their_concatenation() {
    let plan = plan(Goal::Speed, |graph| {
        let parts = [computed(graph, [2, 3])?, computed(graph, [3, 2])?];
        let flat = parts.map(|part| graph.node(Op::Reshape(&[1.into(), 6.into()]), &[part]).unwrap());
        concat(graph, 1, &flat)
    });
    assert_eq!(view_count(&plan.unwrap()), 3);
}

#[test]
fn reshaped_single_row_is_not_put_between_the_rows_of_another_tensor() {
    let plan = plan(Goal::Speed, |graph| {
        let (left, folded, lower) = (computed(graph, [3, 6])?, computed(graph, [2, 3])?, computed(graph, [2, 6])?);
        let row = graph.node(Op::Reshape(&[1.into(), 6.into()]), &[folded])?;
        let right = concat(graph, 0, &[row, lower])?;
        concat(graph, 1, &[left, right])
    });
    assert_eq!(view_count(&plan.unwrap()), 2);
}

#[test]
fn memory_goal_copies_a_slice_that_would_keep_a_large_tensor_alive() {
    let arena_len = |goal| {
        let plan = plan(goal, |graph| {
            let x = input(graph, [64, 4])?;
            let row = graph.node(Op::Slice(&[Span::new(0, 1, 1), Span::new(0, 1, 4)]), &[x])?;
            graph.node(Op::Slice(&[Span::new(0, 0, 64), Span::new(0, 1, 4)]), &[row])
        });
        plan.unwrap().arena_len
    };
    assert_eq!([Goal::Speed, Goal::Memory].map(arena_len), [2048, 1024 + 16]);
}

#[test]
fn offsets_near_the_limit_do_not_overflow() {
    let (rows, columns) = (16_383, 32_768);
    let corner = plan(Goal::Speed, |graph| {
        let x = input(graph, [rows, columns])?;
        graph.node(Op::Slice(&[Span::new(rows - 1, 1, 1), Span::new(columns - 1, 1, 1)]), &[x])
    });
    assert_eq!(corner.unwrap().entries[1].offset, 4 * (rows * columns - 1));
    assert_eq!(plan(Goal::Memory, |graph| computed(graph, [rows, columns])), Err(ErrorKind::TensorTooLarge.into()));
}
