//! The header of an IDX file.

use forge::data::parse_idx;
use forge::{Array, DType};
use forge_harness::{numbers, suspect, value};

/// The bytes of an IDX file.
pub fn file(type_code: u8, shape: &[u32], values: &[u8]) -> Vec<u8> {
    let sizes: Vec<u8> = shape.iter().flat_map(|size| size.to_be_bytes()).collect();
    [&[0, 0, type_code, shape.len() as u8], &sizes[..], values].concat()
}

#[track_caller]
fn read(bytes: &[u8], advice: &str) -> Array {
    suspect(advice);
    let result = parse_idx(bytes).map_err(|error| error.to_string());
    let complaint = result.as_ref().err().cloned().unwrap_or_default();
    value("the complaint about a sound file", &complaint)
        .input("bytes", bytes)
        .mistake_if(complaint.contains("50331648"), "you read 3 as little-endian")
        .otherwise(advice)
        .expect("");
    result.unwrap()
}

pub fn header_gives_the_shape() {
    let advice = "the sizes start at byte 4, in order, and take four bytes each";
    for shape in [&[3][..], &[2, 5], &[4, 1, 3], &[200], &[258, 2], &[66_051], &[16_909_060, 0]] {
        let values = vec![7; shape.iter().product::<u32>() as usize];
        let sizes: Vec<usize> = shape.iter().map(|&size| size as usize).collect();
        value("the shape", read(&file(0x08, shape, &values), advice).shape())
            .input("header", file(0x08, shape, &[]))
            .otherwise(advice)
            .expect(sizes);
    }
    expect_fault(&file(0x08, &[u32::MAX], &[]), "[4294967295]", "the sizes are unsigned");
}

pub fn header_gives_the_type_and_the_length() {
    let advice = "the header's length counts its first four bytes and all the sizes";
    let bytes = read(&file(0x08, &[2, 2], &[9, 0, 255, 4]), advice);
    numbers("the values", bytes.to_vec::<f64>()).otherwise(advice).expect([9.0, 0.0, 255.0, 4.0]);

    let advice = "the type code is the third byte";
    let floats = read(&file(0x0D, &[1], &1.5f32.to_be_bytes()), advice);
    value("the dtype for code 0x0D", floats.dtype()).otherwise(advice).expect(DType::F32);
    numbers("the values", floats.to_vec::<f64>()).expect(1.5);
    expect_fault(&file(0x42, &[1], &[0]), "0x42 is no IDX type", "accept any type code here");

    let advice = "a file may have from 0 to 255 dims: count in `usize`, not in `u8`";
    for ndim in [0, 64, 255] {
        let x = read(&file(0x08, &vec![1; ndim], &[5]), advice);
        value("the number of dims", x.ndim()).otherwise(advice).expect(ndim);
    }
    read(&file(0x08, &[0], &[]), "the bytes may end exactly where the header does");
}

#[track_caller]
pub fn expect_fault(bytes: &[u8], words: &str, advice: &str) {
    suspect(advice);
    let outcome = parse_idx(bytes).map(|x| x.shape().to_vec()).map_err(|error| error.to_string());
    value("the outcome", outcome)
        .input("bytes", bytes)
        .otherwise(advice)
        .expect_that(&format!("an error that says {words:?}"), |outcome| {
            outcome.as_ref().is_err_and(|error| error.contains(words))
        });
}

pub fn header_faults_are_told_apart() {
    for start in [[1, 0], [0, 1], [7, 7]] {
        let bytes = [&start, &file(0x08, &[1], &[5])[2..]].concat();
        expect_fault(&bytes, "two zero bytes", "both of the first two bytes must be zero");
    }
    let advice = "bytes that end inside the header are CutShort: check the length before you index";
    expect_fault(&[], "it is empty", advice);
    let header = file(0x08, &[2, 3], &[]);
    for len in 1..header.len() {
        expect_fault(&header[..len], "inside its header", advice);
    }
    for bytes in [&[9][..], &[9, 9], &[0, 9, 9]] {
        expect_fault(bytes, "inside its header", "fewer than four bytes are always CutShort");
    }
}
