//! The arguments of `ljprof push`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::clock;
use super::inputs::DebugArgs;
use super::values::parse_time;
use super::view::ViewArgs;
use crate::input::Scope;
use crate::push::{Address, Credentials, Push, Series, Target, parse_tag};

const SERVER: &str = "Server";

#[derive(Args)]
#[command(after_help = "\
Credentials also come from LJPROF_PUSH_USER and LJPROF_PUSH_PASSWORD, or LJPROF_PUSH_TOKEN.

Examples:
  ljprof push /var/lib/ljprof --to http://pyroscope:4040 --service shop --follow
  ljprof push captures/ --to https://profiles.example.org --user 123 --password-file key --tag env=prod")]
pub struct PushArgs {
    /// The folder that the captures are in
    folder: PathBuf,

    /// Keep sending what is added, until a signal ends it
    #[arg(short, long)]
    follow: bool,

    /// The name to find the profiles under [default: that of each executable]
    #[arg(long, value_name = "NAME", value_parser = parse_word)]
    service: Option<String>,

    /// A label for every profile, such as env=prod; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_tag)]
    tag: Vec<(String, String)>,

    /// Leave out the captures that have ended by this time, such as -1h
    #[arg(long, value_name = "WHEN", value_parser = clock::parse, allow_hyphen_values = true)]
    since: Option<u64>,

    /// Also send from the folders within it
    #[arg(short, long)]
    recursive: bool,

    /// Where to remember what has been sent [default: a hidden file in the folder]
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    debug: DebugArgs,

    /// Pyroscope's address
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    to: String,

    /// The tenant, where the server has several
    #[arg(long, value_name = "ID", value_parser = parse_word, help_heading = SERVER)]
    tenant: Option<String>,

    /// The user, for basic authentication
    #[arg(long, value_name = "NAME", value_parser = parse_word, help_heading = SERVER)]
    user: Option<String>,

    /// A file with that user's password
    #[arg(long, value_name = "FILE", help_heading = SERVER)]
    password_file: Option<PathBuf>,

    /// A file with a bearer token
    #[arg(long, value_name = "FILE", conflicts_with_all = ["user", "password_file"], help_heading = SERVER)]
    token_file: Option<PathBuf>,

    /// An HTTP proxy [default: from HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, and NO_PROXY]
    #[arg(long, value_name = "URL", help_heading = SERVER)]
    proxy: Option<String>,

    /// Give up on a server that has failed for this long [default: 30s, or never with --follow]
    #[arg(long, value_name = "TIME", value_parser = parse_time, help_heading = SERVER)]
    retry_for: Option<Duration>,
}

impl PushArgs {
    pub fn run(self) -> Result<ExitCode> {
        // Not clap's to parse, since its error would print a password.
        let address = Address::parse(&self.to)?;
        let credentials =
            Credentials::choose(self.user, self.password_file, self.token_file, &address)?;
        let usual = if self.follow { Duration::MAX } else { Duration::from_secs(30) };
        let (tenant, proxy, patience) = (self.tenant, self.proxy, self.retry_for.unwrap_or(usual));
        Push {
            folder: self.folder,
            follows: self.follow,
            scope: Scope { since: self.since, recursive: self.recursive, ..Scope::default() },
            state: self.state,
            series: Series::new(self.service, self.tag)?,
            view: self.view.into(),
            debug: self.debug.into(),
            target: Target { address, credentials, tenant, proxy, patience },
        }
        .run()
    }
}

fn parse_word(text: &str) -> Result<String, &'static str> {
    let word = Some(text.trim())
        .filter(|it| (1..=200).contains(&it.len()) && !it.contains(char::is_control));
    word.map(String::from).ok_or("expected a name of 1 to 200 bytes")
}
