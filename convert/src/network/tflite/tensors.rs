//! A TFLite graph's tensors, and the values that stand for them.
//!
//! Quantised `u8` tensors become `i8` ones with the same real values, so that both kinds of model share all code.

use std::collections::HashSet;

use bytes::Bytes;
use cbm_writer::format::{ElementType, Quantization, Shape, TensorType};

use super::flatbuffer::Table;
use super::schema::{self, quantization_parameters as parameters, tensor};
use crate::network::inputs::Dim;
use crate::network::ir::{Graph, Id, sizes};
use crate::network::problem::Result;
use crate::network::quant::flipped;

pub(super) struct Tensors<'b> {
    source: &'b Bytes,
    buffers: Vec<Table<'b>>,
    declared: Vec<Table<'b>>,
    values: Vec<Option<Id>>,
    /// The outputs of refused operators that have no stand-in.
    lost: HashSet<i32>,
}

impl<'b> Tensors<'b> {
    pub(super) fn new(source: &'b Bytes, model: &Table<'b>, subgraph: &Table<'b>) -> Result<Self> {
        let (buffers, declared) = (model.tables(schema::model::BUFFERS)?, subgraph.tables(schema::sub_graph::TENSORS)?);
        let tensors = Self { source, buffers, values: vec![None; declared.len()], declared, lost: HashSet::new() };
        // A file that is cut short is reported as that, not as a list of nodes that lack their weights.
        (0..tensors.buffers.len() as u32).try_for_each(|index| tensors.buffer(index).map(drop))?;
        Ok(tensors)
    }

    /// A list of tensor numbers. Many tables can share one, so reading it is paid for.
    pub(super) fn list(&self, graph: &mut Graph, table: &Table<'b>, slot: usize) -> Result<Vec<i32>> {
        let numbers = table.numbers::<i32>(slot)?;
        graph.spend_bytes(numbers.len() as u64 * 4)?;
        Ok(numbers.collect())
    }

    pub(super) fn get(&self, index: i32) -> Result<Tensor<'b>> {
        let table = usize::try_from(index).ok().and_then(|index| self.declared.get(index));
        table.map(|table| Tensor(*table)).ok_or_else(|| format!("the file has no tensor {index}").into())
    }

    /// `index` must have passed [`get`](Self::get).
    pub(super) fn set(&mut self, index: i32, value: Id) {
        self.values[index as usize] = Some(value);
    }

    pub(super) fn lose(&mut self, index: i32) {
        self.lost.insert(index);
    }

    pub(super) fn is_lost(&self, index: i32) -> bool {
        self.lost.contains(&index)
    }

    pub(super) fn is_activation(&self, graph: &Graph, index: i32) -> bool {
        self.values.get(index as usize).is_some_and(|value| value.is_some_and(|value| !graph.is_constant(value)))
    }

    pub(super) fn value(&mut self, graph: &mut Graph, index: i32) -> Result<Id> {
        let tensor = self.get(index)?;
        if let Some(value) = self.values[index as usize] {
            return Ok(value);
        }
        let (mut ty, mut data) =
            (tensor.stored_type(tensor.shape()?)?, self.buffer(tensor.0.scalar(tensor::BUFFER, 0)?)?);
        require!(
            !tensor.0.scalar(tensor::IS_VARIABLE, false)?,
            "tensors that keep state between runs are not supported"
        );
        if let Some(sparsity) = tensor.0.table(tensor::SPARSITY)? {
            data = super::sparse::densify(graph, &sparsity, &ty, &data)?;
        }
        require!(tensor.0.scalar(tensor::EXTERNAL_BUFFER, 0u32)? == 0, "weights in other files are not supported");
        require!(!data.is_empty() || ty.bytes() == 0, "`{}` is read, but has no data", tensor.name()?);
        if ty.element == ElementType::I4 && ty.bytes() == data.len() as u64 {
            graph.spend_bytes(ty.shape.elements())?;
            let widened = (0..ty.shape.elements() as usize).filter_map(|index| ty.element.integer_at(&data, index));
            (data, ty.element) = (widened.map(|value| value as u8).collect(), ElementType::I8);
        }
        let stored = graph.constant(ty, data)?;
        let value = graph.with_signedness(stored, ElementType::I8)?;
        self.set(index, value);
        Ok(value)
    }

    pub(super) fn buffer(&self, index: u32) -> Result<Bytes> {
        let Some(buffer) = self.buffers.get(index as usize) else { return Ok(Bytes::new()) };
        let data = match buffer.scalar(schema::buffer::OFFSET, 0u64)? {
            0 | 1 => Some(buffer.bytes(schema::buffer::DATA)?),
            offset => {
                let end = offset.saturating_add(buffer.scalar(schema::buffer::SIZE, 0)?);
                offset.try_into().ok().zip(end.try_into().ok()).and_then(|(start, end)| self.source.get(start..end))
            }
        };
        Ok(self.source.slice_ref(data.ok_or("the TFLite file is cut short; download or export it again")?))
    }
}

/// What the file declares of one tensor.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'b>(Table<'b>);

/// One mapping for each index of `axis`, or one for all.
pub(super) struct Mappings {
    pub(super) axis: usize,
    pub(super) scales: Vec<f32>,
    pub(super) zero_points: Vec<i64>,
}

impl<'b> Tensor<'b> {
    pub(super) fn name(&self) -> Result<&'b str> {
        // Names can share their bytes, so long ones are cut before they are checked and copied.
        let name = self.0.bytes(tensor::NAME)?;
        Ok(name[..name.len().min(1024)].utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    pub(super) fn element(&self) -> Result<ElementType> {
        schema::element_type(self.0.scalar(tensor::TYPE, 0)?)
    }

    pub(super) fn is_complex(&self) -> bool {
        self.0.scalar(tensor::TYPE, 0).is_ok_and(|code: i8| code == schema::COMPLEX64)
    }

    pub(super) fn shape(&self) -> Result<Shape> {
        sizes(&self.0.numbers::<i32>(tensor::SHAPE)?.take(9).collect::<Vec<_>>())
    }

    pub(super) fn declared_dims(&self) -> Result<Vec<Dim>> {
        let mut signature = self.0.numbers::<i32>(tensor::SHAPE_SIGNATURE)?;
        let dim = |&size: &u32| if signature.next() == Some(-1) { Dim::Open(String::new()) } else { Dim::Fixed(size) };
        Ok(self.shape()?.iter().map(dim).collect())
    }

    /// Its type as the file stores it, with its quantisation if one mapping serves all its bytes.
    pub(super) fn stored_type(&self, shape: Shape) -> Result<TensorType> {
        let mut ty = TensorType::new(self.element()?, shape);
        let Some(table) = self.parameters()? else { return Ok(ty) };
        let mut scales = table.numbers::<f32>(parameters::SCALE)?;
        match (ty.element, scales.next().filter(|&scale| scale != 0.0), scales.next()) {
            (ElementType::I8 | ElementType::U8 | ElementType::I4, Some(scale), None) => {
                let zero_point = table.numbers::<i64>(parameters::ZERO_POINT)?.next().unwrap_or(0);
                let mapping = Quantization::new(scale, zero_point.clamp(-256, 256) as i32);
                require!(mapping.suits(ty.element), "`{}` has scale {scale} and zero point {zero_point}", self.name()?);
                ty.quantization = Some(mapping);
            }
            (ElementType::I16, Some(_), _) => refuse!("16-bit quantisation is not supported; quantise to int8"),
            _ => {}
        }
        Ok(ty)
    }

    /// The type of the value that stands for it.
    pub(super) fn working_type(&self, shape: Shape) -> Result<TensorType> {
        let ty = self.stored_type(shape)?;
        Ok(match (ty.element, ty.quantization) {
            (ElementType::U8, Some(mapping)) => {
                TensorType { element: ElementType::I8, shape, quantization: Some(flipped(mapping, ElementType::I8)) }
            }
            _ => ty,
        })
    }

    /// The mappings of the value that stands for it.
    pub(super) fn mappings(&self, graph: &mut Graph) -> Result<Mappings> {
        if let Some(only) = self.working_type(Shape::default())?.quantization {
            return Ok(Mappings {
                axis: 0,
                scales: vec![only.scale.get()],
                zero_points: vec![only.zero_point.get().into()],
            });
        }
        let Some(table) = self.parameters()? else { refuse!("`{}` has no scale", self.name()?) };
        let (scales, shape) = (table.numbers::<f32>(parameters::SCALE)?, self.shape()?);
        let axis = table.scalar(parameters::QUANTIZED_DIMENSION, 0i32)? as usize;
        let suits = scales.len() == 1 || shape.get(axis) == Some(&(scales.len() as u32));
        require!(suits, "`{}` is {shape}, with {} scales on axis {axis}", self.name()?, scales.len());
        graph.spend_bytes(scales.len() as u64 * 12)?;
        // Some exporters write one zero point for all channels.
        let listed = table.numbers::<i64>(parameters::ZERO_POINT)?;
        let zero_points = listed.cycle().chain(std::iter::repeat(0)).take(scales.len()).collect();
        Ok(Mappings { axis, scales: scales.collect(), zero_points })
    }

    /// For weights whose zero point TFLite's kernels either refuse or ignore.
    pub(super) fn require_symmetric(&self) -> Result<()> {
        let zero_points = self.parameters()?.map(|table| table.numbers::<i64>(parameters::ZERO_POINT)).transpose()?;
        let count = self.shape()?.iter().copied().max().unwrap_or(1) as usize;
        require!(
            zero_points.into_iter().flatten().take(count).all(|zero_point| zero_point == 0),
            "its weights have a zero point, which TFLite does not apply here; quantise them symmetrically"
        );
        Ok(())
    }

    fn parameters(&self) -> Result<Option<Table<'b>>> {
        let table = self.0.table(tensor::QUANTIZATION)?;
        let details = table.map_or(Ok(0u8), |table| table.scalar(parameters::DETAILS_TYPE, 0))?;
        require!(details == 0, "custom and block-wise quantisation are not supported");
        Ok(table)
    }
}
