use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use ljprof_core::event::*;
use ljprof_core::format::{CaptureReader, Encoder};
use ljprof_core::jit::Lines;
use ljprof_core::source::Source;
use ljprof_core::stacks::Stacks;
use serde_json::Value;

pub const VM: VmId = VmId(1);

/// A frame before its function has a number.
pub type Call = (Function, u32, Role);

pub fn text(text: &str) -> Text {
    text.as_bytes().into()
}

/// Defined at `line` of app.lua, and running the line after.
pub fn lua(name: &str, line: u32) -> Call {
    (
        Function::Lua {
            name: text(name),
            chunk: text("@app.lua"),
            line,
            marks: Default::default(),
        },
        line + 1,
        Role::Plain,
    )
}

pub fn builtin(name: &str) -> Call {
    (Function::Builtin { name: text(name), number: 90 }, 0, Role::Plain)
}

pub fn native(name: &str, role: Role) -> Call {
    let object = Object { path: text("/usr/bin/tarantool"), build_id: text("id"), bias: 1 << 40 };
    (
        Function::Native {
            name: text(name),
            object: Arc::new(object),
            offset: 0x1234,
            lua_name: Default::default(),
        },
        16,
        role,
    )
}

pub fn trace(number: u32) -> Call {
    let chunk = text("@app.lua");
    (
        Function::Trace { number, chunk, defined_line: 1, start_line: 2, lines: Lines::Known },
        0,
        Role::Plain,
    )
}

pub fn trace_without_lines(number: u32) -> Call {
    let chunk = text("@app.lua");
    (
        Function::Trace { number, chunk, defined_line: 1, start_line: 2, lines: Lines::Unknown },
        0,
        Role::Plain,
    )
}

pub fn marker(marker: Marker) -> Call {
    (Function::Marker(marker), 0, Role::Plain)
}

pub struct Capture {
    pub meta: Meta,
    pub events: Vec<Event>,
    stacks: Stacks,
}

impl Capture {
    pub fn new() -> Self {
        let meta = Meta {
            pid: 4242,
            executable: text("/usr/bin/tarantool"),
            arguments: vec![text("tarantool"), text("app.lua")],
            directory: text("/srv/app"),
            host_name: text("box"),
            started_unix_nanos: 1_700_000_000_000_000_000,
            cpu_hz: Some(997),
            memory: Some(Interval::All),
            native: None,
            budget: None,
            waits: false,
            pauses: false,
            snapshot: None,
        };
        Self { meta, events: Vec::new(), stacks: Stacks::default() }
    }

    pub fn stack(&mut self, calls: &[Call]) -> StackId {
        calls.iter().fold(StackId::EMPTY, |parent, &(ref function, position, role)| {
            let (functions, stacks) = (self.stacks.functions().len(), self.stacks.nodes().len());
            let frame = Frame { function: self.stacks.intern_function(function), position, role };
            let stack = self.stacks.push(parent, frame);
            if self.stacks.functions().len() > functions {
                self.events.push(Event::Function(Box::new(function.clone())));
            }
            if self.stacks.nodes().len() > stacks {
                self.events.push(Event::Stack { parent, frame });
            }
            stack
        })
    }

    /// Each stands for a millisecond.
    pub fn samples(&mut self, count: usize, state: VmState, calls: &[Call]) {
        let stack = self.stack(calls);
        let sample = Event::Sample { thread: 4242, vm: Some(VM), state, stack, nanos: 1_000_000 };
        self.events.extend(vec![sample; count]);
    }

    pub fn alloc(&mut self, size: u64, calls: &[Call]) -> Block {
        let stack = self.stack(calls);
        let block = Block { address: self.events.len() as u64 * 0x10000, size };
        self.events.push(Event::Alloc { vm: VM, stack, block });
        block
    }

    /// A file of one chunk, which ends the recording.
    pub fn complete(&self) -> Vec<u8> {
        self.encode(&[&[&self.events[..], &[Event::Complete]].concat()])
    }

    pub fn encode(&self, chunks: &[&[Event]]) -> Vec<u8> {
        let (mut encoder, mut file) = (Encoder::new(&self.meta), Vec::new());
        for chunk in chunks {
            chunk.iter().for_each(|event| encoder.push(event));
            encoder.seal(&mut file);
        }
        file
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn failed(self, code: i32, cause: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(self.stderr.contains(cause) && self.stdout.is_empty(), "{self:?}");
    }
}

/// `arguments` are split at spaces.
pub fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ljprof"));
    command.current_dir(folder).env("TZ", "UTC").args(arguments.split_whitespace());
    command
}

pub fn folder_with(file: &[u8]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.ljprof"), file).unwrap();
    folder
}

/// Runs the command with `file` as its last argument.
pub fn ljprof(arguments: &str, file: &[u8]) -> Outcome {
    Outcome::of(command(folder_with(file).path(), arguments).arg("app.ljprof"))
}

pub fn folded(options: &str, file: &[u8]) -> String {
    ljprof(&format!("export --format folded {options}"), file).succeeded()
}

pub fn json(options: &str, file: &[u8]) -> Value {
    serde_json::from_str(&ljprof(&format!("report --json {options}"), file).succeeded()).unwrap()
}

pub fn warning_codes(report: &Value) -> Vec<&str> {
    let warnings = report["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

/// Whether `new` has all that `old` has. Objects may have gained fields.
pub fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

pub fn read_whole(file: &[u8]) -> (Meta, Vec<Event>) {
    let (mut reader, mut events) = (CaptureReader::new(file).unwrap(), Vec::new());
    loop {
        let before = events.len();
        reader.read(&mut events).unwrap();
        if events.len() == before {
            return (reader.meta().clone(), events);
        }
    }
}
