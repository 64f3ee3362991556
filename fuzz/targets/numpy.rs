//! `.npy` files, and `.npz` archives of them.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if file.starts_with(b"\x93NUMPY") || file.starts_with(b"PK") {
        forge_fuzz::read_and_use(file);
    }
});
