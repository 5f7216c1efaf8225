//! Why a frame cannot become an input, or an output cannot become boxes.

use core::fmt;

use cbm_runtime::format::TensorType;

use crate::MAX_SIDE;

/// Why a frame cannot become an input, or an output cannot become boxes. No message holds text from a model.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A frame or an input, whose width and height are given, is empty or too large.
    #[error("an image of {0}x{1} pixels is out of range; make each side from 1 to {MAX_SIDE}")]
    Size(u32, u32),
    /// A frame's rows would overlap.
    #[error("the stride is {given} bytes, but a row takes {needed}; give the distance between rows in bytes")]
    Stride {
        /// The least stride.
        needed: usize,
        /// The one that was given.
        given: usize,
    },
    /// A frame's planes would overlap.
    #[error("a plane of {given} rows cannot hold a height of {needed}; count the image's rows with the padding")]
    PlaneRows {
        /// The frame's height.
        needed: u32,
        /// The number of rows that was given.
        given: u32,
    },
    /// A frame's padding is beyond belief.
    #[error("with its padding, a frame would take over 1 GiB; check the stride and the number of rows")]
    FrameTooLarge,
    /// A frame's bytes end before its last pixel.
    #[error("the frame has {given} bytes, but needs {needed}; check its format, size and stride")]
    ShortFrame {
        /// The bytes up to the last pixel.
        needed: usize,
        /// The bytes that were given.
        given: usize,
    },
    /// An image file is damaged, too large or of another format.
    #[error("the image cannot be decoded ({0}); save it as a JPEG or PNG file")]
    BadImage(String),
    /// An image file ends early, after the given number of bytes.
    #[error("the image is cut short after {0} bytes; copy or send it again, whole")]
    CutShort(usize),
    /// An image file does not end within the limit.
    #[error("the image is damaged, or its file is over the limit of 256 MiB; use a smaller one")]
    ImageTooLarge,
    /// A stream holds something other than images.
    #[error("this is not a JPEG, PNG or BMP image; if it is a raw frame, give its format and size")]
    NotAnImage,
    /// A stream of images failed.
    #[error("the image cannot be read: {0}")]
    Unreadable(String),
    /// The file does not say how an image becomes the input.
    #[error("the model does not say how an image becomes its input; convert it again with --scale and --resize")]
    NoContract,
    /// The contract has a code that this version does not know.
    #[error("the input's layout, colour order or resize mode is from a newer CBM; update this program")]
    UnknownContract,
    /// The input is not the image that the contract describes.
    #[error("the input is {0}, which is not one image with the contract's layout and channels; correct the contract")]
    InputShape(TensorType),
    /// The input or output has another element type than those handled.
    #[error("{0} is not f32, i8 or u8; export the model with one of those at its edges")]
    ElementType(TensorType),
    /// An integer input with no quantisation cannot hold a normalised pixel.
    #[error(
        "a pixel would become {}, which the unquantised input cannot hold; check the mean and the scale",
        Thousandths(*.0)
    )]
    Unrepresentable(f32),
    /// The bytes given as an input or an output are not of its size.
    #[error("the tensor takes {needed} bytes, but {given} were given; pass the session's own input or output")]
    TensorLength {
        /// The tensor's size.
        needed: usize,
        /// The bytes that were given.
        given: usize,
    },
    /// The graph has not one input and one output of three axes, or its metadata names another task.
    #[error("the model is not a box detector with one image input and one output; export a YOLOv8 `detect` model")]
    NotADetector,
    /// No axis of the output, or each, has one entry for each grid cell of the input.
    #[error(
        "it is unclear which axis of {0}, if any, lists the cells of a YOLOv8 head on this input; export a YOLOv8 \
         `detect` model without NMS, or decode the output yourself"
    )]
    NoGrid(TensorType),
    /// Nothing says that the values after a box, whose number is given, are class scores.
    #[error(
        "the {0} values after each box could be class scores, key points or mask weights; if they are scores, convert \
         the model again with --labels"
    )]
    UnknownClasses(usize),
    /// The labels do not match the values after a box.
    #[error(
        "each box is followed by {values} values, but there are {labels} labels; correct --labels, or decode the \
         output yourself if it holds more than class scores"
    )]
    LabelCount {
        /// The values after each box.
        values: usize,
        /// The number of labels.
        labels: usize,
    },
    /// The output's quantisation step, which is given, is too large for scores.
    #[error(
        "the output moves in steps of {}, too coarse for scores; keep it float, or export boxes from 0 to 1",
        Thousandths(*.0)
    )]
    CoarseScores(f32),
    /// A score, which is given, is not a probability.
    #[error("a score is {}, not from 0 to 1; export the model with its final sigmoid", Thousandths(*.0))]
    NotProbabilities(f32),
    /// The boxes' mean centre, which is given, is far from the middle of the input in either unit.
    #[error(
        "the boxes' centres average {}, which suits neither pixels nor fractions of the input; export the model with \
         its box decoding, and check the input's scale",
        Thousandths(*.0)
    )]
    UnknownUnit(f32),
    /// A threshold, which is given, is out of range.
    #[error("a threshold is {}; give one from 0 to 1", Thousandths(*.0))]
    Threshold(f32),
    /// A session refused a call.
    #[error(transparent)]
    Run(#[from] cbm_runtime::Error),
}

pub(crate) fn check_length(ty: &TensorType, bytes: &[u8]) -> Result<(), Error> {
    let (needed, given) = (ty.bytes() as usize, bytes.len());
    if needed == given { Ok(()) } else { Err(Error::TensorLength { needed, given }) }
}

/// A float, to three places. Rust's own way to print one would add 12 KB to a device's program.
struct Thousandths(f32);

impl fmt::Display for Thousandths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.0 < 0.0 { "-" } else { "" }, (f64::from(self.0.abs()) * 1e3).round() as u64);
        match (size / 1000, size % 1000) {
            _ if self.0.is_nan() => f.write_str("not a number"),
            _ if size == u64::MAX => write!(f, "beyond {sign}1e16"),
            (whole, 0) => write!(f, "{sign}{whole}"),
            (whole, part) => write!(f, "{sign}{whole}.{part:03}"),
        }
    }
}
