//! Small float ONNX models and their samples, from a seed.

use crate::sandbox::{Sandbox, npy_file};

/// Seeded numbers with a mean of 0, a deviation of 1 and a bell's shape.
pub(super) struct Noise(pub(super) u64);

impl Noise {
    pub(super) fn take(&mut self, count: usize) -> Vec<f32> {
        let mut uniform = || {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
        };
        (0..count).map(|_| uniform() + uniform() + uniform()).collect()
    }

    /// A `.npy` file of them.
    pub(super) fn file<const RANK: usize>(&mut self, shape: [u32; RANK]) -> Vec<u8> {
        npy_file(shape, &self.take(shape.iter().product::<u32>() as usize))
    }
}

/// An encoded `GraphProto`. The numbers are those of the fields in `onnx.proto`.
pub(super) struct Onnx {
    graph: Vec<u8>,
    noise: Noise,
}

impl Onnx {
    pub(super) fn new(inputs: &[(&str, &[u64])]) -> Self {
        let input = |(name, dims): &(&str, &[u64])| {
            let shape: Vec<u8> = dims.iter().flat_map(|&dim| field(1, number(1, dim))).collect();
            field(11, [field(1, name), field(2, field(1, [number(1, 1), field(2, shape)].concat()))].concat())
        };
        Self { graph: inputs.iter().flat_map(input).collect(), noise: Noise(1) }
    }

    pub(super) fn constant(mut self, name: &str, dims: &[u64], values: &[f32]) -> Self {
        let data: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let dims = dims.iter().flat_map(|&dim| number(1, dim)).collect();
        self.graph.extend(field(5, [dims, number(2, 1), field(8, name), field(9, data)].concat()));
        self
    }

    pub(super) fn node(self, output: &str, operator: &str, inputs: &[&str]) -> Self {
        self.node_with(output, operator, inputs, &[])
    }

    pub(super) fn node_with(mut self, output: &str, operator: &str, inputs: &[&str], integers: &[(&str, u64)]) -> Self {
        let attribute =
            |&(name, value): &(&str, u64)| field(5, [field(1, name), number(3, value), number(20, 2)].concat());
        let (inputs, attributes) =
            (inputs.iter().flat_map(|input| field(1, input)), integers.iter().flat_map(attribute));
        self.graph
            .extend(field(1, [inputs.collect(), field(2, output), field(4, operator), attributes.collect()].concat()));
        self
    }

    /// A dense layer if `dims` has two axes, or else a convolution. Its weights are random, times `gain` of their
    /// output and input channel.
    pub(super) fn layer(mut self, output: &str, x: &str, dims: &[u64], gain: impl Fn(usize, usize) -> f32) -> Self {
        let [depth, taps] = [1, 2].map(|from| dims[from..].iter().product::<u64>() as usize);
        let weight =
            |(index, value): (usize, f32)| value / (depth as f32).sqrt() * gain(index / depth, index % depth / taps);
        let weights: Vec<f32> = self.noise.take(dims[0] as usize * depth).into_iter().enumerate().map(weight).collect();
        let name = format!("{output}.weights");
        let model = self.constant(&name, dims, &weights);
        match dims.len() {
            2 => model.node_with(output, "Gemm", &[x, &name], &[("transB", 1)]),
            _ => model.node(output, "Conv", &[x, &name]),
        }
    }

    /// A sandbox with this as `model.onnx`, and converted as `float.cbm`.
    pub(super) fn in_sandbox(mut self, output: &str) -> Sandbox {
        self.graph.extend(field(12, field(1, output)));
        let sandbox = Sandbox::new();
        sandbox.write("model.onnx", [number(1, 8), field(7, self.graph), field(8, number(2, 17))].concat());
        sandbox.ok("convert model.onnx -o float.cbm");
        sandbox
    }
}

pub(super) fn even(_: usize, _: usize) -> f32 {
    1.0
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

fn field(tag: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(content.as_ref().len() as u64), content.as_ref()].concat()
}
