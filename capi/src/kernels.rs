//! One symbol for each kernel, so that a C program links only those that it names.

use core::mem::MaybeUninit;

use cbm_runtime::{Kernel, kernels};

use crate::arguments::input;
use crate::status::{Outcome, Status};

/// The code that runs one operator. `cbm embed` declares the ones that a model needs.
pub struct cbm_kernel(Kernel);

macro_rules! export {
    ($($symbol:ident = $kernel:ident,)*) => {
        $(
            #[unsafe(no_mangle)]
            static $symbol: cbm_kernel = cbm_kernel(kernels::$kernel);
        )*

        const COUNT: usize = [$(stringify!($kernel)),*].len();

        #[unsafe(no_mangle)]
        pub(crate) static cbm_all_kernels: [Option<&cbm_kernel>; COUNT + 1] = [$(Some(&$symbol),)* None];

        #[test]
        fn every_kernel_has_the_symbol_that_cbm_embed_names() {
            assert_eq!(COUNT, kernels::ALL.len(), "list the new kernel in this file");
            $(assert_eq!(stringify!($symbol), format!("cbm_kernel_{}", stringify!($kernel).to_lowercase()));)*
        }
    };
}

export! {
    cbm_kernel_reshape = RESHAPE,
    cbm_kernel_transpose = TRANSPOSE,
    cbm_kernel_slice = SLICE,
    cbm_kernel_concat = CONCAT,
    cbm_kernel_pad = PAD,
    cbm_kernel_gather = GATHER,
    cbm_kernel_cast = CAST,
    cbm_kernel_quantize = QUANTIZE,
    cbm_kernel_dequantize = DEQUANTIZE,
    cbm_kernel_lookup = LOOKUP,
    cbm_kernel_unary = UNARY,
    cbm_kernel_binary = BINARY,
    cbm_kernel_compare = COMPARE,
    cbm_kernel_select = SELECT,
    cbm_kernel_reduce = REDUCE,
    cbm_kernel_arg_max = ARG_MAX,
    cbm_kernel_conv = CONV,
    cbm_kernel_dense = DENSE,
    cbm_kernel_mat_mul = MAT_MUL,
    cbm_kernel_max_pool = MAX_POOL,
    cbm_kernel_average_pool = AVERAGE_POOL,
    cbm_kernel_softmax = SOFTMAX,
    cbm_kernel_interpolate = INTERPOLATE,
    cbm_kernel_q_conv = Q_CONV,
    cbm_kernel_q_dense = Q_DENSE,
    cbm_kernel_q_max_pool = Q_MAX_POOL,
    cbm_kernel_q_average_pool = Q_AVERAGE_POOL,
    cbm_kernel_q_softmax = Q_SOFTMAX,
    cbm_kernel_q_add = Q_ADD,
    cbm_kernel_q_mul = Q_MUL,
    cbm_kernel_q_sum = Q_SUM,
    cbm_kernel_q_bilinear = Q_BILINEAR,
}

/// Kernels side by side, as the runtime takes them. A constant in C can only point to them.
pub(crate) struct KernelList {
    kernels: [MaybeUninit<Kernel>; COUNT],
    len: usize,
}

impl KernelList {
    /// By the crate's contract, `list` ends with a null pointer.
    pub(crate) unsafe fn copy(list: *const *const cbm_kernel) -> Outcome<Self> {
        let mut copy = Self { kernels: [MaybeUninit::uninit(); COUNT], len: 0 };
        loop {
            // SAFETY: no entry before this one was null, so the list has not ended.
            let entry = *unsafe { input(list.wrapping_add(copy.len)) }?;
            if entry.is_null() {
                return Ok(copy);
            }
            let place = copy.kernels.get_mut(copy.len).ok_or(Status::TOO_MANY_KERNELS)?;
            // SAFETY: the crate's contract.
            place.write(unsafe { input(entry) }?.0);
            copy.len += 1;
        }
    }

    pub(crate) fn as_slice(&self) -> &[Kernel] {
        // SAFETY: `copy` wrote the first `len`.
        unsafe { core::slice::from_raw_parts(self.kernels.as_ptr().cast(), self.len) }
    }
}
