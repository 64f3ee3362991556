//! Pickles, each wrapped in a sound archive so that no checksum stands in the way.

#![no_main]

use forge::checkpoint::exercises::ZipWriter;

libfuzzer_sys::fuzz_target!(|pickle: &[u8]| {
    let mut file = Vec::new();
    let mut zip = ZipWriter::new(&mut file);
    let mut entries = vec![zip.write_entry("a/data.pkl", pickle).unwrap()];
    for key in 0..20 {
        entries.push(zip.write_entry(&format!("a/data/{key}"), &[key; 256]).unwrap());
    }
    zip.finish(&entries).unwrap();
    forge_fuzz::read_and_use(&file);
});
