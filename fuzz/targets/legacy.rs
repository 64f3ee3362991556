//! PyTorch's format before 1.6.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    if file.starts_with(b"\x80") {
        forge_fuzz::read_and_use(file);
    }
});
