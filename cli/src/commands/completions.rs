//! `cbm completions`.

use std::io::Write;

use anyhow::Result;
use clap_complete::Shell;

use crate::terminal::Stdout;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

pub(crate) fn main(Args { shell }: Args, out: &mut Stdout) -> Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::usage(), "cbm", &mut script);
    Ok(out.write_all(&script)?)
}
