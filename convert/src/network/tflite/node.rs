//! One TFLite operator, while it is imported.

use std::ops::{Deref, DerefMut};

use cbm_writer::format::op::{Activation, UnaryFn};
use cbm_writer::format::{ElementType, Quantization, Shape};
use planus::TableRead;

use super::flatbuffer::Table;
use super::schema::operator;
use super::tensors::{Mappings, Tensor, Tensors};
use super::{operators, signal};
use crate::network::ir::{Graph, Id, Operands};
use crate::network::problem::Result;
use crate::network::quant::Output;
use crate::network::remedies;

/// An operator's inputs and options. It dereferences to the graph.
pub(super) struct Node<'n, 'b> {
    graph: &'n mut Graph,
    tensors: &'n mut Tensors<'b>,
    inputs: Vec<i32>,
    outputs: Vec<i32>,
    options_tag: u8,
    options: Option<Table<'b>>,
    custom_options: &'b [u8],
}

impl<'n, 'b> Node<'n, 'b> {
    pub(super) fn new(graph: &'n mut Graph, tensors: &'n mut Tensors<'b>, table: &Table<'b>) -> Result<Self> {
        let (inputs, outputs) =
            (tensors.list(graph, table, operator::INPUTS)?, tensors.list(graph, table, operator::OUTPUTS)?);
        let options_tag = table.scalar(operator::BUILTIN_OPTIONS_TYPE, 0)?;
        let options = table.table(operator::BUILTIN_OPTIONS)?.filter(|_| options_tag != 0);
        Ok(Self {
            graph,
            tensors,
            inputs,
            outputs,
            options_tag,
            options,
            custom_options: table.bytes(operator::CUSTOM_OPTIONS)?,
        })
    }

    pub(super) fn import(&mut self, name: &str) -> Result<()> {
        let operator = operators::find(name).ok_or_else(|| remedies::unsupported(name))?;
        if let Some(options) = self.options {
            let (tag, fields) = operator.options;
            require!(fields == 0 || tag == self.options_tag, "it has the options of another operator");
            if let Some(slot) = (fields..fields + 16).find(|&slot| options.has(slot)) {
                refuse!("its option number {slot} is newer than this converter");
            }
        }
        if self.inputs.iter().any(|&index| self.tensors.is_lost(index)) {
            return self.give_up().map(drop);
        }
        let reads_complex = self.inputs.iter().any(|&index| self.tensors.get(index).is_ok_and(|x| x.is_complex()));
        require!(
            !reads_complex || signal::BLIND_TO_PHASE.contains(&name),
            "of a complex tensor only the magnitudes are supported; take tf.abs of the spectrum first"
        );
        let values = (operator.import)(self)?;
        require!(values.len() == self.outputs.len(), "it has {} outputs, not {}", self.outputs.len(), values.len());
        for (index, value) in self.outputs.clone().into_iter().zip(values) {
            let tensor = self.tensors.get(index)?;
            let (found, is_spectrum) = (self.ty(value), tensor.is_complex() && (reads_complex || name == "RFFT2D"));
            let declared = if is_spectrum { found } else { tensor.working_type(found.shape)? };
            let is_alike =
                found.element == declared.element && (declared.quantization.is_some() || found.quantization.is_none());
            require!(is_alike, "it gives {}, but its output is declared otherwise", found.element);
            // Operators that only move bytes do so even if the output claims another scale.
            let value = if found == declared {
                value
            } else {
                self.cast_quantized(value, found.element, declared.quantization)?
            };
            self.graph.suggest_name(value, tensor.name()?);
            self.tensors.set(index, value);
        }
        Ok(())
    }

    /// Puts stand-ins for the outputs, so that later operators can be checked too. Gives a name for the node.
    ///
    /// Nothing can stand in for a constant, so the operators that read one are checked without their inputs.
    pub(super) fn give_up(&mut self) -> Result<String> {
        let is_constant = !self.inputs.iter().any(|&index| self.tensors.is_activation(self.graph, index));
        for &index in &self.outputs {
            let tensor = self.tensors.get(index)?;
            let stand_in = tensor.shape().and_then(|shape| self.graph.input("", tensor.working_type(shape)?));
            match stand_in.ok().filter(|_| !is_constant) {
                Some(value) => self.tensors.set(index, value),
                None => self.tensors.lose(index),
            }
        }
        let name = self.outputs.first().map_or(Ok(""), |&index| self.tensors.get(index)?.name())?;
        Ok(crate::network::names::shortened(name).to_owned())
    }

    pub(super) fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub(super) fn declared_input(&self, position: usize) -> Result<Tensor<'b>> {
        self.tensors.get(*self.inputs.get(position).ok_or("it has too few inputs")?)
    }

    pub(super) fn declared_output(&self) -> Result<Tensor<'b>> {
        self.declared_output_at(0)
    }

    pub(super) fn declared_output_at(&self, position: usize) -> Result<Tensor<'b>> {
        self.tensors.get(*self.outputs.get(position).ok_or("it has too few outputs")?)
    }

    /// The integers in a constant input, which `what` names.
    pub(super) fn list(&mut self, position: usize, what: &str) -> Result<Vec<i64>> {
        let input = self.input(position)?;
        self.integers(input, what)
    }

    pub(super) fn axis(&mut self, position: usize) -> Result<i64> {
        let input = self.input(position)?;
        self.integer(input, "the axis")
    }

    /// An input as floats.
    pub(super) fn real(&mut self, position: usize) -> Result<Id> {
        let x = self.input(position)?;
        if self.element(x).is_float() {
            return self.cast(x, ElementType::F32);
        }
        if self.is_quantized(x) {
            return self.dequantize(x);
        }
        let mappings = self.declared_input(position)?.mappings(self.graph)?;
        self.dequantize_along(x, mappings)
    }

    /// The weights of a float operator. Quantised ones are converted once, here. Their bytes are signed, even in the
    /// older files that declare them as `u8`.
    pub(super) fn real_weights(&mut self, position: usize) -> Result<Id> {
        let (x, declared) = (self.input(position)?, self.declared_input(position)?);
        if self.element(x).is_float() {
            return self.real(position);
        }
        declared.require_symmetric()?;
        if declared.element()? != ElementType::U8 {
            return self.real(position);
        }
        let (bytes, mut mappings) = (self.with_signedness(x, ElementType::U8)?, declared.mappings(self.graph)?);
        mappings.zero_points.fill(0);
        let signed = self.cast(bytes, ElementType::I8)?;
        self.dequantize_along(signed, mappings)
    }

    fn dequantize_along(&mut self, x: Id, Mappings { axis, scales, zero_points }: Mappings) -> Result<Id> {
        let dims = (0..self.rank(x)).map(|other| if other == axis { scales.len() as u32 } else { 1 });
        let shape = Shape::new(dims).unwrap_or_default();
        let (scales, zero_points) = (self.collect(shape, scales)?, self.collect(shape, zero_points)?);
        self.dequantize_by(x, scales, Some(zero_points))
    }

    /// The same bytes, under the output's mapping if they are quantised.
    pub(super) fn relabeled(&mut self, x: Id) -> Result<Id> {
        if !self.is_quantized(x) {
            return Ok(x);
        }
        let to = self.output_quantization()?;
        self.cast_quantized(x, ElementType::I8, Some(to))
    }

    pub(super) fn is_quantized(&self, x: Id) -> bool {
        self.ty(x).quantization.is_some()
    }

    pub(super) fn output_quantization(&self) -> Result<Quantization> {
        let ty = self.declared_output()?.working_type(Shape::default())?;
        ty.quantization.ok_or_else(|| format!("its input is quantised, but its output is plain {}", ty.element).into())
    }

    pub(super) fn option<T: TableRead<'b>>(&self, slot: usize, default: T) -> Result<T> {
        match self.options {
            Some(options) => options.scalar(slot, default),
            None => Ok(default),
        }
    }

    pub(super) fn custom_options(&self) -> &'b [u8] {
        self.custom_options
    }

    pub(super) fn integer_option(&self, slot: usize, default: i32) -> Result<i64> {
        self.option(slot, default).map(i64::from)
    }

    pub(super) fn list_option(&self, slot: usize) -> Result<Option<Vec<i64>>> {
        let options = self.options.filter(|options| options.has(slot));
        options.map(|options| Ok(options.numbers::<i32>(slot)?.take(9).map(i64::from).collect())).transpose()
    }

    /// The fused activation in option `slot`.
    pub(super) fn activation(&self, slot: usize) -> Result<Activation> {
        Ok(match self.option(slot, 0i8)? {
            0 => Activation::NONE,
            1 => Activation::RELU,
            2 => Activation::new(UnaryFn::CLIP, -1.0, 1.0),
            3 => Activation::new(UnaryFn::CLIP, 0.0, 6.0),
            other => refuse!("fused activation {other} is not supported"),
        })
    }

    /// The quantised output, with the fused activation in option `slot`.
    pub(super) fn quantized_output(&self, slot: usize) -> Result<Output> {
        let (quantization, activation) = (self.output_quantization()?, self.activation(slot)?);
        let Activation { alpha, beta, .. } = activation;
        Ok(if activation.is_none() {
            quantization.into()
        } else {
            Output::clipped(quantization, alpha.get(), beta.get())
        })
    }

    /// Applies the fused activation in option `slot` to a result that does not have it yet.
    pub(super) fn activated(&mut self, x: Id, slot: usize) -> Result<Id> {
        let activation = self.activation(slot)?;
        if activation.is_none() {
            Ok(x)
        } else if self.is_quantized(x) {
            let output = Output { quantization: self.quantization(x)?, ..self.quantized_output(slot)? };
            self.lookup(x, output, |steps| steps)
        } else {
            self.clip(x, activation.alpha.get().into(), activation.beta.get().into())
        }
    }
}

impl Operands for Node<'_, '_> {
    fn input_count(&self) -> usize {
        self.inputs.len()
    }

    fn optional(&mut self, position: usize) -> Result<Option<Id>> {
        let index = self.inputs.get(position).filter(|&&index| index != -1);
        index.map(|&index| self.tensors.value(self.graph, index)).transpose()
    }
}

impl Deref for Node<'_, '_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.graph
    }
}

impl DerefMut for Node<'_, '_> {
    fn deref_mut(&mut self) -> &mut Graph {
        self.graph
    }
}
