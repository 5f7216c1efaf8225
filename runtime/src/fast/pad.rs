//! Constant padding of bytes, a line at a time.

use crate::call::Call;
use crate::format::op::{Margin, Op, PadMode};
use crate::kernels::{movement, walk};

pub(super) fn pad(call: &mut Call<'_>) -> Option<()> {
    let (Op::Pad(pad, margins), x) = (call.op, call.input(0)?) else { return None };
    let is_dense_bytes =
        x.ty.element.size() == 1 && x.pitch() == x.row_len() && call.output.pitch() == call.output.row_len();
    let last_padded = margins.iter().rposition(|margin| *margin != Margin::default());
    let Some(axis) = last_padded.filter(|_| pad.mode == PadMode::CONSTANT && is_dense_bytes && x.constant.is_none())
    else {
        return movement::pad(call);
    };

    let output = call.output.offset();
    call.arena.get_mut(output..output + call.output.len())?.fill(pad.value[0]);
    // From the last padded axis on, the input's elements stay side by side.
    let (outer, line) = x.ty.shape.split_at_checked(axis)?;
    let (line_len, strides) =
        (line.iter().map(|&dim| dim as usize).product::<usize>(), walk::strides(&call.output.ty.shape));
    let corner: usize = margins.iter().zip(strides).map(|(margin, stride)| margin.before.get() as usize * stride).sum();
    walk::indices(outer, |line, index| {
        let (from, to) = (x.offset() + line * line_len, output + corner + walk::position(index, &strides));
        let [from, to] = call.arena.get_disjoint_mut([from..from + line_len, to..to + line_len]).ok()?;
        to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
        Some(())
    })
}
