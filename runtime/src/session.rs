//! A graph with its arena: set the inputs, run, read the outputs.

use cbm_reader::{Graph, Node, Tensor, TensorId};
use zerocopy::FromBytes;

use crate::call::{Call, Operand};
use crate::format::limits::ARENA_ALIGNMENT;
use crate::format::{Element, ElementType};
use crate::{Error, Kernel, Value, kernels};

/// A graph that is ready to run. Making one plans nothing and copies nothing.
///
/// Inputs and outputs lie in the arena, and share it with all else. So inputs must be set again for each run, and
/// setting one ends the life of the outputs. The session keeps track: a mistake is an error, never a wrong answer.
pub struct Session<'a> {
    graph: Graph<'a>,
    arena: &'a mut [u8],
    kernels: &'a [Kernel],
    /// One bit for each input that has been written since the last run began.
    inputs_set: u64,
    /// How many nodes have run, once a run has begun.
    progress: Option<usize>,
    #[cfg(feature = "std")]
    pub(crate) engine: crate::threads::Engine<'a>,
}

impl<'a> Session<'a> {
    /// Checks the arena, and all the model's weights against their checksums.
    pub fn new(graph: Graph<'a>, arena: &'a mut [u8]) -> Result<Self, Error> {
        Self::with_kernels(graph, arena, kernels::ALL)
    }

    /// Like [`new`](Self::new), with only these kernels, so that the linker drops the others.
    pub fn with_kernels(graph: Graph<'a>, arena: &'a mut [u8], kernels: &'a [Kernel]) -> Result<Self, Error> {
        let session = Self::skipping_weight_checksums(graph, arena, kernels)?;
        graph.model().verify_data()?;
        Ok(session)
    }

    /// Like [`with_kernels`](Self::with_kernels), for weights that have been checked some other way.
    /// Damaged weights then give wrong answers, though never a stray access.
    pub fn skipping_weight_checksums(
        graph: Graph<'a>,
        arena: &'a mut [u8],
        kernels: &'a [Kernel],
    ) -> Result<Self, Error> {
        let (needed, given) = (graph.arena_len(), arena.len());
        if given < needed {
            return Err(Error::ArenaTooSmall { needed, given });
        }
        if !arena.as_ptr().addr().is_multiple_of(ARENA_ALIGNMENT as usize) {
            return Err(Error::ArenaMisaligned);
        }
        kernels::check(graph, kernels)?;
        Ok(Self {
            graph,
            arena,
            kernels,
            inputs_set: 0,
            progress: None,
            #[cfg(feature = "std")]
            engine: Default::default(),
        })
    }

    /// The graph.
    pub fn graph(&self) -> Graph<'a> {
        self.graph
    }

    /// Copies `elements` into an input.
    pub fn set_input<T: Element>(&mut self, index: usize, elements: &[T]) -> Result<(), Error> {
        let input = self.graph.input(index).ok_or(Error::NoSuchIndex(index))?;
        check_element::<T>(input.element())?;
        let (needed, given) = (input.shape().elements() as usize, elements.len());
        if needed != given {
            return Err(Error::WrongLength { needed, given });
        }
        let slots = T::encoded_mut(self.input_bytes_mut(index)?);
        slots.iter_mut().zip(elements).for_each(|(slot, element)| *slot = element.to_le());
        Ok(())
    }

    /// An input's place in the arena, for the caller to fill **completely**. It counts as set from now on.
    pub fn input_mut<T: Element>(&mut self, index: usize) -> Result<&mut [T], Error> {
        check_view::<T>(self.graph.input(index), index)?;
        <[T]>::mut_from_bytes(self.input_bytes_mut(index)?).map_err(|_| Error::ArenaMisaligned)
    }

    /// Like [`input_mut`](Self::input_mut), as little-endian bytes, aligned to 16. It abandons a run under way.
    pub fn input_bytes_mut(&mut self, index: usize) -> Result<&mut [u8], Error> {
        let bytes = self.place_of(self.input_id(index)).and_then(|range| self.arena.get_mut(range));
        let bytes = bytes.ok_or(Error::NoSuchIndex(index))?;
        self.inputs_set |= 1 << index;
        self.progress = None;
        Ok(bytes)
    }

    /// Runs all the nodes that have not yet run.
    pub fn run(&mut self) -> Result<(), Error> {
        self.check_can_run()?;
        #[cfg(feature = "std")]
        if let Some(pool) = self.engine.pool_to_enter() {
            return pool.lead(|| self.run());
        }
        while self.advance(no_copy, Pace::Fused)?.is_some() {}
        Ok(())
    }

    /// Like [`run`](Self::run), reading a blob from faster memory where `copy_of` its offset in the file gives a copy.
    ///
    /// A copy that is short, or not aligned to 16, is not used.
    pub fn run_with_copies<'c>(&mut self, copy_of: impl Fn(u64) -> Option<&'c [u8]>) -> Result<(), Error> {
        self.check_can_run()?;
        while self.advance(&copy_of, Pace::OneNode)?.is_some() {}
        Ok(())
    }

    /// Runs the next node and gives it, or gives `None` once the run has finished.
    pub fn step(&mut self) -> Result<Option<Node<'a>>, Error> {
        #[cfg(feature = "std")]
        if let Some(pool) = self.engine.pool_to_enter() {
            return pool.lead(|| self.step());
        }
        self.advance(no_copy, Pace::OneNode)
    }

    fn advance<'c>(
        &mut self,
        copy_of: impl Fn(u64) -> Option<&'c [u8]>,
        pace: Pace,
    ) -> Result<Option<Node<'a>>, Error> {
        let done = match self.progress {
            Some(done) => done,
            None => {
                self.check_inputs()?;
                self.inputs_set = 0;
                *self.progress.insert(0)
            }
        };
        let node = self.graph.node(done);
        if let Some(node) = &node {
            let mut next = done + 1;
            if !node.is_view() {
                let kernel = kernels::find(self.kernels, node.op().code())?;
                let followers = (pace == Pace::Fused).then_some(next);
                next += self.call(kernel, node, copy_of, followers).ok_or(Error::Kernel(kernel.operator()))?;
            }
            self.progress = Some(next);
        }
        Ok(node)
    }

    /// An output of the finished run.
    pub fn output<T: Element>(&self, index: usize) -> Result<&[T], Error> {
        check_view::<T>(self.graph.output(index), index)?;
        <[T]>::ref_from_bytes(self.output_bytes(index)?).map_err(|_| Error::ArenaMisaligned)
    }

    /// Like [`output`](Self::output), as little-endian bytes.
    pub fn output_bytes(&self, index: usize) -> Result<&[u8], Error> {
        let bytes = self.place_of(self.graph.output_id(index)).and_then(|range| self.arena.get(range));
        let bytes = bytes.ok_or(Error::NoSuchIndex(index))?;
        if self.is_finished() { Ok(bytes) } else { Err(Error::NotFinished) }
    }

    /// An activation, if the arena holds it now: an input that is set, the last node's output, or one still needed.
    pub fn value(&self, tensor: TensorId) -> Option<Value<'_>> {
        let (model, first) = (self.graph.model(), self.graph.first_activation().0);
        let position = tensor.0.checked_sub(first)? as usize;
        let is_held = match self.progress {
            None => position < self.graph.input_count() && self.inputs_set >> position & 1 == 1,
            Some(done) => {
                let written = self.graph.input_count() + done;
                let needed_until = model.plan_entry(tensor)?.live_until.get().checked_sub(first)? as usize;
                position < written && (position + 1 == written || needed_until >= written)
            }
        };
        Some(Value::new(Operand::of(model, tensor, &|| None).filter(|_| is_held)?, self.arena))
    }

    /// Gives how many nodes from `followers` on have run too.
    #[cfg_attr(not(feature = "std"), expect(unused_variables))]
    fn call<'c>(
        &mut self,
        kernel: &Kernel,
        node: &Node<'a>,
        copy_of: impl Fn(u64) -> Option<&'c [u8]>,
        followers: Option<usize>,
    ) -> Option<usize> {
        let model = self.graph.model();
        let data = |index| {
            let blob = model.blob_of(node.input_id(index)?)?;
            let stored = blob.bytes_skipping_checksum();
            let copy = copy_of(blob.offset()).and_then(|copy| copy.get(..stored.len()));
            Some(copy.filter(|copy| copy.as_ptr().addr().is_multiple_of(ARENA_ALIGNMENT as usize)).unwrap_or(stored))
        };
        let inputs = |index| Operand::of(model, node.input_id(index)?, &|| data(index));
        #[cfg(feature = "std")]
        let followers = |index: usize| crate::simd::Follower::of(model, &self.graph.node(followers? + index)?);
        let scratch = node.plan().scratch();
        let scratch = scratch.offset as usize..scratch.end() as usize;
        let arena = self.arena.get_mut(..self.graph.arena_len())?;
        let mut call = Call {
            op: *node.op(),
            inputs: &inputs,
            data: &data,
            output: Operand::of(model, node.output(), &|| None)?,
            arena,
            scratch,
        };
        #[cfg(feature = "std")]
        if !kernel.is_reference
            && let Some(fused) = self.engine.run(&mut call, &followers)
        {
            return Some(fused);
        }
        (kernel.run)(&mut call).map(|()| 0)
    }

    /// The node that the next step will run.
    #[cfg(feature = "observe")]
    pub(crate) fn next_node(&self) -> Option<Node<'a>> {
        self.graph.node(self.progress.unwrap_or(0))
    }

    /// All the bytes that the caller gave.
    #[cfg(feature = "observe")]
    pub(crate) fn arena(&self) -> &[u8] {
        self.arena
    }

    /// Running again needs new inputs, where a step would only say that the run has finished.
    pub(crate) fn check_can_run(&self) -> Result<(), Error> {
        if self.is_finished() { self.check_inputs() } else { Ok(()) }
    }

    fn is_finished(&self) -> bool {
        self.progress == Some(self.graph.node_count())
    }

    fn check_inputs(&self) -> Result<(), Error> {
        match self.inputs_set.trailing_ones() as usize {
            first_unset if first_unset < self.graph.input_count() => Err(Error::InputNotSet(first_unset)),
            _ => Ok(()),
        }
    }

    fn input_id(&self, index: usize) -> Option<TensorId> {
        (index < self.graph.input_count()).then(|| TensorId(self.graph.first_activation().0 + index as u32))
    }

    /// Inputs and outputs have no gaps, so each is one range.
    fn place_of(&self, tensor: Option<TensorId>) -> Option<core::ops::Range<usize>> {
        let region = self.graph.model().plan_entry(tensor?)?.region();
        Some(region.offset as usize..region.end() as usize)
    }
}

impl core::fmt::Debug for Session<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Session").field("graph", &self.graph).field("progress", &self.progress).finish()
    }
}

/// Whether a filter may also run the elementwise or depthwise nodes that follow it, while its outputs are in the cache.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    OneNode,
    Fused,
}

fn no_copy<'c>(_: u64) -> Option<&'c [u8]> {
    None
}

fn check_element<T: Element>(element: ElementType) -> Result<(), Error> {
    // Rust's `bool` has invalid values, so booleans are handled as bytes.
    let suits = element == T::TYPE || (element, T::TYPE) == (ElementType::BOOL, ElementType::U8);
    if suits { Ok(()) } else { Err(Error::WrongElementType(element)) }
}

fn check_view<T: Element>(tensor: Option<Tensor<'_>>, index: usize) -> Result<(), Error> {
    check_element::<T>(tensor.ok_or(Error::NoSuchIndex(index))?.element())?;
    if cfg!(target_endian = "big") && size_of::<T>() > 1 { Err(Error::BigEndianHost) } else { Ok(()) }
}
