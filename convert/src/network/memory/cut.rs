//! Rewrites runs of nodes so that each makes its last result strip by strip.
//!
//! A strip is the same nodes on a band of rows. Where the windows of two strips overlap, both compute those rows.

use std::collections::HashMap;

use cbm_writer::format::op::{Along, Op, Span};

use super::band::{Band, Wanted, narrowed, reach};
use super::program::{Node, Operand, Program, Role};

/// How many nodes strips may add, beyond doubling the program. It keeps the time to plan them in proportion.
const MOST_ADDED_NODES: usize = 1 << 14;

/// Consecutive nodes, of which only the last is read by any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cut {
    pub(super) first: usize,
    pub(super) last: usize,
    /// The rows of the last node in each strip.
    pub(super) height: u32,
}

/// `cuts` are in order, and apart. `None` if they make too many nodes, or a node cannot make its band alone.
pub(super) fn cut<'g>(old: &Program<'g>, cuts: &[Cut]) -> Option<Program<'g>> {
    let mut cutter = Cutter { old, new: old.without_nodes(), positions: vec![0; old.nodes.len()] };
    let mut next = 0;
    for &cut in cuts {
        cutter.copy(next..cut.first);
        cutter.positions[cut.last] = cutter.strips(cut)?;
        next = cut.last + 1;
        if cutter.new.nodes.len() > next + old.nodes.len() + MOST_ADDED_NODES {
            return None;
        }
    }
    cutter.copy(next..old.nodes.len());
    cutter.new.outputs = old.outputs.iter().map(|&output| cutter.positions[output]).collect();
    Some(cutter.new)
}

struct Cutter<'o, 'g> {
    old: &'o Program<'g>,
    new: Program<'g>,
    /// Where each old node's whole result is in the new program.
    positions: Vec<usize>,
}

/// A node of the new program, and the band that it holds of an old one.
#[derive(Clone, Copy)]
struct Held {
    position: usize,
    band: Band,
}

impl Cutter<'_, '_> {
    fn copy(&mut self, nodes: std::ops::Range<usize>) {
        nodes.for_each(|old| self.positions[old] = self.new.copy(&self.old.nodes[old], &self.positions));
    }

    fn strips(&mut self, Cut { first, last, height }: Cut) -> Option<usize> {
        let result = &self.old.nodes[last];
        let all = Band::all_of(&result.ty)?;
        let mut strips = Vec::new();
        for number in 0..all.len().div_ceil(height) {
            let mut wanted = Wanted(vec![(last, all.strip(number, height))]);
            let bands: Option<Vec<_>> = (first..=last).rev().map(|old| wanted.work_back(self.old, old)).collect();
            // All views are taken before any strip runs. The plan then frees the rows that no later strip reads.
            let sources = wanted.0.into_iter().map(|(old, band)| (old, self.source(old, band)));
            strips.push((bands?, sources.collect::<HashMap<_, _>>()));
        }
        let mut parts = Vec::new();
        for (bands, mut held) in strips {
            for (old, band) in (first..).zip(bands.into_iter().rev()) {
                held.insert(old, Held { position: self.strip_of(&self.old.nodes[old], band, &held)?, band });
            }
            parts.push(Operand::Node(held[&last].position));
        }
        let joined = Node::glue(Op::Concat(Along { axis: all.axis as u8 }), parts, result.ty);
        Some(self.new.push(Node { role: result.role, ..joined }))
    }

    /// A view of `band` of a node from before the cut; or all of it, if the band would be a copy.
    fn source(&mut self, old: usize, band: Band) -> Held {
        let ty = self.old.nodes[old].ty;
        let whole = Held { position: self.positions[old], band: Band { start: 0, end: ty.shape[band.axis], ..band } };
        if band.is_contiguous(&ty) { Held { position: self.slice(whole, band), band } } else { whole }
    }

    fn strip_of(&mut self, node: &Node, band: Band, held: &HashMap<usize, Held>) -> Option<usize> {
        let mut inputs = node.inputs.clone();
        for input in &mut inputs {
            if let Operand::Node(old) = *input {
                *input = Operand::Node(self.slice(held[&old], reach(self.old, node, *input, band)?.band));
            }
        }
        let (op, role) = (narrowed(self.old, node, band)?, node.role.value().map_or(Role::Glue, Role::StripOf));
        let work = band.share(&node.ty, node.work);
        Some(self.new.push(Node { ty: band.of(node.ty), op: Some(op), inputs, role, work }))
    }

    fn slice(&mut self, from: Held, band: Band) -> usize {
        if band == from.band {
            return from.position;
        }
        let ty = band.of(self.new.nodes[from.position].ty);
        let mut spans: Vec<Span> = ty.shape.iter().map(|&len| Span::new(0, 1, len)).collect();
        spans[band.axis].start = (band.start - from.band.start).into();
        self.new.push(Node::glue(Op::Slice(&spans), vec![Operand::Node(from.position)], ty))
    }
}
