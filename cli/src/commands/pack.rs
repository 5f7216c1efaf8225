//! `cbm pack`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cbm_writer::{Builder, Error};

use crate::files::{ModelFile, stem};
use crate::output::Output;
use crate::rewrite::builder_of;
use crate::terminal::{Safe, Stdout, note, row};
use crate::wording::{count, size};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The .cbm files to join
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "OUT.cbm")]
    output: PathBuf,
    /// What to call each file's graph, once for each file [default: the file's name, less .cbm]
    #[arg(long = "name", value_name = "NAME")]
    names: Vec<String>,
}

pub(crate) fn main(Args { files, output, mut names }: Args, out: &mut Stdout) -> Result<()> {
    let output = Output::for_model(&output, &files)?;
    out.make_way_for(&output.path);
    if names.is_empty() {
        names = files.iter().map(|path| stem(path)).collect();
    }
    ensure!(names.len() == files.len(), "give --name once for each of the {}", count(files.len(), "file"));
    let files = files.iter().map(|path| ModelFile::map(path)).collect::<Result<Vec<_>>>()?;
    let models = files.iter().map(ModelFile::open).collect::<Result<Vec<_>>>()?;

    let (mut pack, mut rows) = (Builder::new(), vec![row!["graph", "arena bytes", "from"]]);
    for (index, ((file, model), name)) in files.iter().zip(&models).zip(&names).enumerate() {
        let is_repeated = names[..index].contains(name);
        let builder = builder_of(file, model)?;
        let joined = if is_repeated { Err(Error::DuplicateName(name.clone())) } else { pack.join(name, builder) };
        joined.map_err(|error| match error {
            Error::DuplicateName(_) => file.error(format!("{error}; name each file with --name")),
            error => file.error(error),
        })?;
        for graph in model.graphs() {
            let name = if model.graph_count() == 1 { name } else { graph.name() };
            rows.push(row![name, graph.arena_len(), file.path.display()]);
        }
    }
    let encoded = pack.encode()?;
    output.save(|file| encoded.write_to(file))?;

    if models.iter().any(|model| model.signature().is_some()) {
        note("signatures do not carry over; sign the packed file with `cbm sign`");
    }
    let apart = models.iter().map(|model| model.bytes().len() as u64).sum();
    writeln!(out, "Wrote {}: {}, from {}", Safe(output.path.display()), size(encoded.file_len()), size(apart))?;
    if rows.len() > 1 {
        out.table("<><", rows)?;
    }
    Ok(())
}
