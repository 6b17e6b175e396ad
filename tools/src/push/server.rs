//! Sends a request until the server has taken or refused it.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::address::Address;
use super::credentials::Credentials;
use super::ending::Ending;
use crate::errors::WrongUsage;
use crate::input::print_warning;
use crate::text::plain;

const TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Of a `Retry-After`.
const LONGEST_WISH: Duration = Duration::from_secs(300);
/// After a signal. A service manager waits for little longer.
const LAST_PATIENCE: Duration = Duration::from_secs(3);

pub struct Target {
    pub address: Address,
    pub credentials: Credentials,
    pub tenant: Option<String>,
    pub proxy: Option<String>,
    pub patience: Duration,
}

pub struct Server {
    pub target: Target,
    agent: Agent,
    ending: Ending,
    has_accepted: bool,
}

/// The server's words on a profile that it will not have.
pub struct Refusal(pub String);

enum Failure {
    Refused(Refusal),
    Passing {
        cause: String,
        wish: Option<Duration>,
    },
    /// It would befall any request: the address or the credentials are wrong.
    Lasting(String),
}

impl Server {
    pub fn new(target: Target, ending: Ending) -> Result<Self> {
        let wrong = |_| WrongUsage::new("--proxy takes an address such as http://proxy:3128");
        let proxy =
            target.proxy.as_deref().map(|it| Proxy::new(it.trim()).map_err(wrong)).transpose()?;
        #[allow(
            deprecated,
            reason = "for lack of post-quantum ciphers; the other takes minutes to build"
        )]
        let ciphers = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(ciphers);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy.or_else(Proxy::try_from_env))
            .user_agent(concat!("ljprof/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // One would take the profiles where the user has not sent them.
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT));
        Ok(Self { target, agent: config.build().new_agent(), ending, has_accepted: false })
    }

    pub fn send(&mut self, body: &[u8]) -> Result<Option<Refusal>> {
        let (began, mut pause, mut told) = (Instant::now(), FIRST_PAUSE, None);
        let name = self.target.address.base.clone();
        loop {
            let (cause, wish) = match self.attempt(body) {
                Ok(()) => break,
                Err(Failure::Refused(refusal)) => return Ok(Some(refusal)),
                // Credentials that have worked may be in the middle of a change.
                Err(Failure::Lasting(cause))
                    if self.has_accepted && self.target.patience == Duration::MAX =>
                {
                    (cause, None)
                }
                Err(Failure::Lasting(cause)) => bail!("{name}: {cause}"),
                Err(Failure::Passing { cause, wish }) => (cause, wish),
            };
            let is_ending = self.ending.is_asked();
            let patience = if is_ending { LAST_PATIENCE } else { self.target.patience };
            let left = patience.saturating_sub(began.elapsed());
            if left.is_zero() || wish.is_some_and(|wish| wish > left) {
                bail!("{name}: {cause}; the rest will be sent the next time");
            }
            if told.as_ref() != Some(&cause) {
                print_warning(&name, &format!("{cause}; trying again"));
            }
            told = Some(cause);
            // A fleet that has failed together should not come back together.
            let wait =
                pause.mul_f64(1.0 + fastrand::f64() / 2.0).max(wish.unwrap_or_default()).min(left);
            if is_ending {
                std::thread::sleep(wait)
            } else {
                self.ending.sleep(wait)
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        if told.is_some() {
            let _ = writeln!(io::stderr(), "ljprof: {name} takes profiles again");
        }
        self.has_accepted = true;
        Ok(None)
    }

    fn attempt(&self, body: &[u8]) -> Result<(), Failure> {
        let Target { address, credentials, tenant, .. } = &self.target;
        let mut request = self.agent.post(address.endpoint()).content_type("application/proto");
        let authorization =
            credentials.header().map_err(|error| Failure::Lasting(format!("{error:#}")))?;
        for (name, value) in [
            ("Connect-Protocol-Version", Some("1")),
            ("Authorization", authorization.as_deref()),
            ("X-Scope-OrgID", tenant.as_deref()),
        ] {
            if let Some(value) = value {
                request = request.header(name, value);
            }
        }
        let (head, body) = request.send(body).map_err(failure_to_reach)?.into_parts();
        let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok());
        let mut text = Vec::new();
        let _ = body.into_reader().take(1 << 16).read_to_end(&mut text);
        let cause = format!("{}{}", head.status, words(&text));
        Err(match head.status.as_u16() {
            200..300 if header("content-type").is_some_and(|it| it.contains("html")) => {
                Failure::Lasting("it answers with a web page, so it is not Pyroscope's API".into())
            }
            200..300 => return Ok(()),
            300..400 => {
                let place = plain(header("location").unwrap_or("another address").as_bytes());
                Failure::Lasting(format!("{} to {place}; give --to the final address", head.status))
            }
            400 | 413 | 422 => Failure::Refused(Refusal(cause)),
            408 | 429 | 499.. => {
                let seconds = header("retry-after").and_then(|it| it.trim().parse().ok());
                Failure::Passing {
                    cause,
                    wish: seconds.map(|it| Duration::from_secs(it).min(LONGEST_WISH)),
                }
            }
            _ => Failure::Lasting(cause),
        })
    }
}

fn failure_to_reach(error: ureq::Error) -> Failure {
    let cause = plain(error.to_string().trim_start_matches("io: ").as_bytes());
    let is_lasting = match &error {
        ureq::Error::Io(error) => error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
        ureq::Error::Rustls(_)
        | ureq::Error::Tls(_)
        | ureq::Error::Http(_)
        | ureq::Error::BadUri(_) => true,
        _ => false,
    };
    if is_lasting { Failure::Lasting(cause) } else { Failure::Passing { cause, wish: None } }
}

/// Pyroscope's own errors are JSON, and those of what stands before it are not.
fn words(body: &[u8]) -> String {
    let json = serde_json::from_slice::<serde_json::Value>(body).unwrap_or_default();
    let text = json["message"].as_str().map_or(body, str::as_bytes).trim_ascii();
    if text.is_empty() { String::new() } else { format!(": {}", plain(text)) }
}
