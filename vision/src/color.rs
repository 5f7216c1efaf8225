//! Colour conversion, on lines that each hold one channel in levels from 0 to 255.

/// What the bytes of an NV12 frame mean. A V4L2 driver reports this as its Y'CbCr encoding and quantisation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yuv {
    /// BT.601 with luma from 16 to 235, which OpenCV and FFmpeg assume.
    Bt601,
    /// BT.709 with luma from 16 to 235, as in HD video.
    Bt709,
    /// BT.601 with luma from 0 to 255, as in JPEG.
    Bt601Full,
    /// BT.709 with luma from 0 to 255.
    Bt709Full,
}

/// The shares of red and blue in luma.
const BT601: (f32, f32) = (0.299, 0.114);
const BT709: (f32, f32) = (0.2126, 0.0722);

impl Yuv {
    /// Turns lines of Y, U and V into red, green and blue.
    pub(crate) fn to_rgb(self, [first, second, third]: [&mut [f32]; 3]) {
        let (red, blue) = if matches!(self, Self::Bt601 | Self::Bt601Full) { BT601 } else { BT709 };
        let (black, luma_gain, chroma_gain) = match self {
            Self::Bt601 | Self::Bt709 => (16.0, 255.0 / 219.0, 255.0 / 224.0),
            Self::Bt601Full | Self::Bt709Full => (0.0, 1.0, 1.0),
        };
        let (v_to_red, u_to_blue) = (2.0 * (1.0 - red) * chroma_gain, 2.0 * (1.0 - blue) * chroma_gain);
        let (v_to_green, u_to_green) = (v_to_red * red / (1.0 - red - blue), u_to_blue * blue / (1.0 - red - blue));
        for ((first, second), third) in first.iter_mut().zip(second).zip(third) {
            let (y, u, v) = ((*first - black) * luma_gain, *second - 128.0, *third - 128.0);
            *first = (y + v_to_red * v).clamp(0.0, 255.0);
            *second = (y - u_to_green * u - v_to_green * v).clamp(0.0, 255.0);
            *third = (y + u_to_blue * u).clamp(0.0, 255.0);
        }
    }
}

/// Replaces red with grey, by the weights of Pillow and OpenCV, which models are trained with.
pub(crate) fn to_gray([red, green, blue]: [&mut [f32]; 3]) {
    for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
        *red = BT601.0 * *red + (1.0 - BT601.0 - BT601.1) * *green + BT601.1 * *blue;
    }
}
