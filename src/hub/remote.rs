//! A model on the hub, whose files come through the cache.
//!
//! The first request learns which commit the model is at. From then on, what the cache holds of
//! that commit needs no request. If the hub fails before that, the cache's last commit stands in.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use ureq::Response;

use super::cache::{Cache, is_plain_name};
use super::{Client, Error};
use crate::http::{self, Request};

/// How many times in a row a download may break off without getting further.
const MOST_STALLS: usize = 2;

#[derive(Debug)]
pub(super) struct Remote {
    client: Client,
    name: String,
    cache: Cache,
    contact: Mutex<Contact>,
}

/// What has come of asking the hub so far.
#[derive(Debug)]
enum Contact {
    NotYet,
    Reached { commit: String },
    CacheOnly { reason: String },
}

/// What the hub says of a file.
enum Answer {
    Present {
        commit: String,
        etag: String,
        size: Option<u64>,
    },
    /// A mirror may not say in which commit.
    Absent {
        commit: Option<String>,
    },
}

impl Remote {
    pub(super) fn new(client: &Client, name: &str) -> Result<Remote, Error> {
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        // In the cache, `--` stands for the slash.
        if !name.splitn(2, '/').all(is_word) || name.contains("--") {
            let message = format!("{name:?} is neither a folder nor a hub name like owner/model");
            return Err(Error::NotFound(message));
        }
        if !client.revision.split('/').all(is_plain_name) {
            return Err(Error::NotFound(format!("{:?} is no revision", client.revision)));
        }
        if client.token.as_ref().is_some_and(|token| !token.chars().all(|c| c.is_ascii_graphic())) {
            let message = "the token for the hub has a space or an odd character: check HF_TOKEN";
            return Err(Error::Download(message.into()));
        }
        let contact = match client.offline {
            true => Contact::CacheOnly { reason: "HF_HUB_OFFLINE forbids downloads".into() },
            false => Contact::NotYet,
        };
        let cache = Cache::new(&client.cache, name);
        Ok(Remote { client: client.clone(), name: name.into(), cache, contact: contact.into() })
    }

    /// The file's place in the cache, or `None` if the model lacks it.
    pub(super) fn find(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        let mut contact = self.contact.lock().unwrap_or_else(PoisonError::into_inner);
        let last_commit = self.cache.commit(&self.client.revision);
        let cached = last_commit.as_ref().and_then(|commit| self.cache.get(commit, file));
        let answer = match &*contact {
            Contact::CacheOnly { .. } => return Ok(cached),
            Contact::Reached { commit } => match self.cache.get(commit, file) {
                Some(path) => return Ok(Some(path)),
                None if self.cache.is_known_absent(commit, file) => return Ok(None),
                None => self.ask(file, None),
            },
            // With a copy at hand, the hub is not worth a long wait.
            Contact::NotYet if last_commit.is_some() => match self.ask(file, Some(1)) {
                Err(reason) => {
                    *contact = Contact::CacheOnly { reason };
                    return Ok(cached);
                }
                answer => answer,
            },
            Contact::NotYet => self.ask(file, None),
        };

        let (commit, path) = match answer.map_err(|cause| self.cannot_download(file, &cause))? {
            Answer::Absent { commit: None } => return Ok(cached),
            Answer::Absent { commit: Some(commit) } => {
                // This only saves a request next time, so a read-only cache is no error.
                let _ = self.cache.record_absent(&commit, file);
                (commit, None)
            }
            Answer::Present { commit, etag, size } => {
                let path = self.fetch(file, &commit, &etag, size)?;
                (commit, Some(path))
            }
        };
        if matches!(&*contact, Contact::Reached { commit: earlier } if *earlier != commit) {
            return Err(self.cannot_download(file, "the model has just changed: try again"));
        }
        let recorded = self.cache.set_commit(&self.client.revision, &commit);
        recorded.map_err(|cause| Error::writing(self.cache.folder(), cause))?;
        *contact = Contact::Reached { commit };
        Ok(path)
    }

    /// The error for when [`find`](Self::find) has found none of these files.
    pub(super) fn missing(&self, files: &str) -> Error {
        let name = &self.name;
        match &*self.contact.lock().unwrap_or_else(PoisonError::into_inner) {
            Contact::CacheOnly { reason } => {
                let cache = self.client.cache.display();
                Error::Download(format!(
                    "the cache in {cache} has no {files} of {name}, and {reason}"
                ))
            }
            _ => Error::NotFound(format!(
                "{name} is no folder, and the hub has no {files} under that name"
            )),
        }
    }

    fn ask(&self, file: &str, retries: Option<u32>) -> Result<Answer, String> {
        let url = self.url(file);
        let usual = self.request(&url);
        let response = Request {
            method: "HEAD",
            timeout: self.client.metadata_timeout,
            retries: retries.unwrap_or(usual.retries),
            // The hub describes a large file in its redirect to the server that holds it.
            stop_at: |response| response.has("x-repo-commit") && etag(response).is_some(),
            ..usual
        }
        .send()?;

        let commit = response.header("x-repo-commit").filter(|commit| is_plain_name(commit));
        let commit = commit.map(String::from);
        let number = |header| response.header(header).and_then(|text| text.parse().ok());
        let length = number("content-length").filter(|_| response.status() == 200);
        match response.status() {
            200..=399 => match (commit, etag(&response)) {
                (Some(commit), Some(etag)) => {
                    Ok(Answer::Present { commit, etag, size: number("x-linked-size").or(length) })
                }
                _ => Err("the server is not a hub: check HF_ENDPOINT and the proxy".into()),
            },
            404 if response.header("x-error-code") == Some("RevisionNotFound") => {
                Err(format!("the model has no revision {}", self.client.revision))
            }
            404 => Ok(Answer::Absent { commit }),
            401 | 403 => Err(format!(
                "{} is no folder, and no public model on the hub; a private or gated one needs an \
                 HF_TOKEN that may read it",
                self.name
            )),
            _ => Err(http::status(&response)),
        }
    }

    fn fetch(
        &self,
        file: &str,
        commit: &str,
        etag: &str,
        size: Option<u64>,
    ) -> Result<PathBuf, Error> {
        if let Some(path) = self.cache.get(commit, file) {
            return Ok(path);
        }
        let path = self.cache.insert(commit, file, etag, |out| self.download(file, size, out));
        path.map_err(|cause| {
            let (name, cache) = (&self.name, self.client.cache.display());
            Error::Download(format!("cannot download {file} of {name} into {cache}: {cause}"))
        })
    }

    /// Copies the file to `out`. If the connection breaks, it goes on from where it was.
    fn download(&self, file: &str, size: Option<u64>, out: &mut dyn Write) -> io::Result<()> {
        let (url, bar) = (self.url(file), self.progress_bar(file, size));
        let (mut chunk, mut done, mut stalls) = (vec![0; 1 << 16], 0, 0);
        loop {
            let start = done;
            let response =
                Request { start, ..self.request(&url) }.send().map_err(io::Error::other)?;
            // A server that does not know ranges starts again from the first byte.
            let repeated = match response.status() {
                200 => start,
                206 => 0,
                _ => return Err(io::Error::other(http::status(&response))),
            };
            let mut body = response.into_reader();
            let mut read = io::copy(&mut body.by_ref().take(repeated), &mut io::sink())
                .and_then(|_| body.read(&mut chunk));
            while let Ok(count @ 1..) = read {
                out.write_all(&chunk[..count])?;
                done += count as u64;
                if size.is_some_and(|size| done > size) {
                    return Err(io::Error::other("the server sent more than it announced"));
                }
                bar.set_position(done);
                read = body.read(&mut chunk);
            }
            if size.map_or(read.is_ok(), |size| done == size) {
                return Ok(());
            }
            stalls = if done > start { 0 } else { stalls + 1 };
            if stalls == MOST_STALLS {
                return Err(io::Error::other(format!("it keeps breaking off after {done} bytes")));
            }
        }
    }

    /// It shows only on a terminal, and leaves nothing behind.
    fn progress_bar(&self, file: &str, size: Option<u64>) -> ProgressBar {
        let Some(size) = size.filter(|_| self.client.shows_progress) else {
            return ProgressBar::hidden();
        };
        let style = ProgressStyle::with_template("{msg} {bar:40} {bytes}/{total_bytes} ({eta})");
        let style = style.expect("the template is valid");
        ProgressBar::new(size).with_style(style).with_message(file.to_string())
    }

    fn url(&self, file: &str) -> String {
        let revision = self.client.revision.replace('/', "%2F");
        format!("{}/{}/resolve/{revision}/{file}", self.client.endpoint, self.name)
    }

    fn request<'a>(&'a self, url: &'a str) -> Request<'a> {
        let token = self.client.token.as_deref();
        Request { token, ..Request::get(url, self.client.download_timeout) }
    }

    fn cannot_download(&self, file: &str, cause: &str) -> Error {
        Error::Download(format!("cannot download {file} of {}: {cause}", self.name))
    }
}

/// The name of a file's contents, which is also its blob's.
fn etag(response: &Response) -> Option<String> {
    let etag = response.header("x-linked-etag").or(response.header("etag"))?;
    let etag = etag.trim_start_matches("W/").trim_matches('"');
    is_plain_name(etag).then(|| etag.into())
}
