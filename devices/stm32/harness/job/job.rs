// `cargo xtask mcu` writes a file like this for each model. This one lets the harness be linted by itself.
pub static MODEL: &[u8] = cbm_runtime::include_model!("../../../../spec/vectors/valid/dense.cbm");
pub const ARENA_BYTES: usize = 2048;
pub const KERNELS: &[cbm_runtime::Kernel] = &[cbm_runtime::kernels::DENSE];
pub const INPUTS: Option<&[&[u8]]> = None;
