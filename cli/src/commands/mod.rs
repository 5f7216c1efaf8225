//! One module for each command, with its flags.

pub(crate) mod bench;
pub(crate) mod compare;
pub(crate) mod completions;
pub(crate) mod convert;
pub(crate) mod export;
pub(crate) mod keygen;
pub(crate) mod pack;
pub(crate) mod run;
pub(crate) mod sign;
pub(crate) mod validate;
