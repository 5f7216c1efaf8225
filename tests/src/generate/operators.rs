//! Makes a valid node of each operator that moves, maps or reduces elements.

use cbm_format::op::*;
use cbm_format::{ElementType as T, TensorType};

use super::graph::{Grower, resized};
use crate::recipe::Source;

const NUMBERS: &[T] = &[T::F32, T::I8, T::I16, T::I32, T::I64, T::U8, T::U16, T::U32];

const ADDRESSABLE: &[T] =
    &[T::F32, T::I8, T::F16, T::BF16, T::F64, T::I16, T::I32, T::I64, T::U8, T::U16, T::U32, T::U64, T::BOOL];

impl Grower<'_, '_, '_> {
    /// Adds a node of this operator, after whatever its inputs need.
    pub(super) fn add(&mut self, code: OpCode) -> Source {
        match code.code() {
            ..0x10 => self.movement(code),
            0x10..0x20 => self.arithmetic(code),
            _ => self.layer(code),
        }
    }

    fn movement(&mut self, code: OpCode) -> Source {
        let needs_axis = matches!(code, OpCode::CONCAT | OpCode::GATHER);
        let elements = if self.dice.one_in(3) { ADDRESSABLE } else { &[T::F32, T::I8] };
        let (x, ty) = self.subject(elements, needs_axis.into(), 8);
        let rank = ty.shape.rank();
        match code {
            OpCode::RESHAPE => {
                let shape = self.same_size(&ty.shape);
                self.reshape(x, &shape)
            }
            OpCode::TRANSPOSE => {
                let mut order: Vec<u8> = (0..rank as u8).collect();
                (1..rank).for_each(|axis| order.swap(axis, self.dice.index(axis + 1)));
                self.node(Op::Transpose(&order), &[x], None)
            }
            OpCode::SLICE => {
                let spans: Vec<Span> = ty.shape.iter().map(|&size| self.span(size)).collect();
                self.node(Op::Slice(&spans), &[x], None)
            }
            OpCode::CONCAT => {
                let (axis, mut parts) = (self.dice.index(rank), vec![x]);
                for _ in 0..self.dice.pick(&[1, 1, 2, 0]) {
                    let size = self.dice.pick(&[ty.shape[axis], 1, 2]);
                    let part = self.produce(resized(ty, axis, size), 3);
                    parts.insert(self.dice.index(parts.len() + 1), part);
                }
                self.node(Op::Concat(Along { axis: axis as u8 }), &parts, None)
            }
            OpCode::PAD => {
                let mut pad = Pad { mode: self.dice.pick(PadMode::KNOWN), ..Pad::default() };
                if pad.mode == PadMode::CONSTANT {
                    pad.value[..ty.element.size() as usize].fill_with(|| self.dice.byte());
                }
                let mut margins = vec![Margin::default(); rank];
                for _ in 0..rank.min(2) {
                    margins[self.dice.index(rank)] = Margin::new(self.dice.up_to(4), self.dice.up_to(4));
                }
                self.node(Op::Pad(pad, &margins), &[x], None)
            }
            OpCode::GATHER => {
                let (axis, count) = (self.dice.index(rank), self.dice.between(1, 4));
                let indices = if self.dice.one_in(2) {
                    let ty = TensorType::new(self.dice.pick(&[T::I32, T::I64]), [count]);
                    self.produce(ty, 1)
                } else {
                    self.indices([count], ty.shape[axis])
                };
                self.node(Op::Gather(Along { axis: axis as u8 }), &[x, indices], None)
            }
            _ => panic!("the generator lacks {code}"),
        }
    }

    fn arithmetic(&mut self, code: OpCode) -> Source {
        match code {
            OpCode::CAST => {
                let ((x, _), to) = (self.subject(ADDRESSABLE, 0, 8), self.dice.element());
                let quantization = self.dice.quantization(to).filter(|_| self.dice.one_in(2));
                self.node(Op::Cast(Cast { to }), &[x], quantization)
            }
            OpCode::QUANTIZE => {
                let ((x, _), to) = (self.subject(&[T::F32], 0, 8), self.dice.pick(&[T::I8, T::U8]));
                let (rounding, quantization) = (self.dice.pick(Rounding::KNOWN), self.dice.quantization(to));
                self.node(Op::Quantize(Quantize { to, rounding }), &[x], quantization)
            }
            OpCode::DEQUANTIZE => {
                let (x, _) = self.subject(&[T::I8, T::U8], 0, 8);
                self.node(Op::Dequantize, &[x], None)
            }
            OpCode::LOOKUP => {
                let bytes = [T::I8, T::U8, T::BOOL];
                let ((x, _), to) = (self.subject(&bytes, 0, 8), self.dice.pick(&bytes));
                let (table, quantization) = (self.constant(TensorType::new(to, [256])), self.dice.quantization(to));
                self.node(Op::Lookup, &[x, table], quantization)
            }
            OpCode::UNARY => {
                let ((x, _), activation) = (self.subject(&[T::F32], 0, 8), self.activation());
                self.node(Op::Unary(activation), &[x], None)
            }
            OpCode::BINARY => {
                let mut binary = Binary::of(self.dice.pick(BinaryFn::KNOWN));
                let elements = match (binary.function, self.dice.up_to(2)) {
                    (BinaryFn::POW, _) | (_, 0) => &[T::F32],
                    (BinaryFn::MIN | BinaryFn::MAX, 1) => &[T::BOOL],
                    _ => NUMBERS,
                };
                let (a, ty) = self.subject(elements, 0, 8);
                if ty.element == T::F32 && self.dice.one_in(2) {
                    binary.activation = self.activation();
                }
                let operands = self.with_partner(a, ty);
                self.node(Op::Binary(binary), &operands, None)
            }
            OpCode::COMPARE => {
                let elements = if self.dice.one_in(6) { &[T::BOOL] } else { NUMBERS };
                let ((a, ty), comparison) = (self.subject(elements, 0, 8), self.dice.pick(Comparison::KNOWN));
                let operands = self.with_partner(a, ty);
                self.node(Op::Compare(comparison), &operands, None)
            }
            OpCode::SELECT => {
                let (a, ty) = self.subject(ADDRESSABLE, 0, 8);
                let [a, b] = self.with_partner(a, ty);
                let mut condition = TensorType::new(T::BOOL, ty.shape);
                condition.shape.iter_mut().filter(|_| self.dice.one_in(4)).for_each(|dim| *dim = 1);
                let condition = self.produce(condition, 1);
                self.node(Op::Select, &[condition, a, b], None)
            }
            OpCode::REDUCE => {
                let (x, ty) = self.subject(NUMBERS, 1, 8);
                let reduce = Reduce { function: self.dice.pick(ReduceFn::KNOWN), axes: self.axes(&ty) };
                self.node(Op::Reduce(reduce), &[x], None)
            }
            OpCode::ARG_MAX => {
                let (x, ty) = self.subject(NUMBERS, 1, 8);
                let (axis, smallest, last) = (self.axes(&ty).first, self.flag(), self.flag());
                self.node(Op::ArgMax(ArgMax { axis, smallest, last }), &[x], None)
            }
            _ => panic!("the generator lacks {code}"),
        }
    }

    /// `x`, and a tensor of type `ty` that broadcasts against it, in either order.
    pub(super) fn with_partner(&mut self, x: Source, mut ty: TensorType) -> [Source; 2] {
        if self.dice.one_in(2) {
            for dim in ty.shape.iter_mut() {
                if self.dice.one_in(3) {
                    *dim = if *dim == 1 { 2 } else { 1 };
                }
            }
        }
        let partner = self.produce(ty, 2);
        if self.dice.one_in(2) { [partner, x] } else { [x, partner] }
    }

    /// Most often a whole axis, so that the slice can be a view.
    fn span(&mut self, size: u32) -> Span {
        if !self.dice.one_in(3) {
            return Span::new(0, 1, size);
        }
        let (start, step) = (self.dice.up_to(size - 1), self.dice.pick(&[1, 1, 1, 1, 2, -1, -2, 0i32]));
        let room = if step < 0 { start } else { size - 1 - start };
        Span::new(start, step, 1 + self.dice.up_to(room.checked_div(step.unsigned_abs()).unwrap_or(2)))
    }

    /// A constant of `i32` indices into an axis of `size`.
    pub(super) fn indices<const RANK: usize>(&mut self, shape: [u32; RANK], size: u32) -> Source {
        let mut constant = self.dice.constant(TensorType::new(T::I32, shape));
        for index in constant.bytes.as_chunks_mut().0 {
            *index = (u32::from_le_bytes(*index) % size).to_le_bytes();
        }
        self.keep(constant)
    }

    pub(super) fn axes(&mut self, ty: &TensorType) -> Axes {
        let first = self.dice.index(ty.shape.rank());
        Axes { first: first as u8, count: 1 + self.dice.index(ty.shape.rank() - first) as u8 }
    }

    pub(super) fn flag(&mut self) -> u8 {
        self.dice.up_to(1) as u8
    }

    pub(super) fn activation(&mut self) -> Activation {
        let (alpha, beta) = self.dice.pick(&[(0.0, 6.0), (0.2, 0.5), (-1.0, f32::INFINITY), (1.5, -1.0)]);
        Activation::new(self.dice.pick(UnaryFn::KNOWN), alpha, beta)
    }
}
