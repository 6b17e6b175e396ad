//! A running command, and what it leaves.

use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use tempfile::TempDir;

use super::Capture;

/// Only there to end a hang: no test may depend on it.
pub(super) const TIMEOUT: Duration = Duration::from_secs(180);

/// Holds `stdout`, `stderr`, and the working directory. It lasts while anything refers to it.
pub(super) type Sandbox = Rc<TempDir>;

/// Dropping it kills its whole process group.
pub struct Process {
    child: Child,
    started: Instant,
    reaped: bool,
    pub(super) sandbox: Sandbox,
}

impl Process {
    pub(super) fn start(mut command: Command, files: &[(String, Vec<u8>)]) -> Self {
        let sandbox = Rc::new(TempDir::with_prefix("ljtest-").unwrap());
        let folder = working_directory(&sandbox);
        fs::create_dir(&folder).unwrap();
        for (path, contents) in files {
            fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
            fs::write(folder.join(path), contents).unwrap();
        }
        command
            .current_dir(folder)
            .env("HOME", sandbox.path())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(File::create(sandbox.path().join("stdout")).unwrap())
            .stderr(File::create(sandbox.path().join("stderr")).unwrap());
        if crate::SHOWS_COMMANDS {
            println!("$ {command:?}");
        }
        let started = Instant::now();
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, started, reaped: false, sandbox }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    /// A path in the working directory.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        working_directory(&self.sandbox).join(path)
    }

    pub fn stdout(&self) -> String {
        self.stream("stdout")
    }

    pub fn stderr(&self) -> String {
        self.stream("stderr")
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.sandbox.path().join(name)).unwrap()).into()
    }

    /// Fails if the process ends, or hangs, before `condition` holds.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let hopeless = self.has_ended() || Instant::now() > deadline;
            if condition(self) {
                return;
            }
            assert!(!hopeless, "gave up waiting for {what}\n{}{}", self.stdout(), self.stderr());
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Leaves a zombie, so that its id stays ours and its CPU time stays readable.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        rustix::process::waitid(WaitId::Pid(self.pid()), options).unwrap().is_some()
    }

    fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1;
        let user_and_system = after_name.split(' ').skip(11).take(2);
        let ticks: f64 = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let handle = rustix::process::pidfd_open(self.pid(), PidfdFlags::empty()).unwrap();
        let mut ending = [PollFd::new(&handle, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut ending, Some(&TIMEOUT.try_into().unwrap())))
            .unwrap();
        let wall_seconds = self.started.elapsed().as_secs_f64();
        assert!(self.has_ended(), "it hangs\n{}{}", self.stdout(), self.stderr());
        // A panic of the library's, or an allocation in its signal handler.
        assert!(!self.stderr().contains("ljprof has a bug"), "{}", self.stderr());
        let cpu_seconds = self.cpu_seconds();
        Outcome {
            status: self.kill_group_and_reap(),
            pid: self.child.id(),
            cpu_seconds,
            wall_seconds,
            stdout: self.stdout(),
            stderr: self.stderr(),
            sandbox: self.sandbox.clone(),
        }
    }

    fn kill_group_and_reap(&mut self) -> ExitStatus {
        // The group is empty if its leader has left it.
        let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
        let _ = rustix::process::kill_process(self.pid(), Signal::KILL);
        self.reaped = true;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.reaped {
            self.kill_group_and_reap();
        }
    }
}

fn working_directory(sandbox: &Sandbox) -> PathBuf {
    sandbox.path().join("work")
}

pub struct Outcome {
    pub status: ExitStatus,
    pub pid: u32,
    /// The kernel's count for all of the process's threads, without its children.
    pub cpu_seconds: f64,
    #[allow(dead_code, reason = "only the benchmark may look at it")]
    pub wall_seconds: f64,
    pub stdout: String,
    pub stderr: String,
    sandbox: Sandbox,
}

impl Outcome {
    /// A path in the working directory.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        working_directory(&self.sandbox).join(path)
    }

    /// The names in a folder of the working directory, sorted.
    pub fn files_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap_or_else(|e| panic!("{e}\n{self}"));
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The `*.ljprof` files in the working directory.
    pub fn captures(&self) -> Vec<Capture> {
        let names = self.files_in("").into_iter().filter(|name| name.ends_with(".ljprof"));
        names.map(|name| self.capture_at(&name)).collect()
    }

    /// The only one of them.
    #[track_caller]
    pub fn capture(&self) -> Capture {
        let mut captures = self.captures();
        assert_eq!(captures.len(), 1, "expected one capture in {:?}\n{self}", self.files_in(""));
        captures.remove(0)
    }

    #[track_caller]
    pub fn capture_at(&self, path: &str) -> Capture {
        assert!(self.path(path).is_file(), "{path} is missing\n{self}");
        Capture::new(self.path(path), self.sandbox.clone())
    }

    /// ljprof's lines on stderr, without their prefix.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("ljprof: ")).collect()
    }

    /// Every other line on stderr.
    pub fn host_stderr(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| !line.starts_with("ljprof: ")).collect()
    }

    /// Fails unless one of ljprof's lines holds all of `pieces`.
    #[track_caller]
    pub fn assert_said(&self, pieces: &[&str]) {
        let matches = |line: &&str| pieces.iter().all(|piece| line.contains(piece));
        assert!(self.messages().iter().any(matches), "no message holds {pieces:?}\n{self}");
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n-- stdout\n{}-- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
