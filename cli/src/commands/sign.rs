//! `cbm sign`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::files::ModelFile;
use crate::keys;
use crate::output::Output;
use crate::rewrite::builder_of;
use crate::terminal::{Safe, Stdout, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file. A signature that it has is replaced
    file: PathBuf,
    /// The private key, from `cbm keygen`
    #[arg(long, value_name = "KEY")]
    key: PathBuf,
    /// The file to write
    #[arg(short, long, value_name = "OUT.cbm")]
    output: PathBuf,
    /// The rollback counter: a device refuses a lower one than it has confirmed [default: the file's, or 0]
    #[arg(long, value_name = "N")]
    counter: Option<u32>,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let output = Output::for_model(&args.output, [&args.file, &args.key])?;
    out.make_way_for(&output.path);
    let key = keys::read_private(&args.key)?;
    let file = ModelFile::map(&args.file)?;
    let model = file.open()?;
    let counter = args.counter.or(model.signature().map(|(record, _)| record.rollback_counter.get())).unwrap_or(0);
    let builder = builder_of(&file, &model)?;
    let signed = key.sign(&builder, counter).map_err(|error| file.error(error))?;
    output.save(|file| signed.write_to(file))?;
    if args.counter.is_none() {
        note("give each release a higher --counter, so that devices refuse the ones before it");
    }
    let (output, id) = (Safe(args.output.display()), key.public_key().id());
    Ok(writeln!(out, "Wrote {output}, signed by key {id} with rollback counter {counter}")?)
}
