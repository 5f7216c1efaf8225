//! A debugging aid: watches each node of a run, to find the first that goes wrong and where the time goes.

use cbm_reader::Node;

use crate::format::Checksum;
use crate::{Error, Session, Value};

/// Is told of each node by [`Session::run_observed`].
pub trait Observer {
    /// A rising count that may wrap, such as a cycle counter. It is read just before and just after each node.
    fn now(&mut self) -> u32 {
        0
    }

    /// A node has run.
    fn observe(&mut self, seen: &Observation<'_>);
}

/// What one node did.
#[non_exhaustive]
pub struct Observation<'s> {
    /// The node.
    pub node: Node<'s>,
    /// What it computed. For an integer graph, its [checksum](Value::checksum) is the same on every machine.
    pub output: Value<'s>,
    /// How far [`Observer::now`] moved.
    pub ticks: u32,
    /// Whether every byte but the node's output and scratch is as it was, any spare bytes at the arena's end included.
    /// If not, then something else wrote there meanwhile: DMA, an interrupt, an overflowing stack, or a faulty kernel.
    pub guards_held: bool,
}

impl Session<'_> {
    /// Like [`run`](Self::run), telling `observer` of each node. It takes two checksums of the arena for each.
    pub fn run_observed(&mut self, observer: &mut impl Observer) -> Result<(), Error> {
        self.check_can_run()?;
        while let Some(node) = self.next_node() {
            let guards = self.guard_checksum(&node);
            let start = observer.now();
            self.step()?;
            let ticks = observer.now().wrapping_sub(start);
            let output = self.value(node.output()).ok_or(Error::Kernel(node.op().code()))?;
            observer.observe(&Observation { node, output, ticks, guards_held: self.guard_checksum(&node) == guards });
        }
        // A graph with no nodes finishes here.
        self.step().map(drop)
    }

    /// The checksum of the bytes that `node` must not change.
    fn guard_checksum(&self, node: &Node<'_>) -> u32 {
        let (output, scratch) = (node.plan().region(), node.plan().scratch());
        let row_bytes = (output.len - 1) % output.pitch + 1;
        let row_starts = (output.offset..output.end()).step_by(output.pitch as usize).filter(|_| !node.is_view());
        // The optimiser may assume that nothing else writes to the arena, which is what is in doubt.
        let (arena, mut checksum) = (core::hint::black_box(self.arena()), Checksum::default());
        let mut add = |start: usize, end: usize| {
            checksum.update(arena.get(start..end.min(scratch.offset as usize)).unwrap_or_default());
            checksum.update(arena.get(start.max(scratch.end() as usize)..end).unwrap_or_default());
        };
        let end = row_starts.fold(0, |start, row| {
            add(start, row as usize);
            (row + row_bytes) as usize
        });
        add(end, arena.len());
        checksum.finish()
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::call::Call;
    use crate::{Arena, Kernel, Model, include_model, kernels};

    #[derive(Default)]
    struct Log {
        clock: u32,
        seen: Vec<(u32, bool)>,
    }

    impl Observer for Log {
        fn now(&mut self) -> u32 {
            self.clock = self.clock.wrapping_add(1 << 31);
            self.clock
        }

        fn observe(&mut self, seen: &Observation<'_>) {
            self.seen.push((seen.ticks, seen.guards_held));
        }
    }

    fn observe(run: fn(&mut Call<'_>) -> Option<()>) -> Vec<(u32, bool)> {
        let model = Model::open(include_model!("../../spec/vectors/valid/dense.cbm")).unwrap();
        let mut kernel: Kernel = kernels::DENSE;
        kernel.run = run;
        let (mut arena, kernels, mut log) = (Arena::<64>::new(), [kernel], Log::default());
        let mut session = Session::with_kernels(model.only_graph().unwrap(), &mut arena, &kernels).unwrap();
        session.generate_inputs(1).unwrap();
        session.run_observed(&mut log).unwrap();
        assert!(session.output_bytes(0).is_ok());
        assert_eq!(session.run_observed(&mut log), Err(Error::InputNotSet(0)));
        log.seen
    }

    #[test]
    fn a_write_outside_the_output_breaks_the_guards() {
        assert_eq!(observe(kernels::DENSE.run), [(1 << 31, true)]);
        let spoils_its_input = |call: &mut Call<'_>| {
            let offset = call.input(0)?.offset();
            call.arena.get_mut(offset).map(|byte| *byte ^= 1)
        };
        assert_eq!(observe(spoils_its_input), [(1 << 31, false)]);
    }
}
