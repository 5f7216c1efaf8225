//! The planner shares the bytes that it should. That its plans are safe is a property in `generated.rs`.

use cbm_format::op::{Activation, Along, Binary, BinaryFn, Conv, Op, Pool, Span, Window};
use cbm_format::{ElementType, ErrorKind, TensorType};
use cbm_writer::plan::{Step, order};
use cbm_writer::{Builder, Constant, Error, Goal, GraphBuilder, Handle, Plan, Scratch};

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
fn a_slice_keeps_only_its_own_rows_alive() {
    let arena_len = |goal| {
        let plan = plan(goal, |graph| {
            let x = input(graph, [64, 4])?;
            let row = graph.node(Op::Slice(&[Span::new(0, 1, 1), Span::new(0, 1, 4)]), &[x])?;
            graph.node(Op::Slice(&[Span::new(0, 0, 64), Span::new(0, 1, 4)]), &[row])
        });
        plan.unwrap().arena_len
    };
    assert_eq!([Goal::Speed, Goal::Memory].map(arena_len), [1024 + 16; 2]);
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

const LINE: u32 = 16 * 4 * 4;
const IMAGE: u32 = 32 * LINE;

fn image(graph: &mut GraphBuilder<'_, '_>) -> Result<Handle, Error> {
    graph.input(TensorType::new(ElementType::F32, [1, 32, 16, 4]))
}

/// A 3×3 window that keeps the image's size, and so must trail by two lines.
fn blur(graph: &mut GraphBuilder<'_, '_>, x: Handle) -> Result<Handle, Error> {
    let window = Window { pad_before: [1.into(); 2], pad_after: [1.into(); 2], ..Window::default() };
    graph.node(Op::AveragePool(Pool { window, size: [3.into(); 2] }), &[x])
}

fn pointwise(graph: &mut GraphBuilder<'_, '_>, x: Handle, channels: u32) -> Result<Handle, Error> {
    let inputs = graph.type_of(x)?.shape.row_len();
    let weights =
        graph.constant(Constant::new([channels, 1, 1, inputs], &[1f32; 16][..(channels * inputs) as usize]))?;
    let bias = graph.constant(Constant::new([channels], &[0f32; 4][..channels as usize]))?;
    graph.node(Op::Conv(Conv::default()), &[x, weights, bias])
}

#[test]
fn outputs_trail_their_inputs_unless_speed_is_the_goal() {
    let arena_len = |goal| {
        let plan = plan(goal, |graph| (0..3).try_fold(image(graph)?, |x, _| blur(graph, x)));
        plan.unwrap().arena_len
    };
    assert_eq!(
        [Goal::Speed, Goal::Balance, Goal::Memory].map(arena_len),
        [2 * IMAGE, IMAGE + 6 * LINE, IMAGE + 6 * LINE]
    );
}

#[test]
fn a_pointwise_convolution_trails_by_one_pixel() {
    let plan = plan(Goal::Memory, |graph| image(graph).and_then(|x| pointwise(graph, x, 4)));
    assert_eq!(plan.unwrap().arena_len, IMAGE + 4 * 4);
}

#[test]
fn a_long_chain_climbs_back_wherever_its_tensors_are_small() {
    let plan = plan(Goal::Memory, |graph| {
        (0..50).try_fold(image(graph)?, |x, _| {
            let narrow = blur(graph, x).and_then(|x| pointwise(graph, x, 1))?;
            blur(graph, narrow).and_then(|x| pointwise(graph, x, 4))
        })
    });
    assert!(plan.unwrap().arena_len <= IMAGE + 3 * LINE);
}

#[test]
fn scratch_takes_the_room_under_the_peak_and_raises_it_only_a_little() {
    let sizes = |goal, ideal| {
        let plan = plan(goal, |graph| {
            let x = computed(graph, [16, 16])?;
            let row = graph.node(Op::Slice(&[Span::new(0, 2, 2), Span::new(0, 1, 4)]), &[x])?;
            let y = graph.node(Op::Transpose(&[1, 0]), &[row])?;
            [x, y].into_iter().try_for_each(|node| graph.set_scratch(node, Scratch { least: 16, ideal })).map(|()| y)
        });
        plan.map(|plan| [plan.arena_len, plan.entries[1].scratch_len.get(), plan.entries[3].scratch_len.get()]).unwrap()
    };
    assert_eq!(sizes(Goal::Speed, 512), [2048 + 512, 512, 512]);
    assert_eq!(sizes(Goal::Memory, 512), [2048 + 16, 16, 512]);
    assert_eq!(sizes(Goal::Memory, 96), [2048 + 96, 96, 96]);
    assert_eq!(sizes(Goal::Within(2100), 96), [2048 + 16, 16, 96]);
}

/// Steps that write these numbers of bytes from these inputs, and share none.
fn steps(nodes: &[(u32, &[usize])]) -> Vec<Step<'static>> {
    let step = |&(len, inputs): &(u32, &[usize])| Step {
        op: (!inputs.is_empty()).then_some(Op::MatMul),
        inputs: inputs.iter().copied().map(Some).collect(),
        ..Step::input(TensorType::new(ElementType::U8, [len]))
    };
    nodes.iter().map(step).collect()
}

#[test]
fn the_branch_that_leaves_less_behind_runs_first() {
    let branches = |second_peak| steps(&[(1, &[]), (50, &[0]), (second_peak, &[0]), (1, &[2]), (1, &[1, 3])]);
    assert_eq!(order(&branches(100), &[4]), [0, 2, 3, 1, 4]);
    assert_eq!(order(&branches(1), &[4]), [0, 1, 2, 3, 4], "an order that is as good as any stays");
}

#[test]
fn residual_blocks_of_many_widths_pack_close_to_their_widest() {
    let plan = plan(Goal::Within(0), |graph| {
        let x = graph.input(TensorType::new(ElementType::F32, [1, 32, 16, 1]))?;
        [2, 4, 3, 4, 4, 2, 3].into_iter().cycle().take(40).try_fold(x, |x, channels| {
            let wide = pointwise(graph, x, channels)?;
            let blurred = blur(graph, wide)?;
            let narrow = pointwise(graph, blurred, 1)?;
            [wide, blurred, narrow].into_iter().try_for_each(|node| graph.set_scratch(node, 40 * channels))?;
            graph.node(Op::Binary(Binary::of(BinaryFn::ADD)), &[narrow, x])
        })
    });
    assert!(plan.unwrap().arena_len <= IMAGE + IMAGE / 4 + 3 * LINE);
}
