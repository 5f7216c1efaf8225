//! What a kernel is given: an operator, its operands, and the arena.
//!
//! An output may lie on a dying input, or between the rows of a live one, so kernels get no slice of their own.
//! They read, compute, then write, each through the call. `None` means an access out of bounds.

use core::ops::Range;

use cbm_reader::{Model, TensorId};

use crate::format::op::Op;
use crate::format::{Element, Packing, TensorType};

/// A tensor that a kernel reads or writes. Its elements are counted in row-major order, whatever its pitch.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'m> {
    pub(crate) ty: TensorType,
    pub(crate) packing: Packing,
    /// The data, unless it lies in the arena.
    pub(crate) constant: Option<&'m [u8]>,
    offset: usize,
    element_size: usize,
    row_len: usize,
    /// The bytes between the end of a row and the start of the next.
    gap: usize,
}

impl<'m> Operand<'m> {
    pub(crate) fn constant(ty: TensorType, packing: Packing, data: &'m [u8]) -> Self {
        Self { packing, constant: Some(data), ..Self::dense(ty, 0) }
    }

    #[inline(always)]
    pub(crate) fn dense(ty: TensorType, offset: usize) -> Self {
        let (element_size, row_len) = (ty.element.size() as usize, ty.shape.row_len() as usize);
        Self { ty, packing: Packing::PLAIN, constant: None, offset, element_size, row_len, gap: 0 }
    }

    /// A tensor of a model. If it is a constant, `data` gives its bytes.
    #[inline(never)]
    pub(crate) fn of(model: &Model<'_>, id: TensorId, data: &dyn Fn() -> Option<&'m [u8]>) -> Option<Self> {
        let mut ty = TensorType::default();
        let packing = model.load_type(id, &mut ty)?.packing;
        let (constant, offset, pitch) = match model.plan_entry(id) {
            Some(entry) => (None, entry.offset.get() as usize, entry.pitch.get() as usize),
            None => (Some(data()?), 0, 0),
        };
        let dense = Self::dense(ty, offset);
        let gap = pitch.saturating_sub(dense.row_len * dense.element_size);
        Some(Self { packing, constant, gap, ..dense })
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.ty.shape.elements_u32() as usize
    }

    #[inline]
    pub(crate) fn row_len(&self) -> usize {
        self.row_len
    }

    /// Where its first element lies, in the arena or in its data.
    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    /// The bytes from one row to the next.
    #[inline]
    pub(crate) fn pitch(&self) -> usize {
        self.row_len * self.element_size + self.gap
    }

    /// The size of each axis, if there are `RANK`.
    pub(crate) fn dims<const RANK: usize>(&self) -> Option<[usize; RANK]> {
        Some(<[u32; RANK]>::try_from(&*self.ty.shape).ok()?.map(|dim| dim as usize))
    }

    /// The zero point, or zero if it has none.
    pub(crate) fn zero_point(&self) -> i32 {
        self.ty.quantization.map_or(0, |quantization| quantization.zero_point.get())
    }

    /// Where `count` elements from `first` on lie. They must be in one row.
    #[cfg_attr(target_os = "none", inline(never))]
    fn bytes(&self, first: usize, count: usize) -> Range<usize> {
        let gaps = if self.gap == 0 { 0 } else { first / self.row_len.max(1) * self.gap };
        let start = self.offset + first * self.element_size + gaps;
        start..start + count * self.element_size
    }

    /// The bytes of `count` elements of one row, from `first` on.
    #[inline]
    pub(crate) fn read<'a>(&self, arena: &'a [u8], first: usize, count: usize) -> Option<&'a [u8]>
    where
        'm: 'a,
    {
        self.constant.unwrap_or(arena).get(self.bytes(first, count))
    }
}

/// One node, about to run.
pub(crate) struct Call<'c> {
    pub(crate) op: Op<'c>,
    pub(crate) inputs: &'c dyn Fn(usize) -> Option<Operand<'c>>,
    /// The data of an input that is a constant. It is quicker than making the whole operand.
    pub(crate) data: &'c dyn Fn(usize) -> Option<&'c [u8]>,
    pub(crate) output: Operand<'c>,
    pub(crate) arena: &'c mut [u8],
    /// The bytes of the arena that the kernel may use as it likes.
    pub(crate) scratch: Range<usize>,
}

impl<'c> Call<'c> {
    pub(crate) fn input(&self, index: usize) -> Option<Operand<'c>> {
        (self.inputs)(index)
    }

    /// The data of an input that the operator's rules make a constant.
    pub(crate) fn constant(&self, index: usize) -> Option<&'c [u8]> {
        (self.data)(index)
    }

    #[inline]
    pub(crate) fn get<T: Element>(&self, operand: &Operand<'_>, index: usize) -> Option<T> {
        T::at(operand.read(self.arena, index, 1)?, 0)
    }

    /// An element of any integer or boolean type.
    #[inline]
    pub(crate) fn integer(&self, operand: &Operand<'_>, index: usize) -> Option<i64> {
        operand.ty.element.integer_at(operand.read(self.arena, index, 1)?, 0)
    }

    #[inline]
    pub(crate) fn set<T: Element>(&mut self, index: usize, value: T) -> Option<()> {
        *T::encoded_mut(self.arena.get_mut(self.output.bytes(index, 1))?).first_mut()? = value.to_le();
        Some(())
    }

    /// Writes as many of the low bits as an output element has.
    #[inline]
    pub(crate) fn set_bits(&mut self, index: usize, bits: u64) -> Option<()> {
        match self.output.element_size {
            1 => self.set(index, bits as u8),
            2 => self.set(index, bits as u16),
            4 => self.set(index, bits as u32),
            _ => self.set(index, bits),
        }
    }

    /// Copies `count` elements, which must lie in one row of `source` and in one row of the output.
    #[inline]
    pub(crate) fn copy(&mut self, source: &Operand<'_>, from: usize, to: usize, count: usize) -> Option<()> {
        let (from, to) = (source.bytes(from, count), self.output.bytes(to, count));
        let len = source.constant.unwrap_or(self.arena).get(from.clone())?.len();
        if self.arena.get(to.clone())?.len() != len {
            return None;
        }
        let arena = self.arena.as_mut_ptr();
        // SAFETY: both ranges have just been checked, and may overlap. The safe copies would link a panic.
        #[allow(unsafe_code)]
        unsafe {
            source
                .constant
                .map_or(arena.cast_const(), <[u8]>::as_ptr)
                .add(from.start)
                .copy_to(arena.add(to.start), len);
        }
        Some(())
    }
}
