//! The arguments of `ljprof doctor`.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use clap::Args;
use ljprof_core::settings::Settings;

use super::recording::{like, like_path};
use crate::doctor::Doctor;
use crate::variables::Assignment;

#[derive(Args)]
#[command(after_help = "The command really runs, with no input and with its output hidden. \
    Ctrl-C ends it early, and still gives the findings.")]
pub struct DoctorArgs {
    /// How long the command may run before it is ended
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = duration)]
    duration: Duration,

    /// The path or folder to check for captures; none is written there
    #[arg(short, long, value_name = "FILE", value_parser = like_path("LJPROF_OUT"))]
    out: Option<Assignment>,

    /// CPU samples a second, up to 10000 [default: 997]
    #[arg(long, value_name = "RATE", value_parser = like("LJPROF_HZ"))]
    hz: Option<Assignment>,

    /// The program to try, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl From<DoctorArgs> for Doctor {
    fn from(args: DoctorArgs) -> Self {
        Self {
            duration: args.duration,
            variables: args.out.into_iter().chain(args.hz).collect(),
            command: args.command,
        }
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let mut settings = Settings::default();
    settings.set("LJPROF_DURATION", text.as_ref(), Path::new("/"))?;
    settings.recording.duration.ok_or_else(|| "expected a time such as 10s".into())
}
