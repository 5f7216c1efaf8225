//! From a camera frame to a model's input, and from a YOLOv8 output to boxes. Neither allocates for each frame.
//!
//! ```
//! use cbm_runtime::{Arena, Model, Session, include_model};
//! use cbm_vision::{Frame, FrameFormat, Pixels, Preprocessor};
//!
//! let model = Model::open(include_model!("../doc/digits.cbm"))?;
//! let mut arena = Arena::<2048>::new();
//! let mut session = Session::new(model.only_graph().expect("one graph"), &mut arena)?;
//!
//! let pixels = [0; 64 * 48 * 3];
//! let frame = Frame::new(FrameFormat::new(Pixels::Rgb, 64, 48)?, &pixels)?;
//! let mut preprocessor = Preprocessor::for_input(session.graph(), 0)?; // resizes and scales as the file says
//! preprocessor.write(frame, session.input_bytes_mut(0)?)?;
//! session.run()?;
//! assert_eq!(session.output::<i8>(0)?.len(), 10);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With a detector and a camera:
//!
//! ```
//! use cbm_runtime::Session;
//! use cbm_vision::{Decoder, Error, Frame, FrameFormat, Pixels, Preprocessor, Thresholds, Yuv};
//!
//! fn watch(session: &mut Session<'_>, camera: &[&[u8]]) -> Result<(), Error> {
//!     let format = FrameFormat::new(Pixels::Nv12(Yuv::Bt709), 1920, 1080)?.with_plane_rows(1088)?;
//!     let mut preprocessor = Preprocessor::for_input(session.graph(), 0)?;
//!     let mut decoder = Decoder::new(session.graph(), Thresholds::default())?;
//!     for bytes in camera {
//!         let placement = preprocessor.write(Frame::new(format, bytes)?, session.input_bytes_mut(0)?)?;
//!         session.run()?;
//!         for found in decoder.decode(session.output_bytes(0)?, &placement)? {
//!             println!("class {} at {:?}", found.class, found.bounds);
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! The `images` feature adds `Photo`, which decodes JPEG, PNG and BMP files.

#![forbid(unsafe_code)]

mod boxes;
mod color;
mod decoder;
mod error;
mod frame;
mod head;
#[cfg(feature = "images")]
mod image_stream;
mod levels;
#[cfg(feature = "images")]
mod photo;
mod placement;
mod preprocessor;
mod resample;

pub use boxes::{Bounds, Detection, Thresholds};
pub use color::Yuv;
pub use decoder::Decoder;
pub use error::Error;
pub use frame::{Frame, FrameFormat, MAX_SIDE, Pixels};
#[cfg(feature = "images")]
pub use photo::Photo;
pub use placement::Placement;
pub use preprocessor::Preprocessor;
