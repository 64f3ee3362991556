//! Grids of numbers as grids of coloured squares.

use std::collections::BTreeMap;

use super::svg::{Canvas, FAINT};
use crate::autograd::Tensor;

pub(super) type Rgb = [u8; 3];
pub(super) const DARK: Rgb = [15, 23, 42];
pub(super) const COOL: Rgb = [29, 78, 216];
pub(super) const WARM: Rgb = [220, 60, 20];

/// White at a `strength` of 0, and `colour` at 1.
pub(super) fn tint(colour: Rgb, strength: f64) -> Rgb {
    // Few shades make a small file, and the eye cannot tell.
    const SHADES: f64 = 24.0;
    let strength = (strength.clamp(0.0, 1.0) * SHADES).round() / SHADES;
    colour.map(|part| (255.0 - strength * f64::from(255 - part)) as u8)
}

pub(super) fn hex([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Draws rows of `width` pixels, each `scale` across, in a thin frame.
pub(super) fn draw(
    canvas: &mut Canvas,
    [x, y]: [f64; 2],
    scale: f64,
    width: usize,
    pixels: &[Rgb],
) {
    // One path for each colour, with a stroke for each run of it.
    let mut paths: BTreeMap<Rgb, String> = BTreeMap::new();
    for (row, pixels) in pixels.chunks(width).enumerate() {
        let mut column = 0;
        for run in pixels.chunk_by(|a, b| a == b) {
            if run[0] != [255; 3] {
                *paths.entry(run[0]).or_default() += &format!("M{column} {row}h{}", run.len());
            }
            column += run.len();
        }
    }
    canvas.markup(format!(
        r#"<g transform="translate({x:.1} {y:.1}) scale({scale}) translate(0 .5)" shape-rendering="crispEdges">"#
    ));
    for (colour, path) in paths {
        canvas.markup(format!(r#"<path stroke="{}" d="{path}"/>"#, hex(colour)));
    }
    canvas.markup("</g>");
    let size = [width, pixels.len() / width].map(|side| side as f64 * scale);
    canvas.rect([x, y], size, &format!(r#"fill="none" stroke="{FAINT}""#));
}

/// Equal tiles in rows, as on a contact sheet.
pub(super) struct Sheet {
    tile: [f64; 2],
    columns: usize,
    rows: usize,
}

impl Sheet {
    const GAP: f64 = 12.0;
    const MOST_WIDTH: f64 = 940.0;

    /// Room for `count` tiles, in rows of even length.
    pub(super) fn new(count: usize, tile: [f64; 2]) -> Sheet {
        let most = if count < 16 { 4 } else { 8 };
        let fitting = ((Sheet::MOST_WIDTH / (tile[0] + Sheet::GAP)) as usize).clamp(1, most);
        let rows = count.div_ceil(fitting).max(1);
        Sheet { tile, columns: count.div_ceil(rows).max(1), rows }
    }

    /// The top left corner of tile `i`.
    pub(super) fn corner(&self, i: usize) -> [f64; 2] {
        self.before([i % self.columns, i / self.columns])
    }

    pub(super) fn size(&self) -> [f64; 2] {
        self.before([self.columns, self.rows])
    }

    fn before(&self, tiles: [usize; 2]) -> [f64; 2] {
        [0, 1].map(|axis| Sheet::GAP + tiles[axis] as f64 * (self.tile[axis] + Sheet::GAP))
    }
}

/// A stack of images, `[count, channels, height, width]`.
pub(super) struct Images {
    values: Vec<f64>,
    pub(super) count: usize,
    channels: usize,
    pub(super) width: usize,
    height: usize,
}

impl Images {
    #[track_caller]
    pub(super) fn new(op: &str, images: &Tensor) -> Images {
        match *images.shape() {
            [count, channels, height, width] if channels * height * width > 0 => {
                Images { values: images.to_vec(), count, channels, height, width }
            }
            ref shape => panic!("{op}: expected [count, channels, height, width], not {shape:?}"),
        }
    }

    /// The values of image `i`, channel after channel.
    pub(super) fn values(&self, i: usize) -> &[f64] {
        let size = self.channels * self.height * self.width;
        &self.values[i * size..][..size]
    }

    /// Image `i` in colour if it has three channels, by `level` from a value to 0..1. Otherwise
    /// the mean of its channels, by `shade`.
    pub(super) fn pixels(
        &self,
        i: usize,
        level: impl Fn(f64) -> f64,
        shade: impl Fn(f64) -> Rgb,
    ) -> Vec<Rgb> {
        let (values, area) = (self.values(i), self.height * self.width);
        let pixel = |at: usize| match self.channels {
            3 => [0, 1, 2].map(|channel| (level(values[channel * area + at]) * 255.0) as u8),
            n => shade(values[at..].iter().step_by(area).sum::<f64>() / n as f64),
        };
        (0..area).map(pixel).collect()
    }

    /// The size of a pixel that makes an image about 84 across, and the image's size then.
    pub(super) fn scaled(&self) -> (f64, [f64; 2]) {
        let scale = (84 / self.width.max(self.height)).max(1) as f64;
        (scale, [self.width as f64 * scale, self.height as f64 * scale])
    }
}
