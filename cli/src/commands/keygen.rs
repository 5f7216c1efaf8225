//! `cbm keygen`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cbm_signature::SigningKey;

use crate::keys;
use crate::output::Output;
use crate::terminal::{Safe, Stdout};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The private key to create. The public key goes to KEY.pub
    #[arg(short, long, value_name = "KEY")]
    output: PathBuf,
}

pub(crate) fn main(Args { output: private }: Args, out: &mut Stdout) -> Result<()> {
    let private = Output::new(&private, [])?.path;
    let mut public = private.clone();
    public.as_mut_os_string().push(".pub");
    let key = SigningKey::generate().context("the system has no random numbers to give")?;
    keys::create(&key, &private, &public)?;
    let (private, public) = (Safe(private.display()), Safe(public.display()));
    Ok(writeln!(out, "Wrote {private}, to keep secret, and {public}; the key id is {}", key.public_key().id())?)
}
