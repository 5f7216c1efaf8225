//! Draws labelled boxes on a photo.

use std::convert::Infallible;

use cbm_vision::{Bounds, Detection};
use embedded_graphics::mono_font::MonoTextStyleBuilder;
use embedded_graphics::mono_font::iso_8859_1::FONT_9X15_BOLD;
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{PrimitiveStyle, Rectangle};
use embedded_graphics::text::{Baseline, Text};
use image::{Rgb, RgbImage};

/// Light enough for black text.
const COLORS: [Rgb888; 8] = [
    Rgb888::CSS_LIME,
    Rgb888::CSS_ORANGE,
    Rgb888::CSS_CYAN,
    Rgb888::CSS_HOT_PINK,
    Rgb888::CSS_DEEP_SKY_BLUE,
    Rgb888::CSS_YELLOW,
    Rgb888::CSS_VIOLET,
    Rgb888::CSS_TOMATO,
];

/// Lines and letters grow by their own size for each this many pixels of the photo's longer side.
const PIXELS_PER_ZOOM: u32 = 1280;

/// A copy of `photo` with the boxes, which come best first, and their captions.
pub(crate) fn with_boxes(photo: &RgbImage, boxes: &[Detection], caption: impl Fn(&Detection) -> String) -> RgbImage {
    let zoom = photo.width().max(photo.height()).div_ceil(PIXELS_PER_ZOOM).min(photo.width()).min(photo.height());
    let mut canvas = Canvas { image: photo.clone(), zoom };
    let color = |found: &Detection| COLORS[found.class as usize % COLORS.len()];
    for found in boxes.iter().rev() {
        let outline = canvas.rectangle(found.bounds).into_styled(PrimitiveStyle::with_stroke(color(found), 2));
        let Ok(()) = outline.draw(&mut canvas);
    }
    // After all the boxes, so that no line strikes through a caption.
    for found in boxes.iter().rev() {
        let style = MonoTextStyleBuilder::new().font(&FONT_9X15_BOLD).text_color(Rgb888::BLACK);
        let caption = caption(found);
        let text =
            Text::with_baseline(&caption, Point::zero(), style.background_color(color(found)).build(), Baseline::Top);
        let size = text.bounding_box().size;
        let above = canvas.rectangle(found.bounds).top_left - size.y_axis();
        let in_view = above.component_min(Point::zero() + canvas.size() - size).component_max(Point::zero());
        let Ok(_) = text.translate(in_view).draw(&mut canvas);
    }
    canvas.image
}

/// An image on which each drawn point is a square of `zoom` pixels.
struct Canvas {
    image: RgbImage,
    zoom: u32,
}

impl Canvas {
    fn rectangle(&self, Bounds { left, top, right, bottom }: Bounds) -> Rectangle {
        let point = |x: f32, y: f32| Point::new(x.round() as i32, y.round() as i32) / self.zoom as i32;
        Rectangle::with_corners(point(left, top), point(right - 1.0, bottom - 1.0))
    }
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        Size::new(self.image.width(), self.image.height()) / self.zoom
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let area = self.bounding_box();
        for Pixel(point, color) in pixels.into_iter().filter(|pixel| area.contains(pixel.0)) {
            for Point { x, y } in Rectangle::new(point * self.zoom as i32, Size::new_equal(self.zoom)).points() {
                self.image.put_pixel(x as u32, y as u32, Rgb([color.r(), color.g(), color.b()]));
            }
        }
        Ok(())
    }
}
