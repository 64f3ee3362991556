//! Fetching a model's files from the Hugging Face hub, into the cache that Python's tools use.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo};

use crate::common::cli;

/// The first of these files that the model `name` has. One that is in the cache wins, so that a
/// model that has run once needs no network.
pub fn first_of(name: &str, files: &[&str]) -> Result<Option<PathBuf>> {
    let cache = Cache::from_env().model(name.into());
    if let Some(path) = files.iter().find_map(|file| cache.get(file)) {
        return Ok(Some(path));
    }
    let model = ApiBuilder::from_env().with_retries(3).build()?.model(name.into());
    for file in files {
        let cannot = format!("cannot download {file} of {name}");
        match model.download(file) {
            Ok(path) => return Ok(Some(path)),
            Err(ApiError::MissingHeader(_)) => {
                return from_mirror(&model.url(file), name, file).context(cannot).map(Some);
            }
            Err(ApiError::RequestError(error)) => match *error {
                ureq::Error::Status(404, _) => continue,
                ureq::Error::Status(401 | 403, _) => {
                    bail!("{name} is no folder, and no public model on the hub")
                }
                error => bail!("{cannot}: {error}"),
            },
            Err(error) => bail!("{cannot}: {error}"),
        }
    }
    Ok(None)
}

/// The client learns a file's revision by asking for its first byte, but some mirrors tell it only
/// to a HEAD request, which is what Python's client sends.
fn from_mirror(url: &str, name: &str, file: &str) -> Result<PathBuf> {
    let agent = || ureq::builder().try_proxy_from_env(true).timeout_read(Duration::from_secs(300));
    let head = agent().redirects(0).build().head(url).call()?;
    let is_hash = |text: &&str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_hexdigit());
    let commit = head.header("x-repo-commit").filter(is_hash).context("the server is not a hub")?;

    let cache = Cache::from_env();
    let folder = cache.path().join(Repo::model(name.into()).folder_name());
    let path = folder.join("snapshots").join(commit).join(file);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let response = agent().build().get(url).call()?;
    let size = response.header("content-length").and_then(|size| size.parse().ok());
    let bar = cli::progress_bar(file.into(), size.unwrap_or(0));
    let mut body = bar.wrap_read(response.into_reader());
    forge::files::write_atomically(&path, |out| io::copy(&mut body, out).map(drop))?;
    cache.model(name.into()).create_ref(commit)?;
    Ok(path)
}
