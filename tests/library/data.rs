//! Datasets, IDX files and MNIST, as people really have them.

use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use forge::data::{Error, mnist, parse_idx, random_split, read_idx};
use forge::prelude::*;

fn idx(type_code: u8, shape: &[u32], values: &[u8]) -> Vec<u8> {
    let sizes: Vec<_> = shape.iter().flat_map(|size| size.to_be_bytes()).collect();
    [&[0, 0, type_code, shape.len() as u8], &sizes[..], values].concat()
}

pub fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn images() -> Vec<u8> {
    idx(0x08, &[2, 1, 2], &[0, 51, 102, 255])
}

fn labels() -> Vec<u8> {
    idx(0x08, &[2], &[7, 9])
}

/// Loads a test set whose files are at `template`, with `*` for the usual name.
fn load(template: &str, dot: &str, files: [Vec<u8>; 2]) -> Result<TensorDataset, Error> {
    let folder = tempfile::Builder::new().prefix("my data é").tempdir().unwrap();
    let names = [format!("t10k-images{dot}idx3-ubyte"), format!("t10k-labels{dot}idx1-ubyte")];
    for (name, bytes) in names.iter().zip(files) {
        let path = folder.path().join(template.replace('*', name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    mnist::test(folder.path())
}

#[test]
fn every_idx_type_is_read_big_endian() {
    let cases = [
        (idx(0x08, &[1, 2], &[1, 255]), Array::from([[1i64, 255]])),
        (idx(0x09, &[2], &[1, 255]), [1i64, -1].into()),
        (idx(0x0B, &[2], &[1, 0, 255, 254]), [256i64, -2].into()),
        (idx(0x0C, &[], &(-70_000i32).to_be_bytes()), Array::scalar(-70_000i64)),
        (idx(0x0D, &[1], &0.1f32.to_be_bytes()), [0.1f32].into()),
        (idx(0x0E, &[1], &0.1f64.to_be_bytes()), [0.1f64].into()),
        (idx(0x0D, &[0, 300], &[]), Array::zeros(&[0, 300])),
    ];
    for (bytes, expected) in cases {
        assert_eq!(parse_idx(&bytes).unwrap(), expected);
        assert_eq!(parse_idx(&gzipped(&bytes)).unwrap(), expected);
    }
}

#[test]
fn mnist_is_found_under_every_name_and_in_every_place() {
    let places =
        ["*", "*.gz", "*/*", "MNIST/raw/*", "MNIST/raw/*.gz", "FashionMNIST/raw/*", "raw/*"];
    for place in places {
        for dot in ["-", "."] {
            for pack in [<[u8]>::to_vec, gzipped] {
                let set = load(place, dot, [pack(&images()), pack(&labels())]).unwrap();
                let pixels = Array::from_vec(vec![0.0f32, 0.2, 0.4, 1.0], &[2, 1, 1, 2]);
                assert_eq!((set.inputs(), set.labels()), (&pixels, &[7i64, 9].into()));
            }
        }
    }
}

#[test]
fn a_damaged_file_is_named_with_the_cause() {
    let (whole, packed) = (images(), gzipped(&images()));
    let mut bad_checksum = packed.clone();
    bad_checksum[packed.len() - 8] ^= 1;
    let bad_images = [
        (vec![], "is empty"),
        (b"\n<!DOCTYPE html><title>403</title>".to_vec(), "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS"),
        (b"label,1x1,1x2\n".to_vec(), "not an IDX file"),
        (whole[..6].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        ([&whole[..], &[0]].concat(), "goes on past"),
        (packed[..packed.len() - 9].to_vec(), "cut short"),
        (bad_checksum, "damaged"),
        (idx(0x07, &[1], &[0]), "no IDX type"),
        (idx(0x0E, &[1 << 30], &[]), "cut short"),
        (idx(0x08, &[u32::MAX; 4], &[]), "past the limit"),
        (idx(0x08, &[0, u32::MAX, u32::MAX], &[]), "past the limit"),
        (labels(), "should hold images"),
    ];
    let bad_labels =
        [(idx(0x08, &[1], &[7]), "each of 2 images"), (idx(0x08, &[2], &[7, 10]), "label 10")];
    let cases = (bad_images.map(|(bad, cause)| ([bad, labels()], "images", cause)).into_iter())
        .chain(bad_labels.map(|(bad, cause)| ([images(), bad], "labels", cause)));
    for (files, culprit, cause) in cases {
        let error = load("*.gz", "-", files).unwrap_err().to_string();
        assert!(error.contains(&format!("t10k-{culprit}")) && error.contains(cause), "{error}");
    }
    assert!(matches!(load("else/*", "-", [images(), labels()]), Err(Error::NotFound { .. })));
    assert!(matches!(read_idx("no such file"), Err(Error::Io { .. })));
}

#[test]
fn every_cut_is_an_error_and_no_changed_byte_panics() {
    for whole in [images(), gzipped(&images())] {
        for place in 0..whole.len() {
            assert!(parse_idx(&whole[..place]).is_err(), "cut at {place}");
            for byte in [0, 1, 0x0E, 0x7f, 0xff] {
                let mut changed = whole.clone();
                changed[place] = byte;
                assert!(parse_idx(&changed).ok().is_none_or(|array| array.numel() <= 4));
            }
        }
    }
}

#[test]
fn the_real_test_set_has_its_known_contents() {
    let set = mnist::test(Path::new(env!("CARGO_MANIFEST_DIR")).join("data/mnist")).unwrap();
    assert_eq!(set.inputs().shape(), [10_000, 1, 28, 28]);
    assert_eq!(set.labels().slice(0, ..5).to_vec::<i64>(), [7, 2, 1, 0, 4]);
    assert!((set.inputs().mean().item::<f64>() - 0.1325).abs() < 1e-4);
}

/// A dataset that has only `get`, as a user's own would.
struct Squares;

impl Dataset for Squares {
    fn len(&self) -> usize {
        20
    }

    fn get(&self, index: usize) -> (Array, Array) {
        (Array::from([index as f32]), Array::scalar((index * index) as i64))
    }
}

#[test]
fn a_seeded_split_deals_each_example_once_and_batches_keep_them_aligned() {
    let split = |seed| random_split(&Squares, [13, 7], &Generator::new(seed));
    assert_eq!(split(1)[0].indices(), split(1)[0].indices());
    assert_ne!(split(1)[0].indices(), split(2)[0].indices());
    let mut seen = Vec::new();
    for part in split(1) {
        for (inputs, labels) in &DataLoader::new(part, 4).shuffle(true) {
            assert_eq!(inputs.square().to_vec::<i64>(), labels.to_vec::<i64>());
            seen.extend(inputs.to_vec::<i64>());
        }
    }
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..20));
}
