//! Fetching MNIST, for users who do not have the checkout's data folder.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::data::Error;
use crate::data::idx::Idx;
use crate::files::write_atomically;
use crate::http;

/// The mirror that torchvision uses.
const MIRROR: &str = "https://ossci-datasets.s3.amazonaws.com/mnist";
const LARGEST_DOWNLOAD: u64 = 64 << 20;

/// The SHA-256 of each file once it is unzipped, since mirrors compress them differently.
const FILES: [(&str, &str); 4] = [
    ("train-images-idx3-ubyte", "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"),
    ("train-labels-idx1-ubyte", "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"),
    ("t10k-images-idx3-ubyte", "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"),
    ("t10k-labels-idx1-ubyte", "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"),
];

/// Downloads into `folder` whichever of the four files it lacks, and checks their checksums.
///
/// It goes through the proxy that `HTTPS_PROXY` and its like name. Needs the feature `download`.
pub fn download(folder: impl AsRef<Path>) -> Result<(), Error> {
    download_from(MIRROR, folder)
}

/// [`download`] from another server, which has the four `.gz` files under `base_url`.
pub fn download_from(base_url: &str, folder: impl AsRef<Path>) -> Result<(), Error> {
    let folder = folder.as_ref();
    for (name, checksum) in FILES {
        if super::find(folder, name).is_err() {
            let url = format!("{}/{name}.gz", base_url.trim_end_matches('/'));
            let bytes = fetch(&url, checksum).map_err(|cause| Error::Download { url, cause })?;
            let path = folder.join(format!("{name}.gz"));
            std::fs::create_dir_all(folder)
                .and_then(|()| write_atomically(&path, |file| file.write_all(&bytes)))
                .map_err(|cause| Error::Io { path, cause })?;
        }
    }
    Ok(())
}

fn fetch(url: &str, checksum: &str) -> Result<Vec<u8>, String> {
    let response = http::Request::get(url, Duration::from_secs(60)).send()?;
    if response.status() != 200 {
        return Err(http::status(&response));
    }
    let reply = response.into_reader();
    let mut bytes = Vec::new();
    reply.take(LARGEST_DOWNLOAD).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    let digest = Sha256::digest(Idx::parse(bytes.as_slice())?.bytes);
    let found: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    if found != checksum {
        return Err(format!("its checksum is {found}, not {checksum}: try another mirror"));
    }
    Ok(bytes)
}
