//! Tells the caller how far a long job has come.

use std::fmt;
use std::sync::Arc;

type Listener = dyn Fn(&'static str, usize, usize) + Send + Sync;

/// Is told of the stages of a long job. The default tells nobody.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Listener>>);

impl Progress {
    /// `listener` gets the name of a stage, how many of its steps are done, and how many it has.
    pub fn new(listener: impl Fn(&'static str, usize, usize) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// The same steps, each announced as it is taken.
    pub(crate) fn over<T>(
        &self,
        stage: &'static str,
        steps: impl ExactSizeIterator<Item = T>,
    ) -> impl Iterator<Item = T> {
        let total = steps.len();
        steps.enumerate().map(move |(done, step)| {
            self.0.iter().for_each(|listener| listener(stage, done, total));
            step
        })
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
