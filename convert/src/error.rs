//! Why a source cannot be converted.

use std::fmt;
use std::path::Path;

/// Why a source cannot be converted. Messages hold names from the source as they are: escape them for a terminal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source, or an option that goes with it, is wrong. The text gives the cause and the remedy.
    #[error("{0}")]
    Invalid(String),
    /// Some nodes cannot be converted. All of them are listed.
    #[error("{}", Listing(.0))]
    Unsupported(Vec<Refusal>),
    /// The result breaks a rule or a limit of the format.
    #[error(transparent)]
    Write(#[from] cbm_writer::Error),
    /// A `.cbm` file is invalid, or its data is damaged.
    #[error("{0}; {remedy}", remedy = .0.kind().remedy())]
    Read(#[from] cbm_runtime::reader::Error),
    /// A graph cannot run.
    #[error(transparent)]
    Run(#[from] cbm_runtime::Error),
}

impl Error {
    /// This error, said of one part of the source.
    pub(crate) fn within(self, part: impl fmt::Display) -> Self {
        Self::Invalid(format!("{part}: {self}"))
    }

    /// This error, said of a file other than the source.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.within(path.display())
    }
}

/// One node that cannot be converted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The operator, as the source names it.
    pub operator: String,
    /// The node's name, or else its first output's.
    pub node: String,
    /// What is wrong with it.
    pub reason: String,
}

/// Refusals with one line for each cause, in the order in which the causes first occur.
struct Listing<'a>(&'a [Refusal]);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES_PER_CAUSE: usize = 5;
        let mut causes = std::collections::BTreeMap::<_, (usize, Vec<&str>)>::new();
        for (position, Refusal { operator, node, reason }) in self.0.iter().enumerate() {
            causes.entry((operator, reason)).or_insert((position, Vec::new())).1.push(node);
        }
        let mut causes: Vec<_> = causes.into_iter().collect();
        causes.sort_by_key(|(_, (first, _))| *first);

        writeln!(f, "{} of the model's nodes cannot be converted:", self.0.len())?;
        for ((operator, reason), (_, nodes)) in causes {
            let (named, others) = nodes.split_at(nodes.len().min(NAMES_PER_CAUSE));
            write!(f, "  {operator}: {reason} (in `{}`", named.join("`, `"))?;
            if !others.is_empty() {
                write!(f, " and {} more", others.len())?;
            }
            writeln!(f, ")")?;
        }
        write!(
            f,
            "Export the model without them, and do that work in your program; docs/operators.md lists what converts"
        )
    }
}
