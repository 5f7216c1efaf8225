//! Opening, checking and writing a file of weights, each beside its rival.

use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use cbm_bench::{Report, Target, race, timed};
use cbm_reader::Model;
use cbm_writer::format::{ElementType, TensorType};
use cbm_writer::{AlignedBytes, Builder, Constant};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// The parameters of one transformer layer: a name, and whether it is a matrix.
const LAYER: [(&str, bool); 10] = [
    ("input_layernorm.weight", false),
    ("self_attn.q_proj.weight", true),
    ("self_attn.k_proj.weight", true),
    ("self_attn.v_proj.weight", true),
    ("self_attn.o_proj.weight", true),
    ("self_attn.o_proj.bias", false),
    ("post_attention_layernorm.weight", false),
    ("mlp.gate_proj.weight", true),
    ("mlp.up_proj.weight", true),
    ("mlp.down_proj.weight", true),
];

struct Weight {
    name: String,
    ty: TensorType,
    data: Vec<u8>,
}

fn main() -> Result<ExitCode> {
    ensure!(!cfg!(debug_assertions), "timings of a debug build mean nothing; add --release");
    let mut report = Report::start();
    // The widths make both files about 70 MB.
    for (count, width) in [(100, 500), (10_000, 50)] {
        let weights = transformer(count, width);
        let file = builder(&weights)?.encode()?.to_bytes();
        opening(&mut report, &weights, &file)?;
        checking(&mut report, count, &file)?;
        writing(&mut report, &weights, &file)?;
    }
    Ok(report.finish())
}

/// The data is random, so that none of it is deduplicated.
fn transformer(count: usize, width: u32) -> Vec<Weight> {
    let mut random = fastrand::Rng::with_seed(1);
    let weight = |(index, (name, is_matrix))| {
        let ty = TensorType::new(ElementType::F32, [width]);
        let ty = if is_matrix { ty.with_shape([width, width]) } else { ty };
        let mut data = vec![0; ty.bytes() as usize];
        random.fill(&mut data);
        Weight { name: format!("model.layers.{}.{name}", index / LAYER.len()), ty, data }
    };
    (0..count).zip(LAYER.into_iter().cycle()).map(weight).collect()
}

fn builder(weights: &[Weight]) -> Result<Builder<'_>> {
    let mut builder = Builder::new();
    for Weight { name, ty, data } in weights {
        builder.named_constant(name, Constant::from_bytes(*ty, data))?;
    }
    Ok(builder)
}

fn opening(report: &mut Report, weights: &[Weight], file: &AlignedBytes) -> Result<()> {
    let views = weights.iter().map(|Weight { name, ty, data }| {
        Ok((name, TensorView::new(Dtype::F32, ty.shape.iter().map(|&dim| dim as usize).collect(), data)?))
    });
    let rival_file = safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None)?;
    let (ours, theirs) = (|| Model::open(black_box(file)), || SafeTensors::deserialize(black_box(&rival_file)));
    let count = weights.len();
    ensure!(ours()?.tensor_count() as usize == count && theirs()?.len() == count, "a file lacks tensors");

    let calls = (20_000 / count) as u32;
    let times = race(101, || timed(calls, ours), || timed(calls, theirs));
    report.times(&format!("Open, {count} tensors"), "safetensors", times, Target::Faster(10.0));
    let allocations = [allocations(ours), allocations(theirs)];
    report.none(&format!("Allocations to open, {count} tensors"), "safetensors", allocations);
    Ok(())
}

fn allocations<T>(work: impl FnOnce() -> T) -> u64 {
    allocation_counter::measure(|| drop(black_box(work()))).count_total
}

fn checking(report: &mut Report, count: usize, file: &AlignedBytes) -> Result<()> {
    let model = Model::open(file)?;
    model.verify_data()?;
    let task = format!("Check {} MB, {count} tensors", file.len() / 1_000_000);
    let mut against = |rival, checksum: &dyn Fn() -> u32| {
        let times = race(101, || timed(1, || model.verify_data()), || timed(1, checksum));
        report.times(&task, rival, times, Target::Within(1.05));
    };
    against("crc32fast, whole file", &|| crc32fast::hash(black_box(file)));
    let blobs: Vec<&[u8]> = model.blobs().map(|blob| blob.bytes_skipping_checksum()).collect();
    against("crc32fast, each tensor", &|| blobs.iter().fold(0, |all, blob| all ^ crc32fast::hash(blob)));
    Ok(())
}

/// Each round fills a new file in the page cache. Neither side syncs, since waiting for the disk would hide the rest.
fn writing(report: &mut Report, weights: &[Weight], file: &AlignedBytes) -> Result<()> {
    let into_new_file = |write: &dyn Fn(&File) -> Result<()>| {
        let output = tempfile::tempfile().expect("the temporary folder is writable");
        timed(1, || write(&output).expect("the temporary folder has room"))
    };
    let ours = |output: &File| Ok(builder(weights)?.encode()?.write_to(output)?);
    let theirs = |mut output: &File| Ok(output.write_all(file)?);
    let times = race(41, || into_new_file(&ours), || into_new_file(&theirs));
    let task = format!("Write {} MB, {} tensors", file.len() / 1_000_000, weights.len());
    report.times(&task, "`write_all`", times, Target::Within(1.5));
    Ok(())
}
