//! Runs one operator outside any model, which is how a converter folds constants.

use crate::call::{Call, Operand};
use crate::format::op::{self, Op};
use crate::format::{Packing, TensorType};
use crate::{Error, Kernel, kernels};

/// Computes `op` of `inputs` into `output`, with the reference kernel. All data is little-endian and row-major.
///
/// The output's type must be the one that [`Op::output_type`] gives, and each slice must fit its type exactly.
pub fn evaluate(op: Op<'_>, inputs: &[(TensorType, &[u8])], output: (TensorType, &mut [u8])) -> Result<(), Error> {
    evaluate_with(kernels::REFERENCE, op, inputs, output)
}

/// Like [`evaluate`], with only these kernels, so that the linker drops the others.
pub fn evaluate_with(
    kernels: &[Kernel],
    op: Op<'_>,
    inputs: &[(TensorType, &[u8])],
    (output_type, output): (TensorType, &mut [u8]),
) -> Result<(), Error> {
    let unsuitable = Error::Kernel(op.code());
    let operands = inputs.iter().map(|&(ty, _)| op::Operand::constant(ty));
    let fits = |&(ty, bytes): &(TensorType, &[u8])| ty.bytes() == bytes.len() as u64;
    let is_legal = op.output_type(operands, output_type.quantization) == Ok(output_type);
    if !is_legal || !inputs.iter().all(fits) || !fits(&(output_type, output)) {
        return Err(unsuitable);
    }
    let data = |index| inputs.get(index).map(|&(_, data)| data);
    let inputs = |index| inputs.get(index).map(|&(ty, data)| Operand::constant(ty, Packing::PLAIN, data));
    let mut call =
        Call { op, inputs: &inputs, data: &data, output: Operand::dense(output_type, 0), arena: output, scratch: 0..0 };
    (kernels::find(kernels, op.code())?.run)(&mut call).ok_or(unsuitable)
}
