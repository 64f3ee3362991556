//! ONNX graphs, as far as the recovered state dict.

#![no_main]

libfuzzer_sys::fuzz_target!(|graph: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, graph).unwrap();
    std::fs::write(folder.path().join("values.bin"), [0; 1024]).unwrap();
    let _ = forge::checkpoint::recover_onnx(&path);
});
