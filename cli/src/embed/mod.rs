//! `cbm embed`: a model, and what a firmware must know about it, as source code.

mod c;
mod facts;
mod rust;
pub(crate) mod shipped;
mod text;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cbm_runtime::kernels;

use self::facts::{Data, Facts};
use crate::files::{ModelFile, stem};
use crate::flags::byte_count;
use crate::output::Output;
use crate::terminal::Stdout;
use crate::{fit, graphs, keys};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm file
    file: PathBuf,
    /// The language: a C header, or a Rust module
    #[arg(long)]
    lang: Language,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What the C identifiers start with [default: the file's name, less .cbm]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Refer to the file by its absolute path, with .incbin or include_model!, and do not spell out its bytes
    #[arg(long)]
    incbin: bool,
    /// Make the arena this large, to leave room for updates
    #[arg(long, value_name = "BYTES", value_parser = byte_count)]
    arena: Option<u64>,
    /// Provide the kernels and the arena of this model too, to leave room for updates like it
    #[arg(long, value_name = "OTHER.cbm")]
    also: Vec<PathBuf>,
    /// Include this key, for the firmware to check updates with
    #[arg(long = "public-key", value_name = "KEY.pub")]
    public_keys: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    C,
    Rust,
}

pub(crate) fn main(args: Args, out: &mut Stdout) -> Result<()> {
    let sources = [&args.file].into_iter().chain(&args.also);
    let output = args.output.as_deref().map(|path| Output::for_text(path, sources.clone())).transpose()?;
    let file = ModelFile::map(&args.file)?;
    let model = file.open()?;
    model.verify_data().map_err(|error| file.refusal(error))?;

    let (mut kernels, mut needed) = (Vec::new(), 0);
    for path in sources {
        let file = ModelFile::map(path)?;
        let model = file.open()?;
        fit::note_if_slow_on_cortex_m(path, &model);
        kernels.extend(kernels::needed_by(&model));
        needed = graphs::arena_bytes(&model).max(needed);
    }
    kernels.sort_unstable();
    kernels.dedup();
    let arena_bytes = args.arena.unwrap_or(needed);
    ensure!(arena_bytes >= needed, "--arena is {arena_bytes} bytes, but {needed} are needed; raise it or leave it out");

    let path = args.incbin.then(|| absolute_path(&file)).transpose()?;
    let data = path.as_deref().map_or(Data::Bytes, Data::Path);
    let keys = keys::read_public(&args.public_keys)?;
    let facts = Facts::new(&model, data, arena_bytes, kernels, keys);
    let name = args.name.unwrap_or_else(|| stem(&args.file));
    let write = |output: &mut dyn Write| match args.lang {
        Language::C => c::write(output, &facts, &name),
        Language::Rust => rust::write(output, &facts),
    };
    match output {
        None => write(out).map_err(Into::into).and(file.check_unchanged()),
        Some(output) => output.save(|file| {
            let mut buffered = std::io::BufWriter::with_capacity(1 << 18, file);
            write(&mut buffered).and_then(|()| buffered.flush())
        }),
    }
}

fn absolute_path(file: &ModelFile) -> Result<String> {
    let path = std::path::absolute(&file.path).context("the current folder cannot be found")?;
    path.into_os_string().into_string().map_err(|_| file.error("--incbin needs a path that is UTF-8; rename the file"))
}
