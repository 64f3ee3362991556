//! NumPy's formats. An `.npy` file is a header and then one array's values. An `.npz` file is a zip
//! archive of them.

mod header;
mod read;
mod write;

pub use read::{read_npy, read_npz};
pub use write::Prepared;
