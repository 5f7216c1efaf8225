//! The command line.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use cbm_vision::{FrameFormat, Pixels, Thresholds, Yuv};
use lexopt::prelude::*;

use crate::Result;
use crate::source::Source;

pub(crate) const USAGE: &str = "\
Finds objects with a YOLOv8 model, and prints a line of JSON for each image or frame.

Usage: cbm-detect MODEL.cbm IMAGE...                   JPEG, PNG or BMP files
       cbm-detect MODEL.cbm                            such images, one after another, on standard input
       cbm-detect MODEL.cbm --raw PIXELS --size WxH    raw frames on standard input

  --raw PIXELS      rgb, bgr, nv12 (BT.601), nv12-709, nv12-full or nv12-709-full
  --size WxH        a raw frame's width and height, as in 1920x1080
  --stride BYTES    from one row to the next [default: no padding]
  --rows N          the rows of the first plane with its padding, as in 1088 [default: the height]
  --score 0-1       keep boxes whose score is above this [default: 0.25]
  --iou 0-1         drop a box that overlaps a better one of its class by more [default: 0.45]
  --max-boxes N     the most boxes for a frame [default: 300]
  --threads 1-256   for inference [default: one for each big core]
  --wait-memory MS  first wait up to this long for the memory clock to be at its highest

Exit status: 0 success, 1 bad input, 2 wrong usage.
";

const MAX_THREADS: usize = 256;

pub(crate) struct Options {
    pub(crate) model: PathBuf,
    pub(crate) source: Source,
    pub(crate) thresholds: Thresholds,
    pub(crate) threads: Option<NonZeroUsize>,
    pub(crate) memory_wait: Option<Duration>,
}

impl Options {
    /// Gives `None` if the user asks for help.
    pub(crate) fn parse(mut parser: lexopt::Parser) -> Result<Option<Self>> {
        let (mut paths, mut raw) = (Vec::new(), RawFlags::default());
        let (mut thresholds, mut threads, mut memory_wait) = (Thresholds::default(), None, None);
        while let Some(argument) = parser.next()? {
            match argument {
                Value(path) => paths.push(PathBuf::from(path)),
                Long("raw") => raw.pixels = Some(parser.value()?.parse_with(pixels)?),
                Long("size") => raw.size = Some(parser.value()?.parse_with(size)?),
                Long("stride") => raw.stride = Some(parser.value()?.parse()?),
                Long("rows") => raw.rows = Some(parser.value()?.parse()?),
                Long("score") => thresholds.score = parser.value()?.parse()?,
                Long("iou") => thresholds.overlap = parser.value()?.parse()?,
                Long("max-boxes") => thresholds.count = parser.value()?.parse()?,
                Long("threads") => threads = Some(parser.value()?.parse_with(thread_count)?),
                Long("wait-memory") => memory_wait = Some(Duration::from_millis(parser.value()?.parse()?)),
                Short('h') | Long("help") => return Ok(None),
                _ => return Err(argument.unexpected().into()),
            }
        }
        thresholds.check()?;
        let (model, images) = paths.split_first().ok_or("give a .cbm file")?;
        if images.is_empty() && io::stdin().is_terminal() {
            return Err("name some images, or pipe them or raw frames to standard input".into());
        }
        let source = match (raw.format()?, images) {
            (Some(format), []) => Source::Raw(format),
            (Some(_), _) => return Err("raw frames come on standard input; give a file with `< FILE`".into()),
            #[cfg(feature = "images")]
            (None, []) => Source::ImageStream,
            #[cfg(feature = "images")]
            (None, _) => Source::ImageFiles(images.to_vec()),
            #[cfg(not(feature = "images"))]
            (None, _) => return Err("this build decodes no images; give raw frames, with --raw and --size".into()),
        };
        Ok(Some(Self { model: model.clone(), source, thresholds, threads, memory_wait }))
    }
}

#[derive(Default, PartialEq)]
struct RawFlags {
    pixels: Option<Pixels>,
    size: Option<(u32, u32)>,
    stride: Option<usize>,
    rows: Option<u32>,
}

impl RawFlags {
    fn format(&self) -> Result<Option<FrameFormat>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let (pixels, (width, height)) = self.pixels.zip(self.size).ok_or("raw frames need both --raw and --size")?;
        let format = FrameFormat::new(pixels, width, height)?.with_plane_rows(self.rows.unwrap_or(height))?;
        Ok(Some(self.stride.map_or(Ok(format), |stride| format.with_stride(stride))?))
    }
}

fn pixels(text: &str) -> Result<Pixels, &'static str> {
    Ok(match text.to_ascii_lowercase().as_str() {
        "rgb" => Pixels::Rgb,
        "bgr" => Pixels::Bgr,
        "nv12" => Pixels::Nv12(Yuv::Bt601),
        "nv12-709" => Pixels::Nv12(Yuv::Bt709),
        "nv12-full" => Pixels::Nv12(Yuv::Bt601Full),
        "nv12-709-full" => Pixels::Nv12(Yuv::Bt709Full),
        _ => return Err("give rgb, bgr, nv12, nv12-709, nv12-full or nv12-709-full"),
    })
}

fn size(text: &str) -> Result<(u32, u32), &'static str> {
    let sides = text.split_once('x').and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
    sides.ok_or("give the width and height, as in 1920x1080")
}

fn thread_count(text: &str) -> Result<NonZeroUsize, String> {
    let count = text.parse().ok().filter(|count: &NonZeroUsize| count.get() <= MAX_THREADS);
    count.ok_or_else(|| format!("give from 1 to {MAX_THREADS} threads"))
}
