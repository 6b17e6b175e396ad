//! Walks the stack at every instruction. Timers land on some far more often than on others, and
//! under emulation on few.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::time::{Duration, Instant};

use ljprof_core::event::{Event, Function, Marker, VmState};
use ljprof_core::stacks::Stacks;
use nix::sys::ptrace;
use nix::sys::signal::Signal::{SIGPROF, SIGTRAP, SIGURG, SIGWINCH};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::harness::{Capture, Host};

/// A loop's later turns are stepped through with no walk.
const VISITS: usize = 2;
/// The sampler passes over ticks until the thread has run so many times as long as its last sample.
const REST: u32 = 4;
/// So many outlast the rest after a usual sample.
const TICKS: usize = 4;
const LONGEST_SAMPLE: Duration = Duration::from_millis(2);

struct Tracee {
    pid: Pid,
    /// A real one, to be sent again.
    tick: Option<libc::siginfo_t>,
}

impl Tracee {
    /// Goes on until a stop that is not for a real tick.
    fn until_stop(&mut self, go_on: impl Fn(Pid) -> nix::Result<()>) -> WaitStatus {
        loop {
            match waitpid(self.pid, None).unwrap() {
                WaitStatus::Stopped(_, SIGPROF) => go_on(self.pid).unwrap(),
                status => return status,
            }
        }
    }

    /// Its stack pointer and its place.
    fn place(&self) -> String {
        let text = fs::read_to_string(format!("/proc/{}/syscall", self.pid)).unwrap();
        text.split_whitespace().rev().take(2).collect()
    }

    fn cpu(&self) -> Duration {
        let text = fs::read_to_string(format!("/proc/{}/schedstat", self.pid)).unwrap();
        Duration::from_nanos(text.split(' ').next().unwrap().parse().unwrap())
    }

    /// Lets some real ticks through, and keeps one from the finer of the two timers.
    fn learn_tick(&mut self) {
        for _ in 0..20 {
            assert_eq!(waitpid(self.pid, None).unwrap(), WaitStatus::Stopped(self.pid, SIGPROF));
            let tick = ptrace::getsiginfo(self.pid).unwrap();
            self.tick = self.tick.filter(|_| tick.si_code == libc::SI_TIMER).or(Some(tick));
            ptrace::cont(self.pid, SIGPROF).unwrap();
        }
    }

    /// Has the handler run once, and leaves the thread where it was. Gives the time that took, unless
    /// the last signal has come meanwhile.
    fn send_tick(&mut self) -> Option<Duration> {
        let began = Instant::now();
        ptrace::setsiginfo(self.pid, &self.tick.unwrap()).unwrap();
        // The handler blocks it, so it stops the thread as that returns.
        nix::sys::signal::kill(self.pid, SIGWINCH).unwrap();
        ptrace::cont(self.pid, SIGPROF).unwrap();
        let stop = self.until_stop(|pid| ptrace::cont(pid, None));
        (stop == WaitStatus::Stopped(self.pid, SIGWINCH)).then(|| began.elapsed())
    }

    /// From one SIGURG to the next. Gives how many instructions have had a walk.
    fn step_through(&mut self) -> usize {
        let (step, run) = (|pid| ptrace::step(pid, None), |pid| ptrace::cont(pid, None));
        assert_eq!(self.until_stop(run), WaitStatus::Stopped(self.pid, SIGURG));
        let (mut visits, mut walks) = (HashMap::<_, usize>::new(), 0);
        let (mut shortest, mut longest) = (Duration::MAX, Duration::ZERO);
        while step(self.pid).is_ok()
            && self.until_stop(step) == WaitStatus::Stopped(self.pid, SIGTRAP)
        {
            let count = visits.entry(self.place()).or_default();
            *count += 1;
            if *count > VISITS {
                continue;
            }
            // A sample that was held up is followed by a longer rest.
            let delay = std::mem::take(&mut longest).saturating_sub(shortest.saturating_mul(4));
            let (due, mut ticks) =
                ((!delay.is_zero()).then(|| self.cpu() + delay.min(LONGEST_SAMPLE) * REST), 0);
            while ticks < TICKS {
                ticks += usize::from(due.is_none_or(|due| self.cpu() >= due));
                let Some(time) = self.send_tick() else { return walks };
                (shortest, longest) = (shortest.min(time), longest.max(time));
            }
            walks += 1;
        }
        walks
    }
}

/// The state and the Lua functions, root first, of each sample within `stepped`, or with a gap.
fn stepped_samples(capture: &Capture) -> Vec<(VmState, String)> {
    let (mut stacks, mut functions, mut samples) = (Stacks::default(), Vec::new(), Vec::new());
    let mut ids = vec![Default::default()];
    for event in capture.events() {
        match event {
            Event::Function(function) => functions.push(stacks.intern_function(&function)),
            Event::Stack { parent, mut frame } => {
                frame.function = functions[frame.function.0 as usize];
                ids.push(stacks.push(ids[parent.0 as usize], frame));
            }
            Event::Sample { stack, state, .. } => {
                let name = |function: &Function| match function {
                    Function::Lua { line: 0, .. } => Some("main".into()),
                    Function::Lua { line, .. } => Some(name_at(*line)),
                    Function::Marker(marker @ (Marker::Unknown | Marker::Host)) => {
                        Some(marker.text().into())
                    }
                    _ => None,
                };
                let mut names: Vec<_> = stacks
                    .frames(ids[stack.0 as usize])
                    .filter_map(|it| name(stacks.function(it.function)))
                    .collect();
                names.reverse();
                samples.push((state, names.join(" ")));
            }
            _ => {}
        }
    }
    let is_within = |it: &(VmState, String)| it.1.starts_with("main stepped");
    samples
        [samples.iter().position(is_within).unwrap()..=samples.iter().rposition(is_within).unwrap()]
        .into()
}

/// What the script's line begins to define.
fn name_at(line: u32) -> String {
    let text = include_str!("lua/stepped.lua").lines().nth(line as usize - 1).unwrap();
    text.split([' ', '(']).find(|word| !["local", "function"].contains(word)).unwrap().into()
}

test_on!([luajit, luajit2, newest, musl]: every_instruction_has_its_true_stack);
fn every_instruction_has_its_true_stack(host: &Host) {
    let process = host.script("tests/hosts/lua/stepped.lua").env("LJPROF", "cpu").ready();
    process.wait_for_count("samples", 1);
    let mut tracee =
        Tracee { pid: Pid::from_raw(process.pid().as_raw_nonzero().get()), tick: None };
    ptrace::seize(tracee.pid, ptrace::Options::empty()).unwrap();
    tracee.learn_tick();
    fs::write(process.path("go"), "").unwrap();
    let walks = tracee.step_through();
    ptrace::detach(tracee.pid, None).unwrap();
    let capture = process.wait().capture();
    let samples = stepped_samples(&capture);
    println!("{walks} instructions, {} samples", samples.len());
    assert!(walks > 1000 && samples.len() >= walks);

    let mut course: Vec<_> = samples
        .iter()
        .map(|it| it.1.strip_prefix("main stepped").unwrap_or(&it.1).trim())
        .collect();
    course.dedup();
    let expected: BTreeSet<_> = [
        "",
        "interpreted",
        "interpreted leaf",
        "interpreted object",
        "interpreted object double",
        "compiled",
        "compiled leaf",
        "calls_c",
        "calls_c less",
        "protected",
        "protected negate",
        "switches",
        "switches resume",
        "switches resume halve",
    ]
    .into();
    let gaps = || {
        capture.folded_with(&["--frames", "all", "--by", "line", "--focus", r"\[(unknown|host)"])
    };
    assert_eq!(course.iter().copied().collect::<BTreeSet<_>>(), expected, "{course:?}\n{}", gaps());
    let mut phases: Vec<_> = course.iter().filter_map(|it| it.split_whitespace().next()).collect();
    phases.dedup();
    assert_eq!(phases, ["interpreted", "compiled", "calls_c", "protected", "switches"]);
    for state in [
        VmState::LuaFunction,
        VmState::Trace,
        VmState::TraceExit,
        VmState::CFunction,
        VmState::FastFunction,
    ] {
        assert!(samples.iter().any(|it| it.0 == state), "no sample of {state:?}");
    }
}
