//! The `LJPROF*` variables, parsed once for both the library and the command.

mod options;
mod out_pattern;
mod values;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub use options::Options;
pub use out_pattern::{NameFacts, OutPattern};
pub use values::{Children, LogLevel, Start, size};

/// Every variable that a user may set.
pub const VARIABLES: [&str; 17] = [
    "LJPROF",
    "LJPROF_START",
    "LJPROF_OUT",
    "LJPROF_HZ",
    "LJPROF_MEM_INTERVAL",
    "LJPROF_BUDGET",
    "LJPROF_SIGNAL",
    "LJPROF_DURATION",
    "LJPROF_ROTATE",
    "LJPROF_MAX_DISK",
    "LJPROF_KEEP",
    "LJPROF_MAX_FOLDER",
    "LJPROF_CHILDREN",
    "LJPROF_HEAP_ABOVE",
    "LJPROF_MODULES",
    "LJPROF_LOG",
    "LJPROF_LOG_FILE",
];

/// The credentials of `ljprof push`, which can share an environment with its hosts.
pub const PUSH_VARIABLES: [&str; 3] =
    ["LJPROF_PUSH_USER", "LJPROF_PUSH_PASSWORD", "LJPROF_PUSH_TOKEN"];

/// Set by `ljprof run`; see [`Settings::manifest`].
pub const MANIFEST_VARIABLE: &str = "LJPROF_MANIFEST";

/// Set by the library, so that it knows a descendant of a profiled process.
pub const ANCESTOR_VARIABLE: &str = "LJPROF_ANCESTOR";

/// What holds for a whole process.
#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: bool,
    pub start: Start,
    /// The signal that toggles recording.
    pub signal: Option<i32>,
    pub children: Children,
    /// Whether VMs get `misc`, our loader and our modules.
    pub modules: bool,
    /// The size of a heap at which one snapshot is taken.
    pub heap_above: Option<u64>,
    pub log: LogLevel,
    /// `None` for stderr.
    pub log_file: Option<PathBuf>,
    /// A file to which the path of each new capture is appended, followed by a NUL byte, and so
    /// are [notes](crate::notes).
    pub manifest: Option<PathBuf>,
    pub recording: Options,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            start: Start::Now,
            signal: Some(values::default_signal()),
            children: Children::All,
            modules: true,
            heap_above: None,
            log: LogLevel::Info,
            log_file: None,
            manifest: None,
            recording: Options::default(),
        }
    }
}

impl Settings {
    /// Reads an environment, resolving relative paths against `directory`. Each variable that is
    /// refused leaves its default in place and adds a one-line warning.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
        directory: &Path,
    ) -> (Self, Vec<String>) {
        let mut settings = Self::default();
        settings.recording.out = OutPattern::in_folder(directory);
        let mut warnings = Vec::new();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            // Shells and service files commonly spell "unset" as an empty value.
            if !(name == "LJPROF" || name.starts_with("LJPROF_")) || value.is_empty() {
                continue;
            }
            if let Err(reason) = settings.set(&name, &value, directory) {
                warnings.push(format!("ignoring {}={value:?}: {reason}", name.escape_debug()));
            }
        }
        (settings, warnings)
    }

    /// Applies one variable, or says what is accepted and changes nothing.
    pub fn set(&mut self, variable: &str, value: &OsStr, directory: &Path) -> Result<(), String> {
        match variable {
            "LJPROF" if values::is_off(value) => self.enabled = false,
            "LJPROF" => self
                .recording
                .set("mode", value, directory)
                .map_err(|expected| format!("{expected}, or off"))?,
            "LJPROF_START" => self.start = values::start(value)?,
            "LJPROF_OUT" => self.recording.set("out", value, directory)?,
            "LJPROF_HZ" => self.recording.set("hz", value, directory)?,
            "LJPROF_MEM_INTERVAL" => self.recording.set("mem_interval", value, directory)?,
            "LJPROF_BUDGET" => self.recording.set("budget", value, directory)?,
            "LJPROF_SIGNAL" => self.signal = values::signal(value)?,
            "LJPROF_DURATION" => self.recording.set("duration", value, directory)?,
            "LJPROF_ROTATE" => self.recording.set("rotate", value, directory)?,
            "LJPROF_MAX_DISK" => self.recording.set("max_disk", value, directory)?,
            "LJPROF_KEEP" => self.recording.set("keep", value, directory)?,
            "LJPROF_MAX_FOLDER" => self.recording.set("max_folder", value, directory)?,
            "LJPROF_CHILDREN" => self.children = values::children(value)?,
            "LJPROF_HEAP_ABOVE" => {
                self.heap_above = Some(values::disk_limit(value)?).filter(|&it| it != u64::MAX)
            }
            "LJPROF_MODULES" => self.modules = values::switch(value)?,
            "LJPROF_LOG" => self.log = values::log_level(value)?,
            "LJPROF_LOG_FILE" => self.log_file = Some(directory.join(value)),
            MANIFEST_VARIABLE => self.manifest = Some(directory.join(value)),
            ANCESTOR_VARIABLE => {}
            _ if PUSH_VARIABLES.contains(&variable) => {}
            _ => return Err(format!("no such variable; expected {}", VARIABLES.join(", "))),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::event::Interval;

    fn read(variables: &[(&str, &str)]) -> (Settings, Vec<String>) {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        Settings::from_variables(variables, Path::new("/srv"))
    }

    #[test]
    fn defaults_record_everything_at_once() {
        let (settings, warnings) = read(&[("LJPROFILE", "x"), ("LJPROF_HZ", "")]);
        assert_eq!(warnings, [""; 0]);
        assert!(settings.enabled && settings.recording.cpu && settings.recording.memory);
        assert_eq!(settings.start, Start::Now);
        assert_eq!(settings.recording.hz, 997);
        assert_eq!(settings.recording.interval, Interval::Mean(32 << 10));
        assert_eq!(settings.recording.out, OutPattern::in_folder(Path::new("/srv")));
    }

    #[test]
    fn every_variable_reaches_its_field() {
        let (settings, warnings) = read(&[
            ("LJPROF", " MEM "),
            ("LJPROF_START", "Manual"),
            ("LJPROF_OUT", "app.ljprof"),
            ("LJPROF_HZ", "100"),
            ("LJPROF_MEM_INTERVAL", "ALL"),
            ("LJPROF_BUDGET", "2%"),
            ("LJPROF_SIGNAL", "usr2"),
            ("LJPROF_DURATION", "30s"),
            ("LJPROF_ROTATE", "5M"),
            ("LJPROF_MAX_DISK", "2MiB"),
            ("LJPROF_KEEP", "2 days"),
            ("LJPROF_MAX_FOLDER", "5GiB"),
            ("LJPROF_PUSH_TOKEN", "secret"),
            ("LJPROF_CHILDREN", "fork"),
            ("LJPROF_MODULES", " Off"),
            ("LJPROF_LOG", "debug"),
            ("LJPROF_LOG_FILE", "Logs/ljprof.log"),
            ("LJPROF_MANIFEST", "/tmp/list"),
            ("LJPROF_ANCESTOR", "12"),
        ]);
        assert_eq!(warnings, [""; 0]);
        assert_eq!(settings.start, Start::Manual);
        assert_eq!(settings.signal, Some(libc::SIGUSR2));
        assert_eq!(settings.children, Children::Fork);
        assert!(!settings.modules);
        assert_eq!(settings.log, LogLevel::Debug);
        assert_eq!(settings.log_file, Some("/srv/Logs/ljprof.log".into()));
        assert_eq!(settings.manifest, Some("/tmp/list".into()));
        let recording = settings.recording;
        assert!(recording.memory && !recording.cpu && recording.out.is_literal());
        assert_eq!((recording.hz, recording.interval), (100, Interval::All));
        assert_eq!(recording.duration, Some(Duration::from_secs(30)));
        assert_eq!(recording.rotate, Some(Duration::from_secs(300)));
        assert_eq!(recording.budget.map(|budget| budget.millionths), Some(20_000));
        assert_eq!(recording.max_disk, 2 << 20);
        assert_eq!(
            (recording.keep, recording.max_folder),
            (Some(Duration::from_secs(48 * 3600)), 5 << 30)
        );
    }

    #[test]
    fn switch_words_turn_the_library_on_and_off() {
        for (value, enabled) in [("off", false), (" 0", false), ("1", true), ("ON", true)] {
            let (settings, warnings) = read(&[("LJPROF", value)]);
            assert_eq!((settings.enabled, warnings.len()), (enabled, 0), "{value}");
        }
    }

    #[test]
    fn a_bad_value_gets_one_line_and_the_default() {
        let (settings, warnings) = read(&[("LJPROF_HZ", "fast\nplease")]);
        assert_eq!(settings.recording.hz, 997);
        assert_eq!(
            warnings,
            [r#"ignoring LJPROF_HZ="fast\nplease": expected a whole number from 1 to 10000"#]
        );
    }

    #[test]
    fn an_unknown_name_gets_the_list_of_known_ones() {
        let (_, warnings) = read(&[("LJPROF_OUTPUT", "x")]);
        assert_eq!(warnings.len(), 1);
        assert!(warnings[0].contains("LJPROF_OUTPUT") && warnings[0].contains("LJPROF_OUT,"));
        for variable in VARIABLES {
            let (_, warnings) = read(&[(variable, "1")]);
            assert!(!warnings.concat().contains("no such variable"), "{variable}");
        }
    }
}
