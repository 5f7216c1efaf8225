//! The boxes that `cbm run` shows for a photo and a detector.

use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cbm_convert::Sample;
use cbm_runtime::reader::{Graph, Texts};
use cbm_vision::{Bounds, Decoder, Detection, Photo, Placement, Thresholds};
use image::ImageFormat;

use crate::draw;
use crate::inputs::InputFlags;
use crate::output::Output;
use crate::terminal::{Safe, Stdout, note, row};
use crate::wording::{count, shortened};

const CAPTION_CHARACTERS: usize = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Boxes, for a photo and a YOLOv8 detector")]
pub(crate) struct BoxFlags {
    /// Save the photo with its boxes, as a .png, .jpg or .bmp file
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
    /// Keep boxes whose score is above this [default: 0.25]
    #[arg(long, value_name = "0-1", value_parser = fraction)]
    score: Option<f32>,
    /// Drop a box whose intersection over union with a better one of its class is above this [default: 0.45]
    #[arg(long, value_name = "0-1", value_parser = fraction)]
    iou: Option<f32>,
    /// The most boxes to keep [default: 300]
    #[arg(long, value_name = "N")]
    max_boxes: Option<usize>,
}

fn fraction(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("give a number from 0 to 1, as in 0.25")
}

impl BoxFlags {
    /// Finds out before the run whether there will be boxes. If no flag asks for them, their lack is no error.
    pub(crate) fn prepare<'a>(
        &'a self,
        model_path: &PathBuf,
        graph: Graph<'a>,
        inputs: &InputFlags,
        samples: &'a [Sample],
    ) -> Result<Option<Boxes<'a>>> {
        let are_wanted = self.draw.is_some() || self.score.is_some() || self.iou.is_some() || self.max_boxes.is_some();
        let ([Sample::Picture(picture)], Some(input)) = (samples, graph.input(0)) else {
            ensure!(!are_wanted, "boxes are for one photo; give a JPEG, PNG or BMP file as the only --input");
            return Ok(None);
        };
        let usual = Thresholds::default();
        let thresholds = Thresholds {
            score: self.score.unwrap_or(usual.score),
            overlap: self.iou.unwrap_or(usual.overlap),
            count: self.max_boxes.unwrap_or(usual.count),
        };
        let decoder = match Decoder::new(graph, thresholds) {
            Ok(decoder) => decoder,
            Err(cbm_vision::Error::NotADetector) if !are_wanted => return Ok(None),
            Err(error) => return without_boxes(error, are_wanted).map(|()| None),
        };
        let drawing = self
            .draw
            .as_deref()
            .map(|path| anyhow::Ok((Output::new(path, inputs.input.iter().chain([model_path]))?, image_format(path)?)));
        Ok(Some(Boxes {
            decoder,
            placement: picture.placement(&input.ty(), &inputs.image_options(graph, 0, None)?)?,
            photo: picture.photo(),
            labels: graph.output(0).and_then(|output| graph.model().labels(output.id())),
            drawing: drawing.transpose()?,
            are_wanted,
        }))
    }
}

fn without_boxes(cause: cbm_vision::Error, are_wanted: bool) -> Result<()> {
    ensure!(!are_wanted, "boxes cannot be decoded: {cause}");
    note(format!("boxes are not decoded: {cause}"));
    Ok(())
}

fn image_format(path: &Path) -> Result<ImageFormat> {
    match ImageFormat::from_path(path) {
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Bmp)) => Ok(format),
        _ => bail!("{}: the format to draw in is unknown; end the name with .png, .jpg or .bmp", path.display()),
    }
}

/// All that is needed to show a detector's output.
pub(crate) struct Boxes<'a> {
    decoder: Decoder,
    placement: Placement,
    photo: &'a Photo,
    labels: Option<Texts<'a>>,
    drawing: Option<(Output, ImageFormat)>,
    are_wanted: bool,
}

impl Boxes<'_> {
    /// Prints and draws the boxes in `output`. Gives `false` if its values turn out not to be boxes.
    pub(crate) fn show(&mut self, out: &mut Stdout, output: &[u8]) -> Result<bool> {
        let boxes = match self.decoder.decode(output, &self.placement) {
            Ok(boxes) => boxes,
            Err(error) => return without_boxes(error, self.are_wanted).map(|()| false),
        };
        let label = |found: &Detection| self.labels.and_then(|labels| labels.get(found.class));
        let mut drawn = String::new();
        if let Some((drawing, format)) = &self.drawing {
            let path = &drawing.path;
            let caption = |found: &Detection| {
                let name = label(found).map_or(found.class.to_string(), |name| shortened(name, CAPTION_CHARACTERS));
                format!("{} {:.2}", Safe(name), found.score)
            };
            let mut file = Cursor::new(Vec::new());
            let encoded = draw::with_boxes(self.photo.image(), boxes, caption).write_to(&mut file, *format);
            encoded.with_context(|| format!("{}: cannot be encoded", path.display()))?;
            drawing.save(|target| target.write_all(file.get_ref()))?;
            drawn = format!(", drawn in {}", Safe(path.display()));
        }
        let [width, height] = self.placement.frame_size();
        writeln!(out, "  {} in the photo's {width}x{height} pixels{drawn}", count(boxes.len(), "object"))?;
        print_table(out, boxes, self.labels)?;
        Ok(true)
    }
}

fn print_table(out: &mut Stdout, boxes: &[Detection], labels: Option<Texts<'_>>) -> io::Result<()> {
    if boxes.is_empty() {
        return Ok(());
    }
    let mut heading = row!["class", "score", "left", "top", "right", "bottom"];
    heading.extend(labels.map(|_| "label".into()));
    let rows = boxes.iter().map(|&Detection { class, score, bounds: Bounds { left, top, right, bottom } }| {
        let edges = [left, top, right, bottom].map(|edge| format!("{edge:.1}"));
        let label = labels.and_then(|labels| labels.get(class)).map(str::to_owned);
        row![class, format!("{score:.3}")].into_iter().chain(edges).chain(label).collect()
    });
    out.table(">>>>>><", [heading].into_iter().chain(rows))
}
