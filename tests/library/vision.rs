//! Image files, folders of them, and transforms. The recorded values are torchvision's.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use forge::data::transforms::Interpolation::{Bicubic, Bilinear};
use forge::data::transforms::*;
use forge::data::{ImageFolder, Transformed, read_image};
use forge::prelude::*;
use forge::viz::{make_grid, save_image};
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};

/// `(torch.arange(h * w) * 7 % 11).reshape(1, h, w) / 10`
fn pattern([height, width]: [usize; 2]) -> Array {
    let values = (0..height * width).map(|i| (i * 7 % 11) as f32 / 10.0);
    Array::from_vec(values.collect(), &[1, height, width])
}

#[track_caller]
fn assert_close(actual: &Array, expected: &[f32]) {
    let expected = Array::from_vec(expected.to_vec(), actual.shape());
    assert!((actual - &expected).abs().max().item::<f32>() < 2e-6, "{actual} is not {expected}");
}

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn photo(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| [(x * 51) as u8, (y * 51) as u8, 255].into())
}

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn read(bytes: &[u8]) -> Result<Array, forge::data::Error> {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("photo.jpg"), bytes);
    read_image(folder.path().join("photo.jpg"))
}

#[test]
fn resizing_matches_torchvision() {
    #[rustfmt::skip]
    let cases: [(_, _, _, &[f32]); 6] = [
        ([7, 9], [2, 3], Bilinear, &[0.464535, 0.489406, 0.534884, 0.527907, 0.527907, 0.470349]),
        ([7, 9], [2, 3], Bicubic, &[0.455243, 0.493376, 0.534166, 0.539706, 0.528106, 0.458875]),
        ([2, 3], [3, 4], Bilinear, &[0.0, 0.4375, 0.55, 0.3, 0.5, 0.59375, 0.5, 0.25, 1.0, 0.75, 0.45, 0.2]),
        ([2, 3], [3, 4], Bicubic, &[-0.106137, 0.446359, 0.611469, 0.285683, 0.492164, 0.622077,
            0.511225, 0.229104, 1.090466, 0.797794, 0.410982, 0.172526]),
        ([2, 13], [3, 2], Bilinear, &[0.531757, 0.458108, 0.536824, 0.463176, 0.541892, 0.468243]),
        ([2, 13], [3, 2], Bicubic, &[0.531785, 0.453075, 0.539355, 0.460645, 0.546925, 0.468215]),
    ];
    for (old, new, interpolation, expected) in cases {
        let batch = Array::stack(&[pattern(old) * 0.0, pattern(old)], 0);
        let resized = resize_exact(&batch, new, interpolation);
        assert_eq!(resized.shape(), [2, 1, new[0], new[1]]);
        assert_close(&resized.select(0, 1), expected);
    }
    assert_eq!(resize(&pattern([7, 9]), 3, Bilinear).shape(), [1, 3, 3]);
    assert_eq!(resize(&pattern([13, 2]), 3, Bilinear).shape(), [1, 19, 3]);
}

#[test]
fn crops_flips_and_normalising_match_torchvision() {
    assert_close(&center_crop(&pattern([5, 7]), [2, 2]), &[0.2, 0.9, 0.7, 0.3]);
    assert_close(&center_crop(&pattern([2, 6]), [5, 1]), &[0.0, 0.3, 0.1, 0.0, 0.0]);
    assert_close(&crop(&pattern([2, 3]), [1, 2], [2, 2]), &[0.2, 0.0, 0.0, 0.0]);
    assert_close(&crop(&pattern([2, 3]), [-5, 9], [1, 2]), &[0.0, 0.0]);
    assert_close(&hflip(&pattern([2, 3])), &[0.3, 0.7, 0.0, 0.2, 0.6, 1.0]);
    assert_close(&vflip(&pattern([2, 3])), &[1.0, 0.6, 0.2, 0.0, 0.7, 0.3]);
    let two_channels = Array::ones(&[2, 1, 2]);
    assert_close(&normalize(&two_channels, &[0.5, 2.0], &[0.25, 2.0]), &[2.0, 2.0, -0.5, -0.5]);
}

#[test]
fn random_transforms_reach_every_outcome() {
    manual_seed(0);
    let outcomes = |transform: &dyn Fn(&Array) -> Array| {
        let image = Array::from([[1.0f32, 2.0], [3.0, 4.0]]);
        let seen = (0..200).map(|_| transform(&image).to_vec::<i64>());
        seen.collect::<std::collections::BTreeSet<_>>().len()
    };
    assert_eq!(outcomes(&random_horizontal_flip), 2);
    assert_eq!(outcomes(&random_vertical_flip), 2);
    assert_eq!(outcomes(&|image| random_crop(image, [2, 2], 1)), 9);
    assert_eq!(outcomes(&|image| random_resized_crop(image, [1, 1], 0.25..=0.25)), 4);
    // No rectangle of that area fits in a strip, so its middle is taken.
    let strip = pattern([3, 40]);
    assert_eq!(random_resized_crop(&strip, [3, 4], 0.9..=1.0), center_crop(&strip, [3, 4]));
}

#[test]
fn an_image_is_read_by_its_contents_and_turned_upright() {
    use ImageFormat::*;
    for format in [Png, WebP, Bmp, Tiff, Pnm] {
        let image = read(&encoded(photo(2, 1), format)).unwrap();
        assert_eq!(image, Array::from_vec(vec![0.0f32, 0.2, 0.0, 0.0, 1.0, 1.0], &[3, 1, 2]));
    }
    let grey = read(&encoded(GrayImage::from_pixel(1, 1, [51].into()), Png)).unwrap();
    assert_eq!(grey.to_vec::<f32>(), [0.2; 3]);

    let jpeg = encoded(photo(5, 3), Jpeg);
    let turn_right =
        b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let turned = read(&[&jpeg[..2], turn_right, &jpeg[2..], b"a trailer"].concat()).unwrap();
    assert_eq!(turned, hflip(&read(&jpeg).unwrap().transpose(1, 2)));
}

#[test]
fn a_file_that_is_cut_anywhere_is_named() {
    let jpeg = encoded(photo(16, 16), ImageFormat::Jpeg);
    let thumbnail = b"\xff\xfe\0\x06\xff\xda\xff\xd9";
    let jpeg = [&jpeg[..2], thumbnail, &jpeg[2..]].concat();
    assert!(read(&jpeg).is_ok());
    let png = encoded(photo(16, 16), ImageFormat::Png);
    // A PNG's last 20 bytes are checksums and its end mark.
    for whole in [&jpeg[..], &png[..png.len() - 20]] {
        for len in (0..whole.len()).step_by(7) {
            assert!(read(&whole[..len]).unwrap_err().to_string().contains("photo.jpg"));
        }
    }
    assert!(read(b"P6 60000 60000 255 ").unwrap_err().to_string().contains("60000 × 60000"));
}

#[test]
fn a_folder_gives_its_images_by_class_and_names_a_bad_one() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    let png = encoded(photo(4, 3), ImageFormat::Png);
    for name in ["dog/b.PNG", "dog/a/c.png", "cat/é.jpg", "cat/._é.jpg", ".git/x.png", "loose.png"]
    {
        write(&at(name), &png);
    }
    write(&at("cat/notes.txt"), b"");
    let folder = ImageFolder::open(&root).unwrap();
    assert_eq!(folder.classes(), ["cat", "dog"]);
    assert_eq!(
        folder.samples(),
        [(at("cat/é.jpg"), 0), (at("dog/b.PNG"), 1), (at("dog/a/c.png"), 1)]
    );
    assert_eq!(folder.skipped(), [at("loose.png"), at("cat/notes.txt")]);

    let loader = DataLoader::new(Transformed::new(folder, |image| hflip(&image)), 3).num_workers(1);
    let first = || loader.try_iter().next().unwrap().map_err(|error| error.to_string());
    let (images, labels) = first().unwrap();
    assert_eq!((images.shape(), labels.to_vec::<i64>()), (&[3, 3, 3, 4][..], vec![0, 1, 1]));
    let faults = [
        (b"<html>".to_vec(), "not a JPEG"),
        (encoded(photo(3, 3), ImageFormat::Png), "shape [3, 3, 3]"),
        (encoded(photo(1, 501), ImageFormat::Png), "500 times"),
    ];
    for (bytes, cause) in faults {
        write(&at("dog/b.PNG"), &bytes);
        let error = first().unwrap_err();
        assert!(error.contains("b.PNG") && error.contains(cause), "{error}");
    }

    let refusal = |folder: &str| ImageFolder::open(at(folder)).unwrap_err().to_string();
    assert!(refusal("cat").contains("no folders"));
    write(&at("eel/notes.txt"), b"");
    assert!(refusal("").contains("eel: this class has no images"));
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(root.path(), at("cat/again")).unwrap();
        assert!(refusal("").contains("again: it links to a folder that it is in"));
    }
}

#[test]
fn a_grid_is_laid_out_as_in_torchvision_and_saved_as_png() {
    let images = Tensor::from_vec(vec![0.2f32, 0.4, -1.0, 0.6, 7.0, 0.8], &[3, 1, 1, 2]);
    let folder = tempfile::tempdir().unwrap();
    save_image(&make_grid(&images, 2, 1), folder.path().join("grid.png")).unwrap();
    let blank = [0.0f32; 7];
    let rows = [
        blank,
        [0.0, 0.2, 0.4, 0.0, 0.0, 0.6, 0.0],
        blank,
        [0.0, 1.0, 0.8, 0.0, 0.0, 0.0, 0.0],
        blank,
    ];
    assert_eq!(
        read_image(folder.path().join("grid.png")).unwrap(),
        Array::from(rows).expand(&[3, 5, 7])
    );
    assert!(save_image(&images, folder.path().join("grid.jpg")).is_err());
}
