//! Decides which activations lie on one another.
//!
//! A forward pass gathers *families*: a root, with the reshapes, slices and in-place results that follow from it.
//! A backward pass then moves whole families into the concatenations that they feed, outermost first.

use std::collections::BTreeSet;

use cbm_format::op::Op;
use cbm_format::plan::{Overlap, Placed, Region};

use super::{Scratch, Step};

/// Where an activation lies, relative to the tensor that owns its bytes.
#[derive(Clone, Copy)]
pub(super) struct Home {
    pub(super) owner: usize,
    pub(super) region: Region,
    pub(super) is_view: bool,
}

/// An activation's place in its family.
#[derive(Clone, Copy)]
struct Member {
    root: usize,
    /// The member that it lies on.
    source: Option<usize>,
    /// Whether it holds all of the root's elements.
    is_whole: bool,
}

/// What holds for all members of a family. It is kept at the root's position.
#[derive(Clone, Copy)]
struct Family {
    live_until: usize,
    /// A member is an output or changes the row length, so there can be no gaps between rows.
    must_be_dense: bool,
    /// It holds a graph input, which must stay aligned, or it already lies in a concatenation.
    is_pinned: bool,
    /// Its rows lie between another tensor's. Even a single row must then keep its pitch, which proves them apart.
    is_interleaved: bool,
    first_overwrite: usize,
    last_overwrite: usize,
}

struct Sharing<'s> {
    steps: &'s [Step<'s>],
    live_until: &'s [usize],
    view_parts: bool,
    /// For each activation, whether a concatenation that could be a view reads it.
    is_part: Vec<bool>,
    homes: Vec<Home>,
    members: Vec<Member>,
    families: Vec<Family>,
}

/// With `view_parts` off, slices and concatenations are copies. `None` if a tensor is too large to address.
pub(super) fn homes(steps: &[Step<'_>], live_until: &[usize], view_parts: bool) -> Option<Vec<Home>> {
    let (homes, members, families) = (Vec::new(), Vec::new(), Vec::new());
    let mut is_part = vec![false; steps.len()];
    let concatenations = steps.iter().filter(|step| view_parts && matches!(step.op, Some(Op::Concat(_))));
    concatenations.flat_map(|step| step.inputs.iter().flatten()).for_each(|&part| is_part[part] = true);
    let mut sharing = Sharing { steps, live_until, view_parts, is_part, homes, members, families };
    (0..steps.len()).try_for_each(|position| sharing.add(position))?;
    if view_parts {
        for position in (0..steps.len()).rev() {
            sharing.absorb_parts(position);
        }
        // Roots have moved, so their members must follow.
        for position in 0..steps.len() {
            if let Some(source) = sharing.members[position].source {
                sharing.homes[position] = sharing.home_on(source, position)?;
            }
        }
    }
    Some(sharing.homes)
}

impl Sharing<'_> {
    fn add(&mut self, position: usize) -> Option<()> {
        let step = &self.steps[position];
        let is_output = self.live_until[position] == self.steps.len();
        let shared = step.inputs.iter().flatten().find_map(|&source| {
            let home = self.home_on(source, position)?;
            let is_dense = Placed { ty: step.ty, region: home.region }.is_dense();
            let is_safe = home.is_view || self.is_last_use_of_family(source, position);
            // A part that overwrote what cannot move would make its whole concatenation a copy.
            let strands_part = !home.is_view && self.is_part[position] && !self.can_move(source);
            (is_safe && !strands_part && (is_dense || !is_output)).then_some((source, home))
        });

        self.families.push(Family {
            live_until: position,
            must_be_dense: false,
            is_pinned: step.op.is_none(),
            is_interleaved: false,
            first_overwrite: usize::MAX,
            last_overwrite: 0,
        });
        if let Some((source, home)) = shared {
            let (Member { root, is_whole, .. }, source_ty) = (self.members[source], self.steps[source].ty);
            let family = &mut self.families[root];
            let is_reshape = matches!(step.op, Some(Op::Reshape(_)));
            family.must_be_dense |= is_reshape && source_ty.shape.row_len() != step.ty.shape.row_len();
            if !home.is_view {
                (family.first_overwrite, family.last_overwrite) = (family.first_overwrite.min(position), position);
            }
            let is_whole = is_whole && source_ty.bytes() == step.ty.bytes();
            self.members.push(Member { root, source: Some(source), is_whole });
            self.homes.push(home);
        } else {
            self.members.push(Member { root: position, source: None, is_whole: true });
            self.homes.push(Home { owner: position, region: Region::dense(&step.ty, 0)?, is_view: false });
        }
        let family = &mut self.families[self.members[position].root];
        family.live_until = family.live_until.max(self.live_until[position]);
        family.must_be_dense |= is_output;
        Some(())
    }

    /// Where the output of the node at `position` would lie on its input `source`, if its operator allows that.
    fn home_on(&self, source: usize, position: usize) -> Option<Home> {
        let Step { ty, op, scratch, inputs, .. } = &self.steps[position];
        let (op, input) = (op.as_ref()?, self.placed(source));
        let Region { offset, pitch, .. } = input.region;
        let region = match op {
            Op::Reshape(_) if ty.shape.row_len() == input.ty.shape.row_len() => input.region,
            Op::Reshape(_) => Region::dense(ty, offset)?,
            Op::Slice(spans) if self.view_parts => {
                let skipped: u32 =
                    spans.iter().zip(input.strides()).map(|(span, stride)| span.start.get() * stride).sum();
                Region::pitched(ty, offset + skipped, pitch)?
            }
            _ if op.overlap(inputs[0] == Some(source), &input.ty, ty) == Overlap::InPlace => {
                return Some(Home { is_view: false, ..self.homes[source] });
            }
            _ => return None,
        };
        let is_view = scratch.ideal == 0 && op.is_view([input].into_iter(), &Placed { ty: *ty, region });
        is_view.then_some(Home { owner: self.homes[source].owner, region, is_view })
    }

    /// Whether the node at `position` may overwrite `source`: no kin of it is needed then or later.
    fn is_last_use_of_family(&self, source: usize, position: usize) -> bool {
        let root = self.members[source].root;
        let mut inputs = self.steps[position].inputs.iter().flatten();
        self.families[root].live_until == position
            && inputs.all(|&input| input == source || self.members[input].root != root)
    }

    /// Whether the family of `member` can follow it into a concatenation.
    fn can_move(&self, member: usize) -> bool {
        self.members[member].is_whole && !self.families[self.members[member].root].is_pinned
    }

    /// If the node at `position` is a concatenation whose every input can be written in place, makes it a view.
    fn absorb_parts(&mut self, position: usize) -> Option<()> {
        let Step { op: Some(op @ Op::Concat(along)), inputs, scratch: Scratch { ideal: 0, .. }, .. } =
            &self.steps[position]
        else {
            return None;
        };
        let (whole, outer, axis) = (self.placed(position), self.families[position], usize::from(along.axis));
        let (mut offset, mut roots, mut parts) = (whole.region.offset, BTreeSet::new(), Vec::new());
        let is_interleaved = |part: &Placed| outer.is_interleaved || !part.is_dense();
        for input in inputs {
            let (ty, root) = (self.steps[(*input)?].ty, self.members[(*input)?].root);
            let part = Placed { ty, region: Region::pitched(&ty, offset, whole.region.pitch)? };
            let family = self.families[root];
            let can_move = self.can_move((*input)?) && roots.insert(root);
            // Neither may be overwritten while the other is needed.
            let is_undisturbed = family.last_overwrite < position && family.live_until < outer.first_overwrite;
            if !can_move || !is_undisturbed || (family.must_be_dense && is_interleaved(&part)) {
                return None;
            }
            let root_ty = &self.steps[root].ty;
            let same_rows = root_ty.shape.row_len() == ty.shape.row_len();
            parts.push((part, root, if same_rows { part.region } else { Region::dense(root_ty, offset)? }));
            offset += ty.shape[axis] * whole.strides()[axis];
        }
        if !op.is_view(parts.iter().map(|&(part, ..)| part), &whole) {
            return None;
        }
        self.homes[position].is_view = true;
        for (part, root, region) in parts {
            self.homes[root] = Home { owner: self.homes[position].owner, region, is_view: false };
            let family = &mut self.families[root];
            (family.is_pinned, family.is_interleaved) = (true, is_interleaved(&part));
            family.first_overwrite = family.first_overwrite.min(outer.first_overwrite);
        }
        Some(())
    }

    fn placed(&self, position: usize) -> Placed {
        Placed { ty: self.steps[position].ty, region: self.homes[position].region }
    }
}
