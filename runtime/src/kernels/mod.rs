//! One kernel for each operator.
//!
//! The reference kernels in this folder are plain and portable: they are the spec, made executable. Where an operator
//! has a tuned kernel too, its constant names that one, which gives the same bytes.

pub(crate) mod activation;
pub(crate) mod convert;
pub(crate) mod elementwise;
pub(crate) mod filter;
mod matmul;
pub(crate) mod movement;
pub(crate) mod pool;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod softmax;
pub(crate) mod walk;

use cbm_reader::{Graph, Model};

use self::filter::BLOCK;
use crate::call::Call;
use crate::format::op::OpCode;
use crate::{Error, fast};

/// The code that runs one operator.
#[derive(Clone, Copy)]
pub struct Kernel {
    operator: OpCode,
    pub(crate) run: fn(&mut Call<'_>) -> Option<()>,
    /// Whether no vector kernel may stand in for it.
    #[cfg(feature = "std")]
    pub(crate) is_reference: bool,
}

impl Kernel {
    /// The operator that it runs.
    pub const fn operator(&self) -> OpCode {
        self.operator
    }
}

impl core::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.operator.fmt(f)
    }
}

pub(crate) fn find(kernels: &[Kernel], operator: OpCode) -> Result<&Kernel, Error> {
    kernels.iter().find(|kernel| kernel.operator == operator).ok_or(Error::MissingKernel(operator))
}

/// Checks that `kernels` can run every node of `graph`.
pub fn check(graph: Graph<'_>, kernels: &[Kernel]) -> Result<(), Error> {
    graph.operators().try_for_each(|operator| find(kernels, operator).map(drop))
}

/// The names of the constants in this module that a firmware must list to run every graph of `model`.
pub fn needed_by<'m>(model: &'m Model<'m>) -> impl Iterator<Item = &'static str> + 'm {
    let runs = move |operator| model.graphs().flat_map(Graph::operators).any(|other| other == operator);
    ALL.iter().zip(NAMES).filter(move |(kernel, _)| runs(kernel.operator)).map(|(_, name)| *name)
}

/// Each entry is an operator's reference kernel, a larger and quicker build of it after `as`, and its tuned one after `|`.
macro_rules! kernels {
    ($($operator:ident = $reference:path $(as $larger:path)? $(| $fast:path)?,)*) => {
        $(
            #[doc = concat!("Runs [`OpCode::", stringify!($operator), "`].")]
            pub const $operator: Kernel = Kernel {
                operator: OpCode::$operator,
                run: [$($fast,)? $reference][0],
                #[cfg(feature = "std")]
                is_reference: false,
            };
        )*

        /// A kernel for every operator.
        pub const ALL: &[Kernel] = &[$($operator),*];

        /// The reference kernel of every operator, for tests to compare with.
        pub const REFERENCE: &[Kernel] = &[$(Kernel {
            operator: OpCode::$operator,
            run: [$($larger,)? $reference][0],
            #[cfg(feature = "std")]
            is_reference: true,
        }),*];

        /// Every operator, less the kernels that are tuned for microcontrollers, for a smaller Linux program.
        /// Only a file that is packed for a microcontroller runs more slowly on them.
        #[cfg(feature = "std")]
        pub const HOST: &[Kernel] = &[$(Kernel { operator: OpCode::$operator, run: $reference, is_reference: false }),*];

        /// What this module calls each of [`ALL`].
        const NAMES: &[&str] = &[$(stringify!($operator)),*];
    };
}

kernels! {
    RESHAPE = movement::reshape,
    TRANSPOSE = movement::transpose | fast::TRANSPOSE,
    SLICE = movement::slice,
    CONCAT = movement::concat,
    PAD = movement::pad | fast::PAD,
    GATHER = movement::gather,
    CAST = convert::cast,
    QUANTIZE = convert::quantize | fast::QUANTIZE,
    DEQUANTIZE = convert::dequantize,
    LOOKUP = convert::lookup | fast::LOOKUP,
    UNARY = elementwise::unary,
    BINARY = elementwise::binary,
    COMPARE = elementwise::compare,
    SELECT = elementwise::select,
    REDUCE = reduce::reduce,
    ARG_MAX = reduce::arg_max,
    CONV = filter::float::<1> as filter::float::<BLOCK> | fast::FLOAT_FILTER,
    DENSE = filter::float::<1> as filter::float::<BLOCK> | fast::FLOAT_FILTER,
    MAT_MUL = matmul::mat_mul,
    MAX_POOL = pool::max,
    AVERAGE_POOL = pool::average,
    SOFTMAX = softmax::float,
    INTERPOLATE = resample::interpolate,
    Q_CONV = filter::quantized::<1> as filter::quantized::<BLOCK> | fast::CONV,
    Q_DENSE = filter::quantized::<1> as filter::quantized::<BLOCK> | fast::DENSE,
    Q_MAX_POOL = pool::quantized_max | fast::MAX_POOL,
    Q_AVERAGE_POOL = pool::quantized_average | fast::AVERAGE_POOL,
    Q_SOFTMAX = softmax::quantized,
    Q_ADD = elementwise::quantized_add | fast::ADD,
    Q_MUL = elementwise::quantized_mul | fast::MUL,
    Q_SUM = reduce::quantized_sum | fast::SUM,
    Q_BILINEAR = resample::quantized_bilinear,
}

const _: () = assert!(ALL.len() == OpCode::KNOWN.len());
