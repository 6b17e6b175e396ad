//! Where the server is.

use anyhow::{Result, ensure};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::errors::WrongUsage;

const METHOD: &str = "/push.v1.PusherService/Push";

pub struct Address {
    /// With no credentials, and so fit to print.
    pub base: String,
    /// The user and the password that were typed in it.
    pub login: Option<(String, String)>,
    pub has_scheme: bool,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let wrong =
            || WrongUsage::new("--to takes Pyroscope's address, such as http://pyroscope:4040");
        let (text, has_scheme) = (text.trim(), text.contains("://"));
        let uri: Uri = if has_scheme { text.parse() } else { format!("http://{text}").parse() }
            .map_err(|_| wrong())?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(wrong)?;
        ensure!(
            ["http", "https"].contains(&scheme)
                && !authority.host().is_empty()
                && uri.query().is_none(),
            wrong()
        );
        let (login, place) = authority
            .as_str()
            .rsplit_once('@')
            .map_or((None, authority.as_str()), |(login, place)| (Some(login), place));
        ensure!(place == authority.host() || authority.port().is_some(), wrong());
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|it| it.split_once(':').unwrap_or((it, "")));
        // Other clients are set up with either of these.
        let path =
            uri.path().trim_end_matches('/').trim_end_matches(METHOD).trim_end_matches("/ingest");
        Ok(Self {
            base: format!("{scheme}://{place}{path}"),
            login: login.map(|(user, password)| (decode(user), decode(password))),
            has_scheme,
        })
    }

    pub fn endpoint(&self) -> String {
        format!("{}{METHOD}", self.base)
    }
}
