//! Grows a graph, and finds or makes the operands that each new node needs.

use cbm_format::op::{Along, Cast, Op, OpCode, Operand, Span};
use cbm_format::wire::U32;
use cbm_format::{ElementType, Quantization, Shape, TensorType};
use cbm_writer::Scratch;

use super::Dice;
use crate::recipe::{ActivationRecipe, ConstantRecipe, GraphRecipe, NodeRecipe, Notes, Source};

const MOST_INPUTS: usize = 12;

/// A larger tensor is not built upon, so that sizes cannot snowball.
const MOST_ELEMENTS: u64 = 256;

pub(super) struct Grower<'g, 'u, 'b> {
    pub(super) dice: &'g mut Dice<'u, 'b>,
    constants: &'g mut Vec<ConstantRecipe>,
    /// In order of creation: inputs may follow nodes until the graph is finished.
    activations: Vec<ActivationRecipe>,
}

pub(super) fn generate(dice: &mut Dice<'_, '_>, constants: &mut Vec<ConstantRecipe>) -> GraphRecipe {
    use OpCode as C;
    // Besides an even mix, graphs that dwell on what makes planning hard.
    let palette = dice.pick(&[
        C::KNOWN,
        &[C::RESHAPE, C::SLICE, C::CONCAT, C::CONCAT, C::UNARY, C::BINARY],
        C::KNOWN,
        &[C::CONV, C::MAX_POOL, C::AVERAGE_POOL, C::UNARY, C::BINARY, C::CONCAT],
        &[C::Q_CONV, C::Q_MAX_POOL, C::Q_AVERAGE_POOL, C::Q_ADD, C::CONCAT, C::SLICE],
    ]);
    let mut grower = Grower { dice, constants, activations: Vec::new() };
    for _ in 0..grower.dice.between(1, 10) {
        let code = grower.dice.pick(palette);
        grower.add(code);
    }
    grower.finish()
}

impl Grower<'_, '_, '_> {
    pub(super) fn type_of(&self, source: Source) -> TensorType {
        self.operand(source).ty
    }

    fn operand(&self, source: Source) -> Operand {
        match source {
            Source::Constant(number) => {
                Operand { ty: self.constants[number].ty, packing: Some(self.constants[number].packing) }
            }
            Source::Activation(position) => Operand::activation(self.activations[position].ty),
        }
    }

    pub(super) fn node(&mut self, op: Op<'_>, inputs: &[Source], quantization: Option<Quantization>) -> Source {
        let ty = op.output_type(inputs.iter().map(|&input| self.operand(input)), quantization);
        let ty = ty.unwrap_or_else(|kind| panic!("the generator made an invalid {op:?}: {kind}"));
        let ideal = if self.dice.one_in(8) { self.dice.between(1, 70) } else { 0 };
        let scratch = Scratch { least: ideal - self.dice.up_to(ideal), ideal };
        self.push(ty, Some(NodeRecipe { op: op.into(), inputs: inputs.to_vec(), scratch }))
    }

    fn push(&mut self, ty: TensorType, node: Option<NodeRecipe>) -> Source {
        self.activations.push(ActivationRecipe { ty, node, notes: Notes::default() });
        Source::Activation(self.activations.len() - 1)
    }

    pub(super) fn keep(&mut self, constant: ConstantRecipe) -> Source {
        self.constants.push(constant);
        Source::Constant(self.constants.len() - 1)
    }

    /// A plain constant of this type, at times one that this or another graph already uses.
    pub(super) fn constant(&mut self, ty: TensorType) -> Source {
        let fits = |other: &ConstantRecipe| other.ty == ty && other.packing == cbm_format::Packing::PLAIN;
        match self.constants.iter().position(fits) {
            Some(number) if self.dice.one_in(2) => Source::Constant(number),
            _ => {
                let constant = self.dice.constant(ty);
                self.keep(constant)
            }
        }
    }

    /// An activation that passes `fits`, most often the latest.
    fn existing(&mut self, fits: impl Fn(&TensorType) -> bool) -> Option<Source> {
        let is_usable = |ty: &TensorType| ty.shape.elements() <= MOST_ELEMENTS && fits(ty);
        let found: Vec<usize> = (0..self.activations.len()).filter(|&at| is_usable(&self.activations[at].ty)).collect();
        let latest = *found.last()?;
        Some(Source::Activation(if self.dice.one_in(3) { self.dice.pick(&found) } else { latest }))
    }

    /// A first input, of one of these element types and ranks. If it is 8 bits wide, it is quantised.
    pub(super) fn subject(
        &mut self,
        elements: &[ElementType],
        least_rank: u32,
        most_rank: u32,
    ) -> (Source, TensorType) {
        let is_byte = |element| matches!(element, ElementType::I8 | ElementType::U8);
        let fits = |ty: &TensorType| {
            let rank_fits = (least_rank..=most_rank).contains(&(ty.shape.rank() as u32));
            rank_fits && elements.contains(&ty.element) && (!is_byte(ty.element) || ty.quantization.is_some())
        };
        let source = self.existing(fits).filter(|_| !self.dice.one_in(8)).unwrap_or_else(|| {
            let (element, rank) = (self.dice.pick(elements), self.dice.rank().clamp(least_rank, most_rank));
            let quantization = self.dice.quantization(element).filter(|_| is_byte(element));
            let mut shape = self.dice.shape(rank);
            if least_rank == 4 && !self.dice.one_in(4) {
                // One image, tall enough for an output to trail it.
                (shape[0], shape[1]) = (1, self.dice.between(1, 7));
            }
            self.produce(TensorType { element, shape, quantization }, 2)
        });
        (source, self.type_of(source))
    }

    /// A tensor of exactly this type, made by up to `depth` levels of the nodes that a planner can make vanish.
    pub(super) fn produce(&mut self, ty: TensorType, depth: u32) -> Source {
        let shape = ty.shape;
        match self.dice.up_to(if depth == 0 { 3 } else { 10 }) {
            0 => self.input(ty),
            1 => self.existing(|other| *other == ty).unwrap_or_else(|| self.input(ty)),
            2 if self.dice.one_in(3) => self.constant(ty),
            2 | 3 => {
                let x = self.existing(|other| *other == ty).unwrap_or_else(|| self.input(ty));
                self.copy(x)
            }
            4 | 5 => {
                let x = self.produce(ty, depth - 1);
                self.node(Op::Cast(Cast { to: ty.element }), &[x], ty.quantization)
            }
            6 | 7 => {
                let other = self.same_size(&shape);
                let x = self.produce(ty.with_shape(other), depth - 1);
                self.reshape(x, &shape)
            }
            8 if shape.rank() > 0 => {
                let (axis, extra) = (self.dice.index(shape.rank()), self.dice.up_to(2));
                let mut spans: Vec<Span> = shape.iter().map(|&len| Span::new(0, 1, len)).collect();
                spans[axis].start = self.dice.up_to(extra).into();
                let x = self.produce(resized(ty, axis, shape[axis] + extra), depth - 1);
                self.node(Op::Slice(&spans), &[x], None)
            }
            _ if shape.rank() > 0 => {
                let axis = self.dice.index(shape.rank());
                let first = self.dice.between(1, shape[axis].max(2) - 1);
                let sizes = [first, shape[axis] - first].into_iter().filter(|&size| size > 0);
                let parts: Vec<Source> = sizes.map(|size| self.produce(resized(ty, axis, size), depth - 1)).collect();
                self.node(Op::Concat(Along { axis: axis as u8 }), &parts, None)
            }
            _ => self.input(ty),
        }
    }

    fn input(&mut self, ty: TensorType) -> Source {
        let count = self.activations.iter().filter(|activation| activation.node.is_none()).count();
        if count < MOST_INPUTS { self.push(ty, None) } else { self.constant(ty) }
    }

    /// A node that never shares bytes with its input, so the planner is free to move its output.
    fn copy(&mut self, x: Source) -> Source {
        let order: Vec<u8> = (0..self.type_of(x).shape.rank() as u8).collect();
        self.node(Op::Transpose(&order), &[x], None)
    }

    pub(super) fn reshape(&mut self, x: Source, shape: &Shape) -> Source {
        let dims: Vec<U32> = shape.iter().map(|&dim| dim.into()).collect();
        self.node(Op::Reshape(&dims), &[x], None)
    }

    /// Another shape with as many elements, which half the time has the same rows.
    pub(super) fn same_size(&mut self, shape: &Shape) -> Shape {
        let (mut left, mut dims) = (shape.elements() as u32, Vec::new());
        if self.dice.one_in(2) {
            dims.push(shape.row_len());
            left /= shape.row_len();
        }
        for _ in 0..self.dice.up_to(2) {
            let divisors: Vec<u32> = (1..=left).filter(|&divisor| left.is_multiple_of(divisor)).collect();
            dims.push(self.dice.pick(&divisors));
            left /= dims[dims.len() - 1];
        }
        dims.extend((left > 1).then_some(left));
        Shape::new(dims.into_iter().rev()).expect("there are at most four axes")
    }

    /// Moves the inputs to the front, and chooses the outputs.
    fn finish(self) -> GraphRecipe {
        let mut order: Vec<usize> = (0..self.activations.len()).collect();
        order.sort_by_key(|&created| self.activations[created].node.is_some());
        let mut activations: Vec<_> = order.iter().map(|&created| self.activations[created].clone()).collect();
        for input in
            activations.iter_mut().flat_map(|activation| &mut activation.node).flat_map(|node| &mut node.inputs)
        {
            if let Source::Activation(position) = input {
                *position = order.iter().position(|created| created == position).expect("`order` is a permutation");
            }
        }
        let mut outputs = vec![activations.len() - 1];
        outputs.extend((0..self.dice.up_to(2)).map(|_| self.dice.index(activations.len())));
        GraphRecipe { name: String::new(), activations, outputs }
    }
}

pub(super) fn resized(mut ty: TensorType, axis: usize, size: u32) -> TensorType {
    ty.shape[axis] = size;
    ty
}
