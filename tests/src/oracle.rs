//! Judges a plan by playing it out, one arena byte at a time.
//!
//! Each byte holds a tag that says whose data it is, and a plan is safe if every read finds the tags that it
//! expects. This shares no code with the planner or the validator, and believes no length or lifetime in the plan.

use cbm_format::op::{Op, Window};
use cbm_format::wire::PlanEntry;
use cbm_format::{Shape, TensorType};
use cbm_writer::Plan;

use crate::recipe::{GraphRecipe, NodeRecipe, Source};

/// The position of the activation that wrote a byte, and the byte's index in it.
type Tag = (usize, usize);

/// A tensor's bytes in row-major order: where each lies, and what it must hold.
struct Laid {
    addresses: Vec<usize>,
    tags: Vec<Tag>,
}

struct Simulation<'g> {
    graph: &'g GraphRecipe,
    arena: Vec<Option<Tag>>,
    tensors: Vec<Laid>,
}

/// Says what goes wrong first if `graph` runs with `plan`.
pub fn check(graph: &GraphRecipe, plan: &Plan) -> Result<(), String> {
    let mut simulation = Simulation { graph, arena: vec![None; plan.arena_len as usize], tensors: Vec::new() };
    for (position, entry) in plan.entries.iter().enumerate() {
        simulation.step(position, entry).map_err(|fault| format!("at position {position}: {fault}"))?;
    }
    graph.outputs.iter().try_for_each(|&output| {
        require(is_dense(&simulation.tensors[output].addresses), "an output has gaps")?;
        simulation.read(output, 0)
    })
}

impl Simulation<'_> {
    fn step(&mut self, position: usize, entry: &PlanEntry) -> Result<(), String> {
        let activation = &self.graph.activations[position];
        let addresses = self.addresses(&activation.ty, entry)?;
        let tags = match &activation.node {
            Some(node) if entry.is_view != 0 => self.viewed_tags(node, &activation.ty).ok_or("it cannot be a view")?,
            _ => (0..addresses.len()).map(|index| (position, index)).collect(),
        };
        self.tensors.push(Laid { addresses, tags });

        let Some(node) = &activation.node else {
            let addresses = &self.tensors[position].addresses;
            require(is_dense(addresses) && addresses[0].is_multiple_of(16), "an input has gaps or is misaligned")?;
            self.write(position, 0..usize::MAX);
            // The caller may write inputs in any order, so even one that nothing reads must have room of its own.
            return (0..position).try_for_each(|earlier| self.read(earlier, 0));
        };
        self.use_scratch(entry)?;
        node.activations().try_for_each(|input| self.read(input, 0))?;
        if entry.is_view == 0 {
            self.compute(position, node)?;
        }
        self.use_scratch(entry)?;
        self.read(position, 0)
    }

    /// Writes a node's output as early as a kernel may, and reads its inputs as late.
    fn compute(&mut self, position: usize, node: &NodeRecipe) -> Result<(), String> {
        let (op, ty) = (node.op.get(), self.graph.activations[position].ty);
        let type_of = |input: usize| self.graph.activations[input].ty;
        if let (Some(window), Source::Activation(input), [1, ..]) = (op.window(), node.inputs[0], &*ty.shape) {
            let groups = match op {
                Op::Conv(conv) => conv.groups.get(),
                Op::QConv(conv, _) => conv.groups.get(),
                _ => 0,
            };
            let is_pointwise =
                groups == 1 && *window == Window::default() && type_of(input).shape[..3] == ty.shape[..3];
            let lines = |ty: TensorType| (ty.shape[1] * if is_pointwise { ty.shape[2] } else { 1 }) as usize;
            let line_bytes = |ty: TensorType| ty.bytes() as usize / lines(ty);
            let (input_line, output_line) = (line_bytes(type_of(input)), line_bytes(ty));
            let (stride, pad) = (usize::from(window.stride[0]), usize::from(window.pad_before[0]));
            return (0..lines(ty)).try_for_each(|line| {
                self.write(position, line * output_line..(line + 1) * output_line);
                self.read(input, (line * stride).saturating_sub(pad) * input_line)
            });
        }
        let lies_on_output = |input: usize| {
            type_of(input).shape == ty.shape && self.tensors[input].addresses == self.tensors[position].addresses
        };
        let read_late: Vec<_> = node.activations().filter(|&x| !(op.is_elementwise() && lies_on_output(x))).collect();
        self.write(position, 0..usize::MAX);
        read_late.into_iter().try_for_each(|input| self.read(input, 0))
    }

    /// What the output of a node that only moves data must hold.
    fn viewed_tags(&self, node: &NodeRecipe, ty: &TensorType) -> Option<Vec<Tag>> {
        let inputs: Vec<usize> = node.activations().collect();
        let (&first, size) =
            (inputs.first().filter(|_| inputs.len() == node.inputs.len())?, ty.element.size() as usize);
        let shape_of = |input: usize| self.graph.activations[input].ty.shape;
        let mut tags = Vec::new();
        for element in 0..ty.shape.elements() as usize {
            let mut index = unravel(element, &ty.shape);
            let (input, source) = match node.op.get() {
                Op::Reshape(_) => (first, element),
                Op::Slice(spans) => {
                    for (at, span) in index.iter_mut().zip(spans) {
                        *at = span.start.get().wrapping_add_signed(*at as i32 * span.step.get());
                    }
                    (first, ravel(&index, &shape_of(first)))
                }
                Op::Concat(along) => {
                    let (axis, mut parts) = (usize::from(along.axis), inputs.iter().copied());
                    let mut part = parts.next()?;
                    while index[axis] >= shape_of(part)[axis] {
                        index[axis] -= shape_of(part)[axis];
                        part = parts.next()?;
                    }
                    (part, ravel(&index, &shape_of(part)))
                }
                _ => return None,
            };
            tags.extend(&self.tensors[input].tags[source * size..][..size]);
        }
        Some(tags)
    }

    fn addresses(&self, ty: &TensorType, entry: &PlanEntry) -> Result<Vec<usize>, String> {
        let size = u64::from(ty.element.size());
        let (row, offset, pitch) =
            (u64::from(ty.shape.row_len()) * size, u64::from(entry.offset), u64::from(entry.pitch));
        let address = |index: u64| {
            let address = offset + index / row * pitch + index % row;
            require(address < self.arena.len() as u64, "it lies outside the arena")?;
            require(address % size == index % size, "an element is misaligned").map(|()| address as usize)
        };
        (0..ty.bytes()).map(address).collect()
    }

    fn use_scratch(&mut self, entry: &PlanEntry) -> Result<(), String> {
        let from_offset = self.arena.get_mut(entry.scratch_offset.get() as usize..);
        let scratch = from_offset.and_then(|rest| rest.get_mut(..entry.scratch_len.get() as usize));
        scratch.ok_or("its scratch lies outside the arena")?.fill(None);
        require(entry.scratch_offset.get().is_multiple_of(16), "its scratch is misaligned")
    }

    fn write(&mut self, position: usize, bytes: std::ops::Range<usize>) {
        let Laid { addresses, tags } = &self.tensors[position];
        for (&address, &tag) in addresses.iter().zip(tags).take(bytes.end).skip(bytes.start) {
            self.arena[address] = Some(tag);
        }
    }

    fn read(&self, position: usize, from_byte: usize) -> Result<(), String> {
        let Laid { addresses, tags } = &self.tensors[position];
        match addresses.iter().zip(tags).skip(from_byte).find(|&(&address, &tag)| self.arena[address] != Some(tag)) {
            Some((address, _)) => Err(format!("byte {address} does not hold the data of position {position}")),
            None => Ok(()),
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn is_dense(addresses: &[usize]) -> bool {
    addresses.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

fn unravel(mut element: usize, shape: &Shape) -> Shape {
    let mut index = *shape;
    for at in index.iter_mut().rev() {
        (*at, element) = ((element % *at as usize) as u32, element / *at as usize);
    }
    index
}

fn ravel(index: &[u32], shape: &Shape) -> usize {
    index.iter().zip(shape.iter()).fold(0, |element, (&at, &size)| element * size as usize + at as usize)
}
