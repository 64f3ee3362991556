//! safetensors headers, each given its right length and some data.

#![no_main]

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    forge_fuzz::read_and_use(&[&(header.len() as u64).to_le_bytes(), header, &[1; 512]].concat());
});
