//! IDX files, gzipped or not.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if let Ok(array) = forge::data::parse_idx(file) {
        assert_eq!(array.to_vec::<f64>().len(), array.numel());
    }
});
