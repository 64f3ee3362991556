//! What we save comes back bit for bit.

use forge::array::Array;
use forge::checkpoint::{self, SaveOptions};
use forge::dict;
use forge::state::{Dict, StateDict, StoredDType, StoredTensor, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_refused, filled, saved};

/// Any bits at all, so NaNs with payloads too.
fn tensors() -> impl Strategy<Value = StoredTensor> {
    use StoredDType::*;
    let dtypes =
        prop::sample::select(&[F64, F32, F16, BF16, F8E4M3, I64, I16, U32, U8, Bool, Complex64]);
    (dtypes, vec(0..4usize, 0..4)).prop_flat_map(|(dtype, shape)| {
        let bytes = vec(any::<u8>(), dtype.size() * shape.iter().product::<usize>());
        bytes.prop_map(move |bytes| StoredTensor::from_bytes(dtype, &shape, &bytes).unwrap())
    })
}

fn trees() -> impl Strategy<Value = Value> {
    let plain = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        (any::<i64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from),
        any::<Vec<u8>>().prop_map(Value::Bytes),
    ];
    let leaf = prop_oneof![plain.clone(), tensors().prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::List),
            vec(inner.clone(), 0..4).prop_map(Value::Tuple),
            vec((plain.clone(), inner), 0..4).prop_map(|entries| Dict::from_iter(entries).into()),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(0), ..Default::default() })]

    #[test]
    fn any_tree_survives_the_zip_format(tree in trees()) {
        let read = checkpoint::from_bytes(&saved(&tree, "file.pt")).unwrap();
        prop_assert_eq!(read.to_string(), tree.to_string());
        prop_assert_eq!(read, tree);
    }

    #[test]
    fn any_state_dict_survives_safetensors_in_order(entries in vec((".{1,8}", tensors()), 0..6)) {
        let tree = Value::from(StateDict::from_iter(entries));
        let read = checkpoint::from_bytes(&saved(&tree, "file.safetensors")).unwrap();
        prop_assert_eq!(read.tensors(), tree.tensors());
    }
}

#[test]
fn an_archive_of_more_than_65535_entries_uses_zip64() {
    let tree: Value = (0..66_000).map(|index| filled(&[], index as f32)).collect();
    let bytes = saved(&tree, "many.pt");
    assert_eq!(&bytes[bytes.len() - 42..][..4], b"PK\x06\x07");
    assert!(checkpoint::from_bytes(&bytes).unwrap() == tree);
}

#[test]
fn a_tensor_that_is_read_by_several_threads_is_checked_as_a_whole() {
    let tree = Value::from(Array::arange(0, 400_001));
    let mut bytes = saved(&tree, "large.pt");
    assert!(checkpoint::from_bytes(&bytes).unwrap() == tree);
    bytes[3_000_000] ^= 1;
    assert_refused(checkpoint::from_bytes(&bytes), &["CRC"]);
}

#[test]
fn a_tied_weight_is_stored_once_but_only_within_its_dict() {
    let weight = filled(&[1000], 1.0);
    let tied = saved(&dict! { "embed" => &weight, "head" => &weight }, "tied.pt");
    assert!(tied.len() < 2 * 4000);
    let read: StateDict = checkpoint::from_bytes(&tied).unwrap().get("").unwrap();
    assert!(read["embed"].to_array().shares_storage(&read["head"].to_array()));
    let moments = dict! { 0 => dict! { "m" => &weight }, 1 => dict! { "m" => &weight } };
    assert!(saved(&moments, "moments.pt").len() > 2 * 4000);
}

#[test]
fn what_a_format_cannot_hold_is_refused_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (zip, flat) = (folder.path().join("a.pt"), folder.path().join("a.safetensors"));
    assert_refused(checkpoint::save(dict! { "epoch" => 3 }, &flat), &["a.safetensors", "`epoch`"]);
    assert_refused(
        checkpoint::save(dict! { "__metadata__" => filled(&[], 0.0) }, &flat),
        &["reserves"],
    );
    assert_refused(SaveOptions::new().metadata("a", "b").save(dict! {}, &zip), &["metadata"]);
    let deep = (0..101).fold(Value::None, |inner, _| vec![inner].into());
    assert_refused(checkpoint::save(&deep, &zip), &["nested"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let deepest: &Value = deep.get("0").unwrap();
    assert_eq!(&checkpoint::from_bytes(&saved(deepest, "deep.pt")).unwrap(), deepest);
}
