//! Sets of things that must be treated alike.

/// Each set is known by its lowest member.
#[derive(Default)]
pub(super) struct Sets(Vec<usize>);

impl Sets {
    /// So many members, each in a set of its own.
    pub(super) fn apart(count: usize) -> Self {
        Self((0..count).collect())
    }

    pub(super) fn add(&mut self) -> usize {
        self.0.push(self.0.len());
        self.0.len() - 1
    }

    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub(super) fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }

    /// The set of each member.
    pub(super) fn finish(mut self) -> Vec<usize> {
        (0..self.0.len()).map(|member| self.find(member)).collect()
    }
}
