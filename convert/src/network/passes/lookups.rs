//! Makes one table of any elementwise work on a single byte, even if it passes through floats.
//!
//! The table is filled by running the nodes themselves on all 256 bytes, so the results are the same to the bit.

use std::collections::HashMap;

use bytes::Bytes;
use cbm_writer::format::op::Op;
use cbm_writer::format::{ElementType, TensorType};

use crate::network::ir::{Graph, Id};
use crate::network::problem::Result;

/// A value that depends only on the same element of `root`.
#[derive(Clone)]
struct Function {
    root: Id,
    /// The value for each byte of the root.
    table: Bytes,
}

pub(super) fn merge(graph: &Graph) -> Result<Graph> {
    let identity: Bytes = (0..=u8::MAX).collect();
    let mut functions = HashMap::new();
    graph.rewrite(|graph, op, inputs, ty| {
        let function_of = |input: Id| {
            let is_byte = matches!(graph.element(input), ElementType::I8 | ElementType::U8);
            functions
                .get(&input)
                .cloned()
                .or_else(|| is_byte.then(|| Function { root: input, table: identity.clone() }))
        };
        let Some(function) = tabulate(graph, op, inputs, ty, function_of) else { return Ok(None) };
        let result = if ty.element.size() > 1 {
            graph.quantized_node(op, inputs, ty.quantization)?
        } else if function.table == identity && graph.ty(function.root) == ty {
            function.root
        } else {
            let table = graph.constant(TensorType::new(ty.element, [256]), function.table.clone())?;
            graph.quantized_node(Op::Lookup, &[function.root, table], ty.quantization)?
        };
        functions.insert(result, function);
        Ok(Some(result))
    })
}

fn tabulate(
    graph: &Graph,
    op: Op<'_>,
    inputs: &[Id],
    ty: TensorType,
    function_of: impl Fn(Id) -> Option<Function>,
) -> Option<Function> {
    if !op.is_elementwise() {
        return None;
    }
    let (mut root, mut operands) = (None, Vec::new());
    for (position, &input) in inputs.iter().enumerate() {
        let input_ty = graph.ty(input);
        operands.push(match graph.data(input) {
            Some(table) if op == Op::Lookup && position == 1 => (input_ty, table.clone()),
            Some(scalar) if graph.len(input) == 1 => (input_ty.with_shape([1]), scalar.clone()),
            Some(_) => return None,
            None => {
                let function =
                    function_of(input).filter(|function| *root.get_or_insert(function.root) == function.root)?;
                (input_ty.with_shape([256]), function.table)
            }
        });
    }
    let operands: Vec<_> = operands.iter().map(|(ty, data)| (*ty, &**data)).collect();
    let mut table = vec![0; 256 * ty.element.size() as usize];
    cbm_runtime::evaluate(op, &operands, (ty.with_shape([256]), &mut table)).ok()?;
    Some(Function { root: root?, table: table.into() })
}
