//! What the targets for checkpoints share.

use forge::checkpoint::{self, GrowOptions};
use forge::optim::{Adam, StepLR};
use forge::prelude::{Linear, Module};
use forge::state::Value;

/// Reads `file`. If it is accepted, does to its tree what the tools would.
pub fn read_and_use(file: &[u8]) {
    let Ok(tree) = checkpoint::from_bytes(file) else { return };
    let bytes: usize = tree.tensors().iter().map(|(_, tensor)| tensor.bytes().len()).sum();
    if bytes > 1 << 16 {
        return; // Large tensors would only slow the search down.
    }
    tree.tensors().iter().for_each(|(_, tensor)| drop(tensor.to_array()));
    assert_eq!(checkpoint::diff(&tree, &tree), []);
    let _ = checkpoint::Weights::find(&tree);
    let _ = checkpoint::grow(&tree, &tree, &GrowOptions::new());
    let mut optimizer = Adam::new(Linear::new(2, 2).parameters());
    for (_, part) in tree.children() {
        let _ = optimizer.load_state_dict(part);
        let _ = StepLR::new(&mut optimizer, 1, 0.5).load_state_dict(part);
    }
    forge::files::set_sync(false);
    assert_survives_saving(&tree);
}

fn assert_survives_saving(tree: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    if checkpoint::save(tree, file.path()).is_ok() {
        let read = checkpoint::load(file.path()).expect("forge reads what it wrote");
        assert_eq!(checkpoint::diff(tree, &read), []);
    }
}
