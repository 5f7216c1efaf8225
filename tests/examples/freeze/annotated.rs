//! A file with every optional record, and every code that those hold.

use cbm_format::op::{Activation, Op, UnaryFn};
use cbm_format::wire::{Color, F32, Layout, Normalization, Resize};
use cbm_format::{Checksum, Element, ElementType, RecordFlags, RecordKind, TensorType};
use cbm_runtime::generate_input;
use cbm_writer::{Builder, Constant, Contract, Error, Expected};

const SEED: u32 = 0xC0FF_EE01;

pub(crate) fn builder() -> Result<Builder<'static>, Error> {
    let mut builder = Builder::new();
    builder.set_provenance("source", "freeze");
    builder.set_metadata("author", "Zoë");
    builder.set_metadata("重み", "🦀");
    builder.record(RecordKind::new(0x8000), RecordFlags::SAFE_TO_COPY, b"kept")?;
    builder.record(RecordKind::new(0xFFFF), RecordFlags::NONE, b"dropped")?;
    builder.named_constant("unused", Constant::new([2], &[1u8, 2]))?;

    let images = [
        (TensorType::new(ElementType::F32, [1, 3, 2, 2]), Layout::CHANNELS_FIRST, Color::RGB, Resize::LETTERBOX),
        (TensorType::new(ElementType::U8, [1, 2, 2, 3]), Layout::CHANNELS_LAST, Color::BGR, Resize::CROP),
        (TensorType::new(ElementType::U8, [1, 2, 2, 1]), Layout::CHANNELS_LAST, Color::GRAY, Resize::STRETCH),
    ];
    let mut graph = builder.graph("");
    let mut inputs = Vec::new();
    for (ty, layout, color, resize) in images {
        let input = graph.input(ty)?;
        let channels = [123.5, 116.25, 103.0].map(|mean| Normalization::new(mean, 1.0 / 58.0));
        let as_they_are = [Normalization::new(0.0, 1.0); 3];
        let normalization = if ty.element.is_float() { &channels } else { &as_they_are };
        let normalization = &normalization[..if color == Color::GRAY { 1 } else { 3 }];
        graph.set_contract(input, &Contract { layout, color, resize, fill: 114, normalization });
        graph.set_name(input, color.to_string())?;
        inputs.push(input);
    }
    let negated = graph.node(Op::Unary(Activation::of(UnaryFn::NEGATE)), &inputs[..1])?;
    let flat = graph.node(Op::Reshape(&[12.into()]), &inputs[1..2])?;
    graph.finish(&[negated, flat, inputs[2], flat])?;
    builder.set_name(negated, "scores")?;
    builder.set_labels(negated, ["no", "", "peut-être"]);

    let generated = |index: usize| {
        let mut bytes = vec![0; images[index].0.bytes() as usize];
        generate_input(SEED, index, images[index].0.element, &mut bytes);
        bytes
    };
    let samples: Vec<F32> = f32::decode(&generated(0)).step_by(2).take(5).map(|x| (0.001 - x).into()).collect();
    builder.set_self_test_seed(SEED);
    builder.expect(negated, Expected::Samples { values: &samples, tolerance: 0.002 });
    builder.expect(flat, Expected::Checksum(Checksum::of(&generated(1))));
    Ok(builder)
}
