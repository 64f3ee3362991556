//! ONNX graphs, as far as the recovered state dict.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use tempfile::TempDir;

/// The model's folder, with the external file that one of the seeds names.
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("values.bin"), [0; 1024]).unwrap();
    folder
});

libfuzzer_sys::fuzz_target!(|graph: &[u8]| {
    let path = FOLDER.path().join("model.onnx");
    fs::write(&path, graph).unwrap();
    let _ = forge::checkpoint::recover_onnx(&path);
    // A new file is much quicker to write than one that has to be emptied first.
    fs::remove_file(path).unwrap();
});
