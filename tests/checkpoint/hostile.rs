//! Files made to crash, stall or exhaust a reader.

use std::io::Write;

use flate2::{Compression, write::DeflateEncoder};
use forge::checkpoint::exercises::ZipWriter;
use forge::checkpoint::{self, Cause};
use forge::state::Value;

use crate::assert_refused;

/// An archive of `pickle`, with one storage of four floats.
fn archive(pickle: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut zip = ZipWriter::new(&mut bytes);
    let entries = [zip.write_entry("a/data/0", &[0; 16]), zip.write_entry("a/data.pkl", pickle)];
    zip.finish(&entries.map(Result::unwrap)).unwrap();
    bytes
}

fn load(parts: &[&[u8]]) -> Result<Value, Cause> {
    checkpoint::from_bytes(&archive(&[b"\x80\x02", &parts.concat()[..], b"."].concat()))
}

fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn tensor(offset: i64, shape: &[i64], strides: &[i64]) -> Vec<u8> {
    let int = |number: &i64| [b"\x8a\x08", &number.to_le_bytes()[..]].concat();
    let tuple = |sizes: &[i64]| {
        [b"(".to_vec(), sizes.iter().flat_map(int).collect(), b"t".to_vec()].concat()
    };
    let call = b"ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04tQ";
    [call, &int(&offset)[..], &tuple(shape), &tuple(strides), b"\x89NtR"].concat()
}

/// `seed`, then a pair of it, a pair of that pair and so on.
fn doubled(seed: &[u8], times: usize) -> Vec<u8> {
    [seed, &b"2\x86".repeat(times)].concat()
}

#[test]
fn a_call_is_recorded_and_never_made() {
    let tree = load(&[b"cos\nsystem\n(", &text("echo hello"), b"tR"]).unwrap();
    assert_eq!(tree, Value::Opaque("os.system".into()));
}

#[test]
fn cycles_are_refused() {
    let module = b"cm\nM\n)\x81q\0}(U\x0b_parameters}U\x08_modules}U\x01ah\0sub";
    for pickle in [&b"]q\0h\0a"[..], b"}q\0K\x01h\0s", b"}q\0h\0Ns", module] {
        assert_refused(load(&[pickle]), &["contains itself"]);
    }
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    assert_refused(load(&[b")", &b"\x85".repeat(1_000_000)]), &["nested", "100"]);
    let wrapped = [b"ctorch\nSize\n".repeat(10_000), b")".to_vec(), b"\x85R".repeat(10_000)];
    assert_refused(load(&[&wrapped.concat()]), &["nested"]);
}

#[test]
fn repeated_references_are_charged_for() {
    let long = text(&"x".repeat(50_000));
    let long_key = [b"}", &long[..], &doubled(b"N", 12), b"s"].concat();
    let in_a_key = [b"}", &doubled(b"N", 60)[..], b"Ns"].concat();
    for pickle in [doubled(b"N", 60), doubled(b"]", 60), doubled(&long, 12), long_key, in_a_key] {
        assert_refused(load(&[&pickle]), &["repeated values expand past"]);
    }
    assert!(load(&[&doubled(b"N", 10)]).is_ok());
}

#[test]
fn zero_strides_expand_only_so_far() {
    assert_eq!(
        load(&[&tensor(3, &[1000, 2], &[0, 0])]).unwrap().to_string(),
        "<tensor float32 [1000, 2]>"
    );
    assert_refused(load(&[&tensor(0, &[1 << 40], &[0])]), &["tensors expand past"]);
    assert_refused(load(&[&doubled(&tensor(0, &[1 << 20], &[0]), 10)]), &["tensors expand past"]);
}

#[test]
fn views_stay_inside_their_storage() {
    const MAX: i64 = i64::MAX;
    for (offset, shape, strides, cause) in [
        (1, &[4][..], &[1][..], "too short"),
        (4, &[], &[], "too short"),
        (0, &[3, 3], &[MAX, MAX], "too short"),
        (3, &[4], &[-1], "no sense"),
        (-1, &[1], &[1], "no sense"),
        (0, &[2, 2], &[1], "strides"),
        (0, &[MAX, MAX, 0], &[0, 0, 0], "limit"),
        (0, &[1; 65], &[1; 65], "dimensions"),
    ] {
        assert_refused(load(&[&tensor(offset, shape, strides)]), &[cause]);
    }
    assert!(load(&[&tensor(MAX, &[0, 5], &[MAX, MAX])]).is_ok());
    assert!(load(&[&tensor(0, &[1, 2], &[MAX, 2])]).is_ok());
}

#[test]
fn claimed_lengths_are_not_allocated() {
    assert_refused(load(&[b"\x8e", &(1u64 << 60).to_le_bytes()]), &["truncated"]);
    assert_eq!(load(&[b"Nr\xff\xff\xff\xff"]).unwrap(), Value::None);
    let header = [&(1u64 << 39).to_le_bytes()[..], b"{}"].concat();
    assert_refused(checkpoint::from_bytes(&header), &["truncated"]);
}

#[test]
fn an_endless_pickle_is_stopped() {
    assert_refused(load(&[b"N", &b"20".repeat(5_000_001)]), &["instructions"]);
}

#[test]
fn a_deflate_bomb_is_refused_before_it_is_unpacked() {
    let bomb = |packed: &[u8], claim: u32| {
        let mut bytes = Vec::new();
        let mut zip = ZipWriter::new(&mut bytes);
        let pickle = [&tensor(0, &[4], &[1])[..], b"."].concat();
        let entries = [zip.write_entry("a/data.pkl", &pickle), zip.write_entry("a/data/0", packed)];
        zip.finish(&entries.map(Result::unwrap)).unwrap();
        let record = bytes.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
        bytes[record + 10] = 8;
        bytes[record + 24..][..4].copy_from_slice(&claim.to_le_bytes());
        checkpoint::from_bytes(&bytes)
    };
    let mut zeros = DeflateEncoder::new(Vec::new(), Compression::best());
    zeros.write_all(&[0; 1 << 16]).unwrap();
    let zeros = zeros.finish().unwrap();
    assert_refused(bomb(&zeros, 1 << 31), &["claims"]);
    assert_refused(bomb(&zeros, (1 << 16) + 4), &["does not unpack"]);
    assert_refused(bomb(&zeros.repeat(1 << 15), 1 << 31), &["expand past"]);
}

#[test]
fn safetensors_that_contradict_themselves_are_refused() {
    let entry = |name, shape, offsets| {
        format!(r#""{name}":{{"dtype":"U8","shape":{shape},"data_offsets":{offsets}}}"#)
    };
    for (entries, cause) in [
        (vec![entry("a", "[4]", "[0,4]"), entry("b", "[4]", "[2,6]")], "overlap"),
        (vec![entry("a", "[4]", "[0,4]"), entry("a", "[4]", "[4,8]")], "two tensors"),
        (vec![entry("a", "[5]", "[0,4]")], "do not make"),
        (vec![entry("a", "[0]", "[4,0]")], "ends before it starts"),
        (vec![entry("a", "[4294967296,4294967296]", "[0,0]")], "limit"),
        (vec![entry("a", "[1]", "[18446744073709551614,18446744073709551615]")], "truncated"),
        (vec![entry("a", "[-1]", "[0,4]")], "damaged"),
    ] {
        let header = format!("{{{}}}", entries.join(","));
        let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 8]].concat();
        assert_refused(checkpoint::from_bytes(&bytes), &[cause]);
    }
}
