//! Writes the man pages and the shell completions of a package, from the command's own definition.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, bold, roman};
use ljprof_core::settings::VARIABLES;

/// Where each shell looks, below `share`.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/ljprof"),
    (Shell::Zsh, "zsh/site-functions/_ljprof"),
    (Shell::Fish, "fish/vendor_completions.d/ljprof.fish"),
];

#[derive(Args)]
pub struct ManualArgs {
    /// The `share` folder to write into
    share: PathBuf,
}

impl ManualArgs {
    pub fn write(self, whole: Command) -> Result<ExitCode> {
        // Completions would offer a hidden subcommand too.
        let mut command = Command::new("ljprof")
            .version(env!("CARGO_PKG_VERSION"))
            .about(whole.get_about().cloned().unwrap_or_default())
            .subcommand_required(true)
            .disable_help_subcommand(true)
            .subcommands(whole.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
        for (shell, path) in COMPLETIONS {
            let mut file = create(&self.share.join(path))?;
            clap_complete::generate(shell, &mut command.clone(), "ljprof", &mut file);
        }
        command.build();
        for page in [&command].into_iter().chain(command.get_subcommands()) {
            let man = clap_mangen::Man::new(page.clone())
                .source(concat!("ljprof ", env!("CARGO_PKG_VERSION")));
            let mut file = create(&self.share.join("man/man1").join(man.get_filename()))?;
            man.render(&mut file)?;
            if page.has_subcommands() {
                file.write_all(environment(page)?.to_roff().as_bytes())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn create(path: &Path) -> Result<File> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| File::create(path)).with_context(|| format!("cannot write {path:?}"))
}

/// Each variable is described by the flag of `ljprof run` that stands for it.
fn environment(command: &Command) -> Result<Roff> {
    let run = command.find_subcommand("run").context("there is no `run`")?;
    let mut roff = Roff::new();
    roff.control("SH", ["ENVIRONMENT"]).text([
        bold("LD_PRELOAD=libljprof.so"),
        roman(" before a command profiles it, as "),
        bold("ljprof run"),
        roman(" does. The library reads these variables when it is loaded, and does nothing if LJPROF is off."),
    ]);
    for variable in VARIABLES {
        let id = variable.strip_prefix("LJPROF_").unwrap_or("mode").to_lowercase();
        let flag = run.get_arguments().find(|flag| flag.get_id() == &id);
        let help = flag.and_then(|flag| flag.get_help());
        let help = help.with_context(|| format!("no flag stands for {variable}"))?;
        roff.control("TP", []).text([bold(variable)]).text([roman(help.to_string())]);
    }
    Ok(roff)
}
