//! Requests as Python's clients make them: through the proxy that the environment names, and again
//! after a passing failure.

use std::time::Duration;
use std::{env, thread};

use ureq::{Agent, Proxy, Response};
use url::Url;

const MOST_REDIRECTS: usize = 10;
/// The statuses with which a server says that it may do better soon.
const BUSY: [u16; 6] = [408, 429, 500, 502, 503, 504];
const RETRIES: u32 = 5;
/// A server that cannot even be reached seldom comes back in seconds.
const RETRIES_WITHOUT_CONTACT: u32 = 2;
const LONGEST_PAUSE_SECONDS: u64 = 300;

pub(crate) struct Request<'a> {
    pub method: &'a str,
    pub url: &'a str,
    /// How long the server may stay silent.
    pub timeout: Duration,
    pub retries: u32,
    /// It goes to the server of `url`, and to none that this one redirects to.
    pub token: Option<&'a str>,
    /// Asks for the body from this byte on.
    pub start: u64,
    /// Whether a redirect is itself the answer.
    pub stop_at: fn(&Response) -> bool,
}

impl<'a> Request<'a> {
    pub fn get(url: &'a str, timeout: Duration) -> Self {
        let stop_at = |_: &Response| false;
        Request { method: "GET", url, timeout, retries: RETRIES, token: None, start: 0, stop_at }
    }

    /// The last response, whatever its status, or why there was none.
    pub fn send(&self) -> Result<Response, String> {
        let url = Url::parse(self.url).map_err(|why| format!("{} is no URL: {why}", self.url))?;
        for retry in 0..self.retries {
            let backoff = 1 << retry.min(3);
            let (trouble, seconds) = match self.follow_redirects(&url) {
                Ok(response) if BUSY.contains(&response.status()) => {
                    let asked = response.header("retry-after").and_then(|text| text.parse().ok());
                    (status(&response), asked.unwrap_or(0).clamp(backoff, LONGEST_PAUSE_SECONDS))
                }
                Err(cause) if retry < RETRIES_WITHOUT_CONTACT => (cause, backoff),
                outcome => return outcome,
            };
            // Short pauses pass in silence, so that a failure is still one line.
            if seconds > 8 {
                eprintln!("{trouble}; trying again in {seconds} s");
            }
            thread::sleep(Duration::from_secs(seconds));
        }
        self.follow_redirects(&url)
    }

    /// Each server on the way may need another proxy, so `ureq` is not left to do this.
    fn follow_redirects(&self, first: &Url) -> Result<Response, String> {
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let mut request = self.agent(&url)?.request_url(self.method, &url);
            request = request.set("Accept-Encoding", "identity");
            if let Some(token) = self.token.filter(|_| url.origin() == first.origin()) {
                request = request.set("Authorization", &format!("Bearer {token}"));
            }
            if self.start > 0 {
                request = request.set("Range", &format!("bytes={}-", self.start));
            }
            let response = match request.call() {
                Ok(response) | Err(ureq::Error::Status(_, response)) => response,
                Err(error) => return Err(error.to_string()),
            };
            let redirects = (300..400).contains(&response.status()) && !(self.stop_at)(&response);
            match response.header("location").filter(|_| redirects) {
                Some(to) => url = url.join(to).map_err(|why| format!("a bad redirect: {why}"))?,
                None => return Ok(response),
            }
        }
        Err("the server redirects without end".into())
    }

    fn agent(&self, url: &Url) -> Result<Agent, String> {
        let mut agent = ureq::builder()
            .user_agent(concat!("forge/", env!("CARGO_PKG_VERSION")))
            .redirects(0)
            .timeout_connect(self.timeout.min(Duration::from_secs(30)))
            .timeout_read(self.timeout);
        if let Some(proxy) = proxy_for(url, |name| env::var(name).ok()) {
            // The message leaves out the address, which may hold a password.
            let unusable = |why| format!("cannot use the proxy in the environment: {why}");
            agent = agent.proxy(Proxy::new(proxy).map_err(unusable)?);
        }
        Ok(agent.build())
    }
}

/// A response's status, for a message.
pub(crate) fn status(response: &Response) -> String {
    format!("the server answers {} {}", response.status(), response.status_text())
}

/// The proxy that `https_proxy`, `http_proxy` or `all_proxy` names for `url`, unless `no_proxy`
/// lists its host or a domain above that. Each variable may be in capitals instead.
fn proxy_for(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let setting = |name: &str| {
        variable(name).or_else(|| variable(&name.to_uppercase())).filter(|text| !text.is_empty())
    };
    let host = url.host_str()?;
    let with_port = format!("{host}:{}", url.port_or_known_default()?);
    let is_exempt = |entry: &str| {
        let domain = entry.trim().trim_start_matches('.');
        let is_within = |name: &str| name == domain || name.ends_with(&format!(".{domain}"));
        domain == "*" || is_within(host.trim_matches(['[', ']'])) || is_within(&with_port)
    };
    if setting("no_proxy").is_some_and(|list| list.to_lowercase().split(',').any(is_exempt)) {
        return None;
    }
    setting(&format!("{}_proxy", url.scheme())).or_else(|| setting("all_proxy"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let find = |name: &str| variables.iter().find(|(key, _)| *key == name);
        proxy_for(&Url::parse(url).unwrap(), |name| find(name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn each_scheme_has_its_proxy() {
        let variables = [("HTTPS_PROXY", "a"), ("https_proxy", "b"), ("ALL_PROXY", "c")];
        assert_eq!(proxy("https://hub.test", &variables).unwrap(), "b");
        assert_eq!(proxy("http://hub.test", &variables).unwrap(), "c");
        assert_eq!(proxy("http://hub.test", &variables[..2]), None);
    }

    #[test]
    fn no_proxy_exempts_hosts_and_whole_domains() {
        let is_direct = |url, list| proxy(url, &[("ALL_PROXY", "a"), ("NO_PROXY", list)]).is_none();
        for list in ["*", "cdn.hub.test", "x, .hub.test", "HUB.test", "hub.test:443"] {
            assert!(is_direct("https://cdn.hub.test", list), "{list}");
        }
        for list in ["", ",", "ub.test", "cdn.hub", "hub.test:80"] {
            assert!(!is_direct("https://cdn.hub.test", list), "{list}");
        }
        assert!(is_direct("http://[::1]:8", "localhost,::1"));
    }
}
