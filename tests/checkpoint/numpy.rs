//! `.npy` and `.npz` files. `scripts/check/numpy_files.py` exchanges them with NumPy itself.

use forge::checkpoint::{self, from_bytes};
use forge::state::{StoredDType, StoredTensor, Value};
use forge::{Array, dict};

use crate::{assert_refused, filled, saved};

fn npy(descr: &str, fortran_order: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let text =
        format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes(), values].concat()
}

#[test]
fn every_order_of_bytes_and_of_dims_is_read() {
    let rows = || Array::from([[1i64, 2, 3], [4, 5, 6]]);
    let cases = [
        (npy("'|u1'", "False", "(2, 3)", &[1, 2, 3, 4, 5, 6]), rows()),
        (npy("'|i1'", "True", "(2L, 3L)", &[1, 4, 2, 5, 3, 6]), rows()),
        (npy("'>i2'", "False", "(2,)", &[1, 0, 255, 254]), Array::from([256i64, -2])),
        (npy("'<f4'", "False", "()", &1.5f32.to_le_bytes()), Array::scalar(1.5f32)),
        (npy("'<f4'", "True", "(0, 3)", &[]), Array::zeros(&[0, 3])),
    ];
    for (bytes, expected) in cases {
        assert_eq!(from_bytes(&bytes).unwrap().get::<Array>(""), Ok(expected));
    }
}

#[test]
fn what_is_saved_is_laid_out_as_numpy_does_it() {
    let text = format!("{:117}\n", "{'descr': '<i8', 'fortran_order': False, 'shape': (1,), }");
    let expected = [b"\x93NUMPY\x01\x00\x76\x00", text.as_bytes(), &7i64.to_le_bytes()].concat();
    assert_eq!(saved(&Array::from([7i64]).into(), "a.NPY"), expected);

    let half = StoredTensor::from_bytes(StoredDType::F16, &[1], &[0, 60]).unwrap();
    let tree = dict! { "x" => filled(&[2, 3], 0.5), "é/y.z" => half, "none" => filled(&[0], 0.0) };
    assert_eq!(from_bytes(&saved(&tree, "a.npz")).unwrap(), tree);
}

#[test]
fn a_file_that_is_not_one_array_of_numbers_says_why() {
    for (bytes, cause) in [
        (npy("'|O'", "False", "(1,)", b"\x80\x04."), "Python objects"),
        (npy("[('a', '<f4')]", "False", "(1,)", &[0; 4]), "records"),
        (npy("'<f4'", "False", "(2,)", &[0; 7]), "truncated"),
        (npy("'<f4'", "False", "(2,)", &[0; 9]), "goes on after"),
        (npy("'<f4'", "False", "(-1,)", &[]), "header is damaged"),
        (npy("'<f4'", "Maybe", "()", &[0; 4]), "header is damaged"),
        (npy("'<f8'", "True", "(4294967296, 4294967296, 0)", &[]), "past the limit"),
    ] {
        assert_refused(from_bytes(&bytes), &[cause]);
    }
}

#[test]
fn every_cut_is_refused_and_no_changed_byte_panics() {
    let tensor = filled(&[2, 1], 1.0);
    for whole in [saved(&tensor, "a.npy"), saved(&dict! { "a" => &tensor }, "a.npz")] {
        for place in 0..whole.len() {
            assert!(from_bytes(&whole[..place]).is_err(), "cut at {place}");
            for byte in [0, b'9', b',', 0xff] {
                let mut changed = whole.clone();
                changed[place] = byte;
                let tensors = from_bytes(&changed).map(|tree| tree.tensors().len());
                assert!(tensors.is_err() || tensors.is_ok_and(|count| count == 1));
            }
        }
    }
}

#[test]
fn what_the_formats_cannot_hold_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let brain = Value::from(StoredTensor::from_bytes(StoredDType::BF16, &[], &[0, 0]).unwrap());
    for (tree, name, cause) in [
        (dict! { "w" => filled(&[1], 0.0) }, "a.npy", "use .npz"),
        (dict! { "epoch" => 3 }, "a.npz", "`epoch` should be a tensor"),
        (dict! { "w" => brain }, "a.npz", "`w`: NumPy has no bfloat16"),
    ] {
        assert_refused(checkpoint::save(tree, folder.path().join(name)), &[name, cause]);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
