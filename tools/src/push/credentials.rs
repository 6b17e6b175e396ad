//! What proves to the server who is sending. No secret is taken as an argument, which `ps` shows.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ljprof_core::settings::PUSH_VARIABLES;

use super::address::Address;
use crate::errors::WrongUsage;
use crate::text::plain_path;

pub enum Credentials {
    None,
    Basic { user: String, password: Secret },
    Bearer(Secret),
}

pub enum Secret {
    Text(String),
    /// It is read for each request, since it can be replaced.
    File(PathBuf),
}

impl Credentials {
    /// Flags win over the address, and that over the environment.
    pub fn choose(
        user: Option<String>,
        password: Option<PathBuf>,
        token: Option<PathBuf>,
        address: &Address,
    ) -> Result<Self> {
        let variable =
            |name| Some(std::env::var(name).ok()?.trim().to_owned()).filter(|it| !it.is_empty());
        let [usual_user, usual_password, usual_token] = PUSH_VARIABLES.map(variable);
        let (typed_user, typed_password) = address.login.clone().unzip();
        let is_basic = user.is_some() || password.is_some() || typed_user.is_some();
        let user = user.or(typed_user).or(usual_user);
        let typed_password = typed_password.filter(|it| !it.is_empty());
        let password =
            password.map(Secret::File).or(typed_password.or(usual_password).map(Secret::Text));
        let token = token.map(Secret::File).or(usual_token.filter(|_| !is_basic).map(Secret::Text));
        let chosen = match (token, user, password) {
            (Some(Secret::Text(_)), Some(_), Some(_)) => {
                bail!(WrongUsage::new("set LJPROF_PUSH_TOKEN or LJPROF_PUSH_PASSWORD, not both"))
            }
            (Some(token), ..) => Self::Bearer(token),
            (None, Some(user), Some(password)) => Self::Basic { user, password },
            (None, Some(_), None) => {
                bail!(WrongUsage::new("a user needs --password-file or LJPROF_PUSH_PASSWORD"))
            }
            (None, None, Some(_)) => {
                bail!(WrongUsage::new("a password needs --user or LJPROF_PUSH_USER"))
            }
            (None, None, None) => return Ok(Self::None),
        };
        ensure!(
            address.has_scheme,
            WrongUsage::new("with credentials, --to must begin with https:// or http://")
        );
        chosen.header()?;
        Ok(chosen)
    }

    pub fn header(&self) -> Result<Option<String>> {
        Ok(Some(match self {
            Self::None => return Ok(None),
            Self::Basic { user, password } => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.read()?)))
            }
            Self::Bearer(token) => {
                let token = token.read()?;
                let token = token.trim_start_matches("Bearer ");
                ensure!(
                    token.bytes().all(|byte| byte.is_ascii_graphic()),
                    "the token holds a space, or what is not ASCII"
                );
                format!("Bearer {token}")
            }
        }))
    }
}

impl Secret {
    fn read(&self) -> Result<String> {
        let path = match self {
            Self::Text(text) => return Ok(text.clone()),
            Self::File(path) => path,
        };
        let text = std::fs::read_to_string(path).with_context(|| plain_path(path))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            text.lines().count() == 1,
            "{}: expected one line with the secret",
            plain_path(path)
        );
        Ok(text.into())
    }
}
