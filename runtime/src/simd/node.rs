//! A node's operands as addresses, since threads may write an output that lies between the rows of an input.

use cbm_reader::Model;

use super::elementwise::Function;
use super::tasks::Crew;
use crate::call::{Call, Operand};
use crate::format::limits::MAX_RANK;
use crate::format::op::Op;
use crate::format::plan::Region;

/// An address that threads may share.
#[derive(Clone, Copy)]
pub(super) struct Address(pub(super) *mut u8);

// SAFETY: an address does nothing by itself. Each driver gives its tasks separate parts of the output.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    #[inline(always)]
    pub(super) fn at(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }
}

/// A tensor in row-major order, all of whose rows are known to lie in the arena or in the file.
#[derive(Clone, Copy)]
pub(super) struct Tensor<'n> {
    pub(super) operand: Operand<'n>,
    pub(super) start: Address,
    pub(super) rows: usize,
    pub(super) pitch: usize,
    region: Region,
}

impl Tensor<'_> {
    pub(super) fn dims(&self) -> &[u32] {
        &self.operand.ty.shape
    }

    pub(super) fn element_size(&self) -> usize {
        self.operand.ty.element.size() as usize
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.operand.row_len() * self.element_size()
    }

    pub(super) fn is_dense(&self) -> bool {
        self.pitch == self.row_bytes()
    }

    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> *mut u8 {
        self.start.at(row * self.pitch)
    }

    /// The bytes between neighbours along each axis; zero where there is only one, so that it repeats.
    pub(super) fn steps(&self) -> [isize; MAX_RANK] {
        steps(self.dims(), self.element_size(), self.pitch)
    }

    pub(super) fn is_apart_from(&self, other: &Tensor<'_>) -> bool {
        self.operand.constant.or(other.operand.constant).is_some() || self.region.is_disjoint(&other.region)
    }

    /// Whether each element lies on the other's element of the same number, or on none of the other's.
    pub(super) fn is_in_step_with(&self, other: &Tensor<'_>) -> bool {
        self.is_apart_from(other) || (self.region == other.region && self.element_size() == other.element_size())
    }
}

/// [`Tensor::steps`] for any shape and pitch.
pub(super) fn steps(dims: &[u32], element_size: usize, pitch: usize) -> [isize; MAX_RANK] {
    let (mut steps, mut next) = ([0; MAX_RANK], element_size);
    for (from_last, (step, &dim)) in steps.iter_mut().zip(dims).rev().enumerate() {
        *step = if dim == 1 { 0 } else { next as isize };
        next = if from_last == 0 { pitch } else { next * dim as usize };
    }
    steps
}

/// A node that comes after the one being run, with its first two inputs. One that has only one gives it twice.
pub(crate) struct Follower<'f> {
    pub(crate) op: Op<'f>,
    pub(crate) output: Operand<'f>,
    pub(crate) inputs: [Operand<'f>; 2],
    /// That of a convolution.
    bias: Option<&'f [u8]>,
}

impl<'f> Follower<'f> {
    /// `None` unless the node works element by element, or is a grouped convolution that alone reads the node before it.
    pub(crate) fn of(model: &Model<'f>, node: &cbm_reader::Node<'f>) -> Option<Self> {
        let data = |id| Some(model.blob_of(id)?.bytes_skipping_checksum());
        let (x, output) = (node.input_id(0)?, node.output());
        let bias = match node.op() {
            Op::Conv(conv) if conv.groups.get() > 1 => {
                let is_last_reader = x.0 + 1 == output.0 && model.plan_entry(x)?.live_until.get() == output.0;
                Some(data(node.input_id(2)?).filter(|_| is_last_reader)?)
            }
            op if Function::may_be(op) && !node.is_view() => None,
            _ => return None,
        };
        let operand = |id| Operand::of(model, id, &|| data(id));
        let first = operand(x)?;
        let inputs = [first, node.input_id(1).map_or(Some(first), operand)?];
        Some(Self { op: *node.op(), output: operand(output)?, inputs, bias })
    }
}

/// The nodes that may run together with the one before them, by their distance from the first.
pub(crate) type Followers<'f> = dyn Fn(usize) -> Option<Follower<'f>> + 'f;

/// A validated node, about to run. Its output and its scratch are its own to write, while it lives.
pub(super) struct Node<'n> {
    pub(super) op: Op<'n>,
    pub(super) output: Tensor<'n>,
    pub(super) scratch: Address,
    pub(super) scratch_len: usize,
    pub(super) followers: &'n Followers<'n>,
    pub(super) crew: Crew,
    inputs: &'n dyn Fn(usize) -> Option<Operand<'n>>,
    data: &'n dyn Fn(usize) -> Option<&'n [u8]>,
    arena: (Address, usize),
}

impl<'n> Node<'n> {
    /// Lends the node to `run`, so that it cannot outlive its hold on the arena.
    pub(super) fn lend<R>(
        call: &mut Call<'n>,
        followers: &'n Followers<'n>,
        crew: Crew,
        run: impl FnOnce(&Self) -> Option<R>,
    ) -> Option<R> {
        let scratch_len = call.arena.get(call.scratch.clone())?.len();
        let arena = (Address(call.arena.as_mut_ptr()), call.arena.len());
        run(&Self {
            op: call.op,
            output: tensor(call.output, arena)?,
            scratch: Address(arena.0.at(call.scratch.start)),
            scratch_len,
            followers,
            crew,
            inputs: call.inputs,
            data: call.data,
            arena,
        })
    }

    /// Lends `run` the next node, if that is a convolution which alone reads this one's output. It has no scratch.
    pub(super) fn lend_next_filter<R>(&self, run: impl FnOnce(&Node<'_>) -> Option<R>) -> Option<R> {
        let Follower { op, output, inputs, bias } = (self.followers)(0).filter(|next| next.bias.is_some())?;
        run(&Node {
            op,
            output: self.locate(output)?,
            scratch_len: 0,
            followers: &|_| None,
            inputs: &|index| inputs.get(index).copied(),
            data: &|index| bias.filter(|_| index == 2),
            ..*self
        })
    }

    pub(super) fn operand(&self, index: usize) -> Option<Operand<'n>> {
        (self.inputs)(index)
    }

    pub(super) fn input(&self, index: usize) -> Option<Tensor<'n>> {
        self.locate(self.operand(index)?)
    }

    pub(super) fn locate(&self, operand: Operand<'n>) -> Option<Tensor<'n>> {
        tensor(operand, self.arena)
    }

    /// Whether `tensor` certainly lies apart from the scratch.
    pub(super) fn spares_scratch(&self, tensor: &Tensor<'_>) -> bool {
        let offset = (self.scratch.0.addr() - self.arena.0.0.addr()) as u32;
        tensor.region.is_disjoint(&Region { offset, len: self.scratch_len as u32, pitch: 0 })
    }

    pub(super) fn constant(&self, index: usize) -> Option<&'n [u8]> {
        (self.data)(index)
    }

    /// Whether the output may lie on `input`, in place or trailing.
    pub(super) fn overwrites(&self, input: &Tensor<'_>) -> bool {
        !self.output.is_apart_from(input)
    }

    /// How many threads `work` deserves, counted in vector operations.
    pub(super) fn workers(&self, work: usize) -> usize {
        (work / self.crew.least_work).clamp(1, self.crew.threads.max(1))
    }
}

fn tensor<'n>(operand: Operand<'n>, arena: (Address, usize)) -> Option<Tensor<'n>> {
    let (base, len) = operand.constant.map_or(arena, |data| (Address(data.as_ptr().cast_mut()), data.len()));
    let rows = operand.len().checked_div(operand.row_len())?;
    let region = Region::pitched(&operand.ty, operand.offset() as u32, operand.pitch() as u32)?;
    // Nothing bounds the pitch that a plan gives a single row.
    let pitch = if rows == 1 { operand.row_len() * operand.ty.element.size() as usize } else { operand.pitch() };
    let tensor = Tensor { operand, start: Address(base.at(operand.offset())), rows, pitch, region };
    (region.end() as usize <= len).then_some(tensor)
}
