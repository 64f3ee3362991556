//! Where the hub and the cache are.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, fs};

use super::remote::Remote;
use super::{Error, Repo};

/// The settings for downloads. [`Repo::open`] uses those of the environment, which are the ones
/// that Python's `huggingface_hub` reads:
///
/// | Variable | Gives | Default |
/// |---|---|---|
/// | `HF_HOME` | the folder for the cache and the token | `huggingface` in `XDG_CACHE_HOME` or `~/.cache` |
/// | `HF_HUB_CACHE` | the cache | `hub` in `HF_HOME` |
/// | `HF_ENDPOINT` | a mirror | `https://huggingface.co` |
/// | `HF_HUB_OFFLINE` | if true, only the cache is used | false |
/// | `HF_TOKEN` | the token for private and gated models | the file `HF_TOKEN_PATH`, or `token` in `HF_HOME` |
/// | `HF_HUB_DISABLE_IMPLICIT_TOKEN` | if true, that token is not sent | false |
/// | `HF_HUB_ETAG_TIMEOUT`, `HF_HUB_DOWNLOAD_TIMEOUT` | the seconds for which the hub may be silent | 10 |
/// | `HF_HUB_DISABLE_PROGRESS_BARS` | if true, a terminal shows no bar | false |
/// | `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY`, `NO_PROXY` | a proxy, and the hosts that need none | |
///
/// ```no_run
/// let client = forge::hub::Client::from_env().cache("models").revision("v2");
/// let weights = client.open("owner/model")?.weights()?;
/// # Ok::<(), forge::hub::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client {
    pub(super) endpoint: String,
    pub(super) cache: PathBuf,
    pub(super) revision: String,
    pub(super) token: Option<String>,
    pub(super) offline: bool,
    pub(super) metadata_timeout: Duration,
    pub(super) download_timeout: Duration,
    pub(super) shows_progress: bool,
}

impl Client {
    /// The settings that the environment gives.
    pub fn from_env() -> Client {
        let home = path_variable("HF_HOME").unwrap_or_else(|| {
            let caches = path_variable("XDG_CACHE_HOME");
            caches.unwrap_or_else(|| user_folder().join(".cache")).join("huggingface")
        });
        let cache = path_variable("HF_HUB_CACHE").or(path_variable("HUGGINGFACE_HUB_CACHE"));
        let token_file = path_variable("HF_TOKEN_PATH").unwrap_or(home.join("token"));
        let token = variable("HF_TOKEN").or(variable("HUGGING_FACE_HUB_TOKEN"));
        let token = token.or_else(|| fs::read_to_string(token_file).ok());
        let sends_token = !is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        let client = Client {
            endpoint: String::new(),
            cache: cache.unwrap_or(home.join("hub")),
            revision: "main".into(),
            token: None,
            offline: is_true(variable("HF_HUB_OFFLINE").or(variable("TRANSFORMERS_OFFLINE"))),
            metadata_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
            shows_progress: !is_true(variable("HF_HUB_DISABLE_PROGRESS_BARS")),
        };
        client
            .endpoint(variable("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co"))
            .token(token.as_deref().filter(|_| sends_token))
    }

    /// Downloads from this server.
    pub fn endpoint(self, url: &str) -> Client {
        Client { endpoint: url.trim_end_matches('/').into(), ..self }
    }

    /// Keeps downloads in this folder.
    pub fn cache(self, folder: impl AsRef<Path>) -> Client {
        Client { cache: folder.as_ref().into(), ..self }
    }

    /// Takes models at this branch, tag or commit, rather than at `main`.
    pub fn revision(self, revision: &str) -> Client {
        Client { revision: revision.into(), ..self }
    }

    /// Sends this token to the hub, or none.
    pub fn token(self, token: Option<&str>) -> Client {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        Client { token: token.map(String::from), ..self }
    }

    /// Whether to use only what is in the cache.
    pub fn offline(self, offline: bool) -> Client {
        Client { offline, ..self }
    }

    /// The folder of this name if there is one, and otherwise the model of this name on the hub.
    pub fn open(&self, name: impl AsRef<Path>) -> Result<Repo, Error> {
        let path = name.as_ref();
        if path.is_dir() {
            return Ok(Repo::in_folder(path));
        } else if path.exists() {
            let advice = "name the folder that holds the model's files";
            return Err(Error::NotFound(format!("{} is a file: {advice}", path.display())));
        }
        Ok(Repo::on_hub(Remote::new(self, &path.to_string_lossy())?))
    }
}

/// Leaves out the token.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Client")
            .field("endpoint", &self.endpoint)
            .field("cache", &self.cache)
            .field("revision", &self.revision)
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.trim().is_empty())
}

fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|path| !path.is_empty())?);
    Some(path.strip_prefix("~").map_or(path.clone(), |rest| user_folder().join(rest)))
}

fn user_folder() -> PathBuf {
    env::home_dir().unwrap_or_default()
}

fn is_true(text: Option<String>) -> bool {
    text.is_some_and(|text| ["1", "on", "yes", "true"].contains(&text.to_lowercase().as_str()))
}

fn timeout(name: &str) -> Duration {
    let seconds = variable(name).and_then(|text| text.parse::<u32>().ok());
    Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(10).into())
}
