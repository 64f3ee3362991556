//! From an image's file to its pixels.

use std::error;
use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};

use super::Error;
use crate::array::Array;

const MAX_PIXELS: u64 = 1 << 27;
const MAX_FILE_LEN: u64 = 1 << 30;

/// Reads a JPEG, PNG, WebP, BMP, TIFF or PNM file as `f32` `[3, height, width]`, from 0 to 1.
///
/// The format is told from the contents. A photo is turned upright as its EXIF data say, grey
/// becomes three equal channels, and transparency is dropped. Needs the feature `vision`.
pub fn read_image(path: impl AsRef<Path>) -> Result<Array, Error> {
    let path = path.as_ref();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN).read_to_end(&mut bytes))
        .map_err(|cause| Error::Io { path: path.into(), cause })?;
    let image = decode(&bytes).map_err(|cause| Error::Invalid {
        path: path.into(),
        cause: format!("{}; replace the file or remove it", cause.to_string().trim_end()),
    })?;

    let mut values = Vec::with_capacity(image.len());
    for channel in 0..3 {
        values.extend(image.pixels().map(|pixel| f32::from(pixel[channel]) / 255.0));
    }
    Ok(Array::from_vec(values, &[3, image.height() as usize, image.width() as usize]))
}

fn decode(bytes: &[u8]) -> Result<RgbImage, Box<dyn error::Error>> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    match reader.format() {
        None if bytes.is_empty() => return Err("it is empty".into()),
        None => return Err("it is not a JPEG, PNG, WebP, BMP, TIFF or PNM image".into()),
        Some(ImageFormat::Jpeg) if !is_whole_jpeg(bytes) => return Err("it is cut short".into()),
        Some(_) => {}
    }
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Err(format!("it has {width} × {height} pixels, not 1 to {MAX_PIXELS}").into());
    }
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_rgb8())
}

/// The decoder paints whatever a JPEG lacks grey, with no error, so we look for its end ourselves.
/// The segments before the pixels are stepped over, since one may hold a whole thumbnail.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    let mut at = 2;
    loop {
        at += match *bytes.get(at..).unwrap_or_default() {
            [0xff, START_OF_SCAN, ..] => {
                return bytes[at..].windows(2).any(|two| two == END_OF_IMAGE);
            }
            [0xff, 0xc0..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [_, ..] => 1, // padding
            [] => return false,
        };
    }
}
