//! The decoder on made-up outputs, against a plain reference.

mod common;

use cbm_runtime::format::op::Op;
use cbm_runtime::format::wire::{Resize, U32};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::{Arena, Model, Session};
use cbm_vision::{Bounds, Decoder, Detection, Error, Frame, FrameFormat, Pixels, Placement, Preprocessor, Thresholds};
use cbm_writer::{Builder, Constant};
use proptest::prelude::*;
use proptest::sample::select;

/// Not square, and with more cells than the decoder takes at once.
const SIZE: [u32; 2] = [256, 224];
const CELLS: u32 = 32 * 28 + 16 * 14 + 8 * 7;

/// A decoder for a graph that has such an output, and this many labels.
fn decoder(output: TensorType, labels: usize, task: Option<&str>, thresholds: Thresholds) -> Result<Decoder, Error> {
    let mut builder = Builder::new();
    let zeros = builder.constant(Constant::from_bytes(output, vec![0; output.bytes() as usize])).unwrap();
    let mut graph = builder.graph("main");
    graph.input(TensorType::new(ElementType::U8, [1, 3, SIZE[1], SIZE[0]])).unwrap();
    let dims: Vec<_> = output.shape.iter().map(|&dim| U32::new(dim)).collect();
    let output = graph.node(Op::Reshape(&dims), &[zeros]).unwrap();
    graph.finish(&[output]).unwrap();
    if labels > 0 {
        builder.set_labels(output, vec!["thing"; labels]);
    }
    task.into_iter().for_each(|task| builder.set_metadata("task", task));
    let file = builder.encode().unwrap().to_bytes();
    Decoder::new(Model::open(&file).unwrap().only_graph().unwrap(), thresholds)
}

fn unmoved() -> Placement {
    Placement::new(SIZE, SIZE, Resize::STRETCH).unwrap()
}

/// The textbook method: take the best box that is left, and strike out those that it covers.
fn reference(cells: &[[u8; 7]], thresholds: Thresholds) -> Vec<Detection> {
    let [width, height] = SIZE.map(|side| side as f32);
    let candidate = |cell: &[u8; 7]| {
        let [x, y, w, h, scores @ ..] = cell.map(|steps| f32::from(steps) / 256.0);
        let score = scores.into_iter().fold(0.0, f32::max);
        let class = scores.iter().position(|&other| other == score).unwrap() as u32;
        let (left, right) = ((x - w / 2.0) * width, (x + w / 2.0) * width);
        let bounds = Bounds { left, right, top: (y - h / 2.0) * height, bottom: (y + h / 2.0) * height };
        Detection { class, score, bounds }
    };
    let overlap = |a: Bounds, b: Bounds| {
        let shared =
            (a.right.min(b.right) - a.left.max(b.left)).max(0.0) * (a.bottom.min(b.bottom) - a.top.max(b.top)).max(0.0);
        shared / ((a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top) - shared)
    };
    let mut left: Vec<_> = cells.iter().map(candidate).filter(|found| found.score > thresholds.score).collect();
    let mut kept = Vec::new();
    while let Some(best) = left.iter().copied().reduce(|best, next| if next.score > best.score { next } else { best }) {
        left.retain(|other| other.class != best.class || overlap(best.bounds, other.bounds) <= thresholds.overlap);
        let Bounds { left, top, right, bottom } = best.bounds;
        let bounds =
            Bounds { left: left.max(0.0), top: top.max(0.0), right: right.min(width), bottom: bottom.min(height) };
        kept.push(Detection { bounds, ..best });
    }
    kept.truncate(thresholds.count);
    kept
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// Values are in steps of 1/256, which every element type and unit holds exactly.
    #[test]
    fn every_form_of_output_gives_the_reference_boxes(
        cells in prop::collection::vec(any::<[u8; 7]>(), CELLS as usize),
        (element, in_pixels) in select(&[
            (ElementType::F32, true), (ElementType::F32, false), (ElementType::I8, false), (ElementType::U8, false),
        ][..]),
        has_cells_last: bool,
        (score, overlap, count) in (select(&[0.25, 0.75, 0.98][..]), 0.0..0.9f32, 0..400usize),
    ) {
        let cells: Vec<_> = cells.into_iter().map(|[x, y, w, h, a, b, c]| [x, y, w | 1, h | 1, a, b, c]).collect();
        let ty = TensorType::new(element, if has_cells_last { [1, 7, CELLS] } else { [1, CELLS, 7] });
        let zero_point = if element == ElementType::I8 { -128 } else { 0 };
        let ty = if element == ElementType::F32 { ty } else { ty.quantized(1.0 / 256.0, zero_point) };
        let mut output = Vec::new();
        for index in 0..7 * cells.len() {
            let (cell, value) = if has_cells_last { (index % cells.len(), index / cells.len()) } else { (index / 7, index % 7) };
            let (steps, unit) = (cells[cell][value], if in_pixels && value < 4 { SIZE[value % 2] } else { 1 });
            match element {
                ElementType::F32 => output.extend((f32::from(steps) / 256.0 * unit as f32).to_le_bytes()),
                _ => output.push((i32::from(steps) + zero_point) as u8),
            }
        }
        let thresholds = Thresholds { score, overlap, count };
        let (mut decoder, placement) = (decoder(ty, 3, None, thresholds).unwrap(), unmoved());

        let allocations = allocation_counter::measure(|| drop(decoder.decode(&output, &placement)));
        prop_assert_eq!(allocations.count_total, 0);
        prop_assert_eq!(decoder.decode(&output, &placement).unwrap(), reference(&cells, thresholds));
    }
}

#[test]
fn a_frame_becomes_boxes_in_its_own_pixels() {
    let file = Box::leak(Box::new(Arena::<4096>::new()));
    let bytes = common::toy_detector(&["cat", "dog"]);
    file[..bytes.len()].copy_from_slice(&bytes);
    let (model, mut arena) = (Model::open_prefix(file).unwrap(), Arena::<16384>::new());
    let mut session = Session::new(model.only_graph().unwrap(), &mut arena).unwrap();
    let frame = Frame::new(FrameFormat::new(Pixels::Rgb, 64, 32).unwrap(), &[255; 64 * 32 * 3]).unwrap();

    let mut preprocessor = Preprocessor::for_input(session.graph(), 0).unwrap();
    let placement = preprocessor.write(frame, session.input_bytes_mut(0).unwrap()).unwrap();
    session.run().unwrap();
    let mut decoder = Decoder::new(session.graph(), Thresholds::default()).unwrap();
    let found = decoder.decode(session.output_bytes(0).unwrap(), &placement).unwrap();

    let dog = Detection { class: 1, score: 0.9, bounds: Bounds { left: 8.0, top: 8.0, right: 24.0, bottom: 24.0 } };
    let cat = Detection { class: 0, score: 0.5, bounds: Bounds { left: 40.0, top: 12.0, right: 64.0, bottom: 20.0 } };
    assert_eq!(found, [dog, cat]);
}

#[test]
fn outputs_that_might_mean_something_else_are_refused() {
    let floats = |shape: [u32; 3]| TensorType::new(ElementType::F32, shape);
    let refusal = |ty, labels, task| decoder(ty, labels, task, Thresholds::default()).err();
    let usual = floats([1, 56, CELLS]);
    assert_eq!(refusal(usual, 52, None), None);
    assert_eq!(refusal(usual, 0, Some("detect")), None);
    assert_eq!(refusal(floats([1, 56, CELLS + 64 * 56]), 52, None), None);

    assert_eq!(refusal(usual, 0, None), Some(Error::UnknownClasses(52)));
    assert_eq!(refusal(usual, 51, Some("detect")), Some(Error::LabelCount { values: 52, labels: 51 }));
    assert_eq!(refusal(usual, 52, Some("pose")), Some(Error::NotADetector));
    assert_eq!(refusal(usual.with_shape([1, 1000]), 1000, None), Some(Error::NotADetector));
    for ty in [[1, 300, 6], [1, 3 * CELLS, 6], [1, CELLS, CELLS], [1, 4, CELLS]].map(floats) {
        assert_eq!(refusal(ty, 2, Some("detect")), Some(Error::NoGrid(ty)));
    }
    let [half, bytes] = [ElementType::F16, ElementType::I8].map(|element| TensorType::new(element, usual.shape));
    assert_eq!(refusal(half, 52, None), Some(Error::ElementType(half)));
    assert_eq!(refusal(bytes.quantized(2.5, -128), 52, None), Some(Error::CoarseScores(2.5)));
    let too_high = Thresholds { score: 25.0, ..Thresholds::default() };
    assert_eq!(decoder(usual, 52, None, too_high).err(), Some(Error::Threshold(25.0)));
}

#[test]
fn values_that_are_not_boxes_and_probabilities_are_refused() {
    let mut decoder =
        decoder(TensorType::new(ElementType::F32, [1, CELLS, 5]), 1, None, Thresholds::default()).unwrap();
    let mut count = |cell: [f32; 5]| {
        let output = cell.map(f32::to_le_bytes).concat().repeat(CELLS as usize);
        decoder.decode(&output, &unmoved()).map(<[_]>::len)
    };
    assert_eq!(count([100.0, 100.0, 9.0, 9.0, 0.5]), Ok(1));
    assert_eq!(count([100.0, 100.0, -9.0, 9.0, 0.5]), Ok(0));
    assert_eq!(count([100.0, 100.0, 9.0, 9.0, -7.0]), Err(Error::NotProbabilities(-7.0)));
    assert_eq!(count([5.0, 5.0, 9.0, 9.0, 0.5]), Err(Error::UnknownUnit(5.0)));
    assert!(matches!(count([f32::NAN; 5]), Err(Error::UnknownUnit(_))));
    assert!(matches!(decoder.decode(&[0; 20], &unmoved()), Err(Error::TensorLength { given: 20, .. })));
}
