//! The preprocessor against a plain reference, which converts and filters each element on its own in `f64`.

use cbm_runtime::format::wire::{Color, Layout, Normalization, Resize};
use cbm_runtime::format::{ElementType, TensorType};
use cbm_runtime::reader::Contract;
use cbm_vision::{Bounds, Error, Frame, FrameFormat, Pixels, Placement, Preprocessor, Yuv};
use proptest::prelude::*;
use proptest::sample::select;

const AS_IS: [Normalization; 3] = [Normalization::new(0.0, 1.0); 3];
const FILL: u8 = 114;

fn contract(layout: Layout, color: Color, resize: Resize) -> Contract<'static> {
    Contract { layout, color, resize, fill: FILL, normalization: &AS_IS[..if color == Color::GRAY { 1 } else { 3 }] }
}

fn plain() -> Contract<'static> {
    contract(Layout::CHANNELS_LAST, Color::RGB, Resize::STRETCH)
}

fn written(ty: TensorType, contract: &Contract<'_>, format: FrameFormat, bytes: &[u8]) -> Vec<f64> {
    let mut tensor = vec![0xA5; ty.bytes() as usize];
    Preprocessor::new(&ty, contract).unwrap().write(Frame::new(format, bytes).unwrap(), &mut tensor).unwrap();
    (0..).map_while(|index| ty.element.number_at(&tensor, index)).collect()
}

/// A frame of noise, padding included.
#[derive(Debug)]
struct Noise {
    pixels: Pixels,
    size: [usize; 2],
    stride: usize,
    plane_rows: usize,
    seed: u64,
}

impl Noise {
    fn byte(&self, index: usize) -> u8 {
        let mixed = (index as u64 ^ self.seed).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 56) as u8
    }

    /// The colour around a point, with `window` the part of the frame in use and `step` its pixels to one result.
    fn rgb(&self, point: [f64; 2], step: [f64; 2], window: [[usize; 2]; 2]) -> [f64; 3] {
        let filtered = |subsampling: usize, offset: usize, pixel_len: usize| {
            let weights = |axis: usize| {
                let (center, radius) = (point[axis] / subsampling as f64, (step[axis] / subsampling as f64).max(1.0));
                let samples = window[axis][0] / subsampling..(window[axis][0] + window[axis][1]).div_ceil(subsampling);
                samples.map(move |at| (at, 1.0 - (at as f64 + 0.5 - center).abs() / radius)).filter(|tap| tap.1 > 0.0)
            };
            let taps = weights(1).flat_map(|(y, down)| weights(0).map(move |(x, across)| (x, y, across * down)));
            let (sum, total) = taps.fold((0.0, 0.0), |(sum, total), (x, y, weight)| {
                (sum + weight * f64::from(self.byte(offset + y * self.stride + x * pixel_len)), total + weight)
            });
            sum / total
        };
        let yuv = match self.pixels {
            Pixels::Rgb => return [0, 1, 2].map(|offset| filtered(1, offset, 3)),
            Pixels::Bgr => return [2, 1, 0].map(|offset| filtered(1, offset, 3)),
            Pixels::Nv12(yuv) => yuv,
        };
        let [u, v] = [0, 1].map(|offset| filtered(2, self.plane_rows * self.stride + offset, 2) - 128.0);
        let (black, gain, [rv, gu, gv, bu]) = match yuv {
            Yuv::Bt601 => (16.0, 1.164384, [1.596027, 0.391762, 0.812968, 2.017232]),
            Yuv::Bt709 => (16.0, 1.164384, [1.792741, 0.213249, 0.532909, 2.112402]),
            Yuv::Bt601Full => (0.0, 1.0, [1.402, 0.344136, 0.714136, 1.772]),
            Yuv::Bt709Full => (0.0, 1.0, [1.5748, 0.187324, 0.468124, 1.8556]),
        };
        let y = (filtered(1, 0, 1) - black) * gain;
        [y + rv * v, y - gu * u - gv * v, y + bu * u].map(|level| level.clamp(0.0, 255.0))
    }

    fn expected(&self, at: [usize; 2], input: [usize; 2], resize: Resize) -> [f64; 3] {
        let fitted = |shape: [usize; 2], bounds: [usize; 2]| {
            let ratio = f64::min(bounds[0] as f64 / shape[0] as f64, bounds[1] as f64 / shape[1] as f64);
            shape.map(|side| ((side as f64 * ratio).round() as usize).max(1))
        };
        let used = if resize == Resize::CROP { fitted(input, self.size) } else { self.size };
        let covered = if resize == Resize::LETTERBOX { fitted(self.size, input) } else { input };
        let inside = [0, 1].map(|axis| at[axis] as f64 + 0.5 - ((input[axis] - covered[axis]) / 2) as f64);
        if (0..2).any(|axis| !(0.0..covered[axis] as f64).contains(&inside[axis])) {
            return [FILL.into(); 3];
        }
        let window = [0, 1].map(|axis| [(self.size[axis] - used[axis]) / 2, used[axis]]);
        let step = [0, 1].map(|axis| used[axis] as f64 / covered[axis] as f64);
        self.rgb([0, 1].map(|axis| window[axis][0] as f64 + inside[axis] * step[axis]), step, window)
    }
}

fn noise() -> impl Strategy<Value = Noise> {
    let nv12 = select(&[Yuv::Bt601, Yuv::Bt709, Yuv::Bt601Full, Yuv::Bt709Full][..]).prop_map(Pixels::Nv12);
    let pixels = prop_oneof![Just(Pixels::Rgb), Just(Pixels::Bgr), nv12];
    (pixels, [1..90usize, 1..40], [0..9usize, 0..3], any::<u64>()).prop_map(|(pixels, size, padding, seed)| {
        let row_len = if matches!(pixels, Pixels::Nv12(_)) { size[0].next_multiple_of(2) } else { 3 * size[0] };
        Noise { pixels, size, stride: row_len + padding[0], plane_rows: size[1] + padding[1], seed }
    })
}

proptest! {
    #[test]
    fn every_element_is_the_reference_rounded(
        noise in noise(),
        input in [1..24usize, 1..24],
        layout in select(Layout::KNOWN),
        color in select(Color::KNOWN),
        resize in select(Resize::KNOWN),
    ) {
        let format = FrameFormat::new(noise.pixels, noise.size[0] as u32, noise.size[1] as u32).unwrap();
        let format = format.with_stride(noise.stride).unwrap().with_plane_rows(noise.plane_rows as u32).unwrap();
        let mut bytes: Vec<_> = (0..format.frame_len()).map(|index| noise.byte(index)).collect();
        if let Err(Error::ShortFrame { needed, .. }) = Frame::new(format, &[]) {
            bytes.truncate(needed);
        }
        let (contract, [width, height]) = (contract(layout, color, resize), input);
        let (channels, is_planar) = (contract.normalization.len(), layout == Layout::CHANNELS_FIRST);
        let shape = if is_planar { [1, channels, height, width] } else { [1, height, width, channels] };
        let found = written(TensorType::new(ElementType::F32, shape.map(|dim| dim as u32)), &contract, format, &bytes);

        for pixel in 0..width * height {
            let [red, green, blue] = noise.expected([pixel % width, pixel / width], input, resize);
            let levels = match color {
                Color::GRAY => vec![0.299 * red + 0.587 * green + 0.114 * blue],
                Color::BGR => vec![blue, green, red],
                _ => vec![red, green, blue],
            };
            for (channel, level) in levels.into_iter().enumerate() {
                let found = found[if is_planar { channel * width * height + pixel } else { pixel * channels + channel }];
                prop_assert!((found - level).abs() < 0.6, "pixel {pixel}, channel {channel}: {found} is not {level}");
            }
        }
    }
}

#[test]
fn each_channel_is_normalised_and_then_quantised_with_saturation() {
    let normalization = &[(10.0, 0.5), (0.0, 2.0), (255.0, 1.0)].map(|(mean, scale)| Normalization::new(mean, scale));
    let input = |ty| {
        let format = FrameFormat::new(Pixels::Rgb, 1, 1).unwrap();
        written(ty, &Contract { normalization, ..plain() }, format, &[15, 200, 5])
    };
    let ty = |element| TensorType::new(element, [1, 1, 1, 3]);
    assert_eq!(input(ty(ElementType::F32)), [2.5, 400.0, -250.0]);
    assert_eq!(input(ty(ElementType::I8).quantized(1.0, -3)), [-1.0, 127.0, -128.0]);
    assert_eq!(input(ty(ElementType::U8).quantized(4.0, 100)), [101.0, 200.0, 38.0]);
}

#[test]
fn an_unquantised_input_takes_only_values_that_it_can_hold() {
    let (ty, format) = (TensorType::new(ElementType::I8, [1, 1, 1, 3]), FrameFormat::new(Pixels::Rgb, 1, 1).unwrap());
    let centered = Contract { normalization: &[Normalization::new(128.0, 1.0); 3], ..plain() };
    assert_eq!(written(ty, &centered, format, &[0, 128, 255]), [-128.0, 0.0, 127.0]);
    assert_eq!(Preprocessor::new(&ty, &plain()).err(), Some(Error::Unrepresentable(128.0)));
}

#[test]
fn a_flat_frame_keeps_its_level_however_far_it_shrinks() {
    for [width, height] in [[65_535, 2], [2, 65_535]] {
        let format = FrameFormat::new(Pixels::Rgb, width, height).unwrap();
        let found = written(TensorType::new(ElementType::U8, [1, 1, 1, 3]), &plain(), format, &[255; 65_535 * 6]);
        assert_eq!(found, [255.0; 3]);
    }
}

#[test]
fn only_a_change_of_format_allocates() {
    let ty = TensorType::new(ElementType::U8, [1, 8, 8, 3]);
    let (mut preprocessor, mut tensor) = (Preprocessor::new(&ty, &plain()).unwrap(), [0; 192]);
    for (pixels, side, level) in [(Pixels::Rgb, 20, 128), (Pixels::Nv12(Yuv::Bt601), 6, 130)] {
        let frame = Frame::new(FrameFormat::new(pixels, side, side).unwrap(), &[128; 1200]).unwrap();
        let mut allocations =
            || allocation_counter::measure(|| drop(preprocessor.write(frame, &mut tensor))).count_total;
        assert!(allocations() > 0);
        assert_eq!(allocations(), 0);
        assert_eq!(tensor, [level; 192]);
    }
}

#[test]
fn a_box_is_traced_back_through_each_resize_mode() {
    let traced = |resize| {
        let bounds = Bounds { left: 10.0, top: 20.0, right: 50.0, bottom: 60.0 };
        let Bounds { left, top, right, bottom } =
            Placement::new([400, 200], [100, 100], resize).unwrap().to_frame(bounds);
        [left, top, right, bottom]
    };
    assert_eq!(traced(Resize::STRETCH), [40.0, 40.0, 200.0, 120.0]);
    assert_eq!(traced(Resize::CROP), [120.0, 40.0, 200.0, 120.0]);
    assert_eq!(traced(Resize::LETTERBOX), [40.0, 0.0, 200.0, 140.0]);
}

#[test]
fn impossible_frames_are_refused() {
    let format = FrameFormat::new(Pixels::Nv12(Yuv::Bt601), 5, 3).unwrap();
    assert_eq!(format.frame_len(), 6 * 5);
    assert_eq!(FrameFormat::new(Pixels::Rgb, 0, 4), Err(Error::Size(0, 4)));
    assert_eq!(FrameFormat::new(Pixels::Rgb, 4, 65_536), Err(Error::Size(4, 65_536)));
    assert_eq!(FrameFormat::new(Pixels::Rgb, 65_535, 65_535), Err(Error::FrameTooLarge));
    assert_eq!(format.with_stride(5), Err(Error::Stride { needed: 6, given: 5 }));
    assert_eq!(format.with_stride(usize::MAX), Err(Error::FrameTooLarge));
    assert_eq!(format.with_plane_rows(2), Err(Error::PlaneRows { needed: 3, given: 2 }));
    assert_eq!(format.with_plane_rows(u32::MAX), Err(Error::FrameTooLarge));
    let padded = format.with_stride(8).unwrap().with_plane_rows(4).unwrap();
    assert_eq!(Frame::new(padded, &[0; 45]).err(), Some(Error::ShortFrame { needed: 46, given: 45 }));
}

#[test]
fn inputs_that_do_not_suit_the_contract_are_refused() {
    let refusal = |ty, contract| Preprocessor::new(&ty, &contract).err();
    let [ty, half] = [ElementType::F32, ElementType::F16].map(|element| TensorType::new(element, [1, 2, 2, 3]));
    assert_eq!(refusal(half, plain()), Some(Error::ElementType(half)));
    assert_eq!(refusal(ty, Contract { resize: Resize::new(99), ..plain() }), Some(Error::UnknownContract));
    assert_eq!(refusal(ty, Contract { layout: Layout::CHANNELS_FIRST, ..plain() }), Some(Error::InputShape(ty)));
    assert_eq!(refusal(ty, Contract { normalization: &[], ..plain() }), Some(Error::InputShape(ty)));

    let frame = Frame::new(FrameFormat::new(Pixels::Rgb, 1, 1).unwrap(), &[0; 3]).unwrap();
    let result = Preprocessor::new(&ty, &plain()).unwrap().write(frame, &mut [0; 12]);
    assert_eq!(result, Err(Error::TensorLength { needed: 48, given: 12 }));
}
