//! Times the letterboxing of camera frames into a 640x640 input. The argument is the number of runs of each case.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use cbm_runtime::format::wire::{Color, Layout, Normalization, Resize};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::reader::Contract;
use cbm_vision::{Frame, FrameFormat, Pixels, Preprocessor, Yuv};

fn main() -> Result<(), Box<dyn Error>> {
    let runs: usize = std::env::args().nth(1).map_or(Ok(200), |text| text.parse())?;
    let inputs = [
        (TensorType::new(ElementType::I8, [1, 640, 640, 3]).quantized(1.0 / 255.0, -128), Layout::CHANNELS_LAST),
        (TensorType::new(ElementType::F32, [1, 3, 640, 640]), Layout::CHANNELS_FIRST),
    ];
    let normalization = &[Normalization::new(0.0, 1.0 / 255.0); 3];
    for (name, pixels) in [("NV12", Pixels::Nv12(Yuv::Bt601)), ("RGB", Pixels::Rgb)] {
        for (width, height) in [(640, 480), (1920, 1080)] {
            let format = FrameFormat::new(pixels, width, height)?;
            let bytes: Vec<u8> = (0..format.frame_len()).map(|index| (index % 251) as u8).collect();
            for (ty, layout) in inputs {
                let contract =
                    Contract { layout, color: Color::RGB, resize: Resize::LETTERBOX, fill: 114, normalization };
                let (mut preprocessor, mut tensor) = (Preprocessor::new(&ty, &contract)?, vec![0; ty.bytes() as usize]);
                let mut times = Vec::new();
                for _ in 0..runs.max(1) {
                    let start = Instant::now();
                    preprocessor.write(Frame::new(format, &bytes)?, black_box(&mut tensor))?;
                    times.push(start.elapsed());
                }
                times.sort();
                println!(
                    "{name} {width}x{height} to {ty}: best {:.2?}, median {:.2?}",
                    times[0],
                    times[times.len() / 2]
                );
            }
        }
    }
    Ok(())
}
