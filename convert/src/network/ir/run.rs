//! Computes values with the runtime's reference kernels, with no plan and no packing.

use cbm_writer::format::TensorType;
use cbm_writer::format::op::Op;

use super::{Graph, Id};
use crate::Limits;
use crate::network::problem::Result;

impl Graph {
    /// Runs the graph on the self-test's inputs for `seed`, and shows each input and node's result to `observe`.
    /// Later nodes read what it leaves.
    pub(crate) fn run(&self, seed: u32, mut observe: impl FnMut(Id, &mut [u8])) -> Result<()> {
        let mut results: Vec<Option<Vec<u8>>> = vec![None; self.values.len()];
        for (index, &input) in self.inputs.iter().enumerate() {
            let data = results[input.0].insert(vec![0; self.ty(input).bytes() as usize]);
            cbm_runtime::generate_input(seed, index, self.element(input), data);
            observe(input, data);
        }
        let mut uses = self.uses();
        for (id, value) in self.values() {
            let Some((op, inputs)) = self.producer(id).filter(|_| uses[id.0] > 0) else { continue };
            let data = |id: Id| self.data(id).map(|data| &**data).or(results[id.0].as_deref());
            let mut result = self.compute(op, inputs, value.ty, data)?;
            observe(id, &mut result);
            results[id.0] = Some(result);
            for input in inputs {
                uses[input.0] -= 1;
                results[input.0].take_if(|_| uses[input.0] == 0);
            }
        }
        Ok(())
    }

    /// Refuses a graph that [`run`](Self::run) would need too much time or memory for.
    pub(crate) fn check_cost(&self, limits: &Limits) -> Result<()> {
        let mut uses = self.uses();
        let mut live: u64 = self.inputs.iter().map(|&input| self.ty(input).bytes()).sum();
        let (mut operations, mut peak) = (0u64, live);
        for (id, value) in self.values() {
            let Some((op, inputs)) = self.producer(id).filter(|_| uses[id.0] > 0) else { continue };
            operations = operations.saturating_add(self.effort(&op, inputs, &value.ty));
            live += value.ty.bytes();
            peak = peak.max(live);
            for &input in inputs.iter().filter(|&&input| !self.is_constant(input)) {
                uses[input.0] -= 1;
                live -= if uses[input.0] == 0 { self.ty(input).bytes() } else { 0 };
            }
        }
        let remedy = "use a smaller input or a smaller model";
        let Limits { live_bytes, operations: most, .. } = *limits;
        require!(peak <= live_bytes, "a run needs {peak} bytes at once, and the limit is {live_bytes}; {remedy}");
        require!(operations <= most, "a run takes {operations} operations, and the limit is {most}; {remedy}");
        Ok(())
    }

    pub(super) fn compute<'d>(
        &self,
        op: Op<'_>,
        inputs: &[Id],
        ty: TensorType,
        data: impl Fn(Id) -> Option<&'d [u8]>,
    ) -> Result<Vec<u8>> {
        let inputs: Vec<_> = inputs.iter().map(|&id| (self.ty(id), data(id).unwrap_or_default())).collect();
        let mut result = vec![0; ty.bytes() as usize];
        cbm_runtime::evaluate(op, &inputs, (ty, &mut result)).map_err(|error| error.to_string())?;
        Ok(result)
    }
}
