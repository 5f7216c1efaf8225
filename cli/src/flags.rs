//! Flags that several commands share, and values as people type them.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use cbm_convert::{ImageOptions, Target};
use cbm_runtime::format::wire::{Color, Layout, Resize};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct CostFlag {
    /// Run a model even if it asks for far more memory or work than its size suggests
    #[arg(long)]
    pub(crate) allow_costly: bool,
}

/// How an image becomes an input.
#[derive(clap::Args)]
#[command(next_help_heading = "Image inputs, which get (pixel - mean) * scale for pixels from 0 to 255")]
pub(crate) struct ImageFlags {
    /// One mean, or one for each channel, as in 127.5 or 104,117,123
    #[arg(long, value_name = "N[,N,N]", value_parser = numbers, allow_hyphen_values = true)]
    mean: Option<Numbers>,
    /// One scale, or one for each channel, as in 1/255
    #[arg(long, value_name = "N[,N,N]", value_parser = numbers, allow_hyphen_values = true)]
    scale: Option<Numbers>,
    /// Divide by this instead. Below 1, it and the mean are fractions of 255, as in torchvision
    #[arg(long, value_name = "N[,N,N]", value_parser = numbers, conflicts_with = "scale")]
    std: Option<Numbers>,
    /// The order of the channels [default: rgb, or gray for one channel]
    #[arg(long, alias = "colour", ignore_case = true, value_parser = code(Color::KNOWN, Color::name))]
    color: Option<Color>,
    /// How an image of another size is fitted [default: stretch]
    #[arg(long, ignore_case = true, value_parser = code(Resize::KNOWN, Resize::name))]
    resize: Option<Resize>,
    /// The pixel value of letterbox borders [default: 114]
    #[arg(long, value_name = "0-255")]
    fill: Option<u8>,
    /// Where the input keeps its channels, if its shape does not tell
    #[arg(long, ignore_case = true, value_parser = code(Layout::KNOWN, Layout::name))]
    layout: Option<Layout>,
}

impl ImageFlags {
    pub(crate) fn options(&self) -> Result<ImageOptions> {
        let values = |flag: &Option<Numbers>| flag.as_ref().map_or(Vec::new(), |numbers| numbers.0.clone());
        let (mean, std) = (values(&self.mean), values(&self.std));
        let are_fractions = !std.is_empty() && std.iter().all(|&std| std < 1.0);
        let is_consistent = match are_fractions {
            true => mean.iter().all(|&mean| mean <= 1.0),
            false => std.iter().all(|&std| std > 1.0) && !mean.iter().any(|&mean| 0.0 < mean && mean < 1.0),
        };
        ensure!(
            is_consistent && std.iter().all(|&std| std > 0.0),
            "it is unclear whether these values are for pixels from 0 to 1 or from 0 to 255; give --mean in pixel \
             levels and --scale, as in --mean 127.5 --scale 1/255, or both --mean and --std between 0 and 1"
        );
        let unit = if are_fractions { 255.0 } else { 1.0 };
        let scale = match &self.scale {
            Some(scale) => scale.0.clone(),
            None => std.iter().map(|std| 1.0 / (std * unit)).collect(),
        };
        let given = |values: Vec<f32>| Some(values).filter(|values| !values.is_empty());
        let Self { layout, color, resize, fill, .. } = *self;
        let mean = given(mean.iter().map(|mean| mean * unit).collect());
        Ok(ImageOptions { layout, color, resize, fill, mean, scale: given(scale) })
    }
}

pub(crate) fn code<T>(known: &'static [T], name: fn(T) -> Option<&'static str>) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(known.iter().filter_map(|&code| name(code))).try_map(move |text| {
        let is_named = |&code: &T| name(code).is_some_and(|name| name.eq_ignore_ascii_case(&text));
        known.iter().copied().find(is_named).ok_or("unknown value")
    })
}

/// Offers the targets' names to the help and to completions, and takes any spelling that the converter does.
#[derive(Clone)]
pub(crate) struct TargetName;

impl TypedValueParser for TargetName {
    type Value = Target;

    fn parse_ref(&self, command: &clap::Command, arg: Option<&clap::Arg>, name: &OsStr) -> Result<Target, clap::Error> {
        str::parse::<Target>.parse_ref(command, arg, name)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Target::ALL.iter().map(|target| target.name.into())))
    }
}

#[derive(Clone)]
struct Numbers(Vec<f32>);

fn numbers(text: &str) -> Result<Numbers, &'static str> {
    let number = |text: &str| {
        let (above, below) = text.split_once('/').unwrap_or((text, "1"));
        Some(above.trim().parse::<f32>().ok()? / below.trim().parse::<f32>().ok()?).filter(|value| value.is_finite())
    };
    let values = text.trim().trim_matches(['[', ']', '(', ')']).split(',').map(number).collect::<Option<Vec<_>>>();
    let values = values.filter(|values| matches!(values.len(), 1 | 3));
    values.map(Numbers).ok_or("give one number or three, as in 127.5, 1/255 or 0.485,0.456,0.406")
}

/// A number of bytes. As in a chip's data sheet, K and KB are 1024.
pub(crate) fn byte_count(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let shift = match unit {
        "" | "b" | "bytes" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    let is_size = |&(number, shift): &(f64, u32)| number >= 0.0 && (shift > 0 || !text.contains('.'));
    let size = number.trim().parse().ok().zip(shift).filter(is_size);
    size.map(|(number, shift)| (number * f64::from(1 << shift)) as u64).ok_or("give bytes, as in 47000, 46K or 1.5MiB")
}
