//! What the importers' nodes have in common.

use super::Id;
use crate::network::problem::Result;

/// The inputs of a source's node.
pub(crate) trait Operands {
    fn input_count(&self) -> usize;

    /// `None` if the source leaves the input out.
    fn optional(&mut self, position: usize) -> Result<Option<Id>>;

    fn input(&mut self, position: usize) -> Result<Id> {
        self.optional(position)?.ok_or("it has too few inputs".into())
    }

    fn first<const COUNT: usize>(&mut self) -> Result<[Id; COUNT]> {
        let mut inputs = [Id(0); COUNT];
        for (position, input) in inputs.iter_mut().enumerate() {
            *input = self.input(position)?;
        }
        Ok(inputs)
    }

    fn all(&mut self) -> Result<Vec<Id>> {
        (0..self.input_count()).map(|position| self.input(position)).collect()
    }

    /// Runs `import`, which may give one value or several.
    fn outputs_of<T: Into<Vec<Id>>>(&mut self, import: impl FnOnce(&mut Self) -> Result<T>) -> Result<Vec<Id>> {
        import(self).map(Into::into)
    }
}
